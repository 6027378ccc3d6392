"""Draws docs/images/bound.svg from what `ulpwise check` allows: python ci/bound_picture.py

It needs NumPy, and `ulpwise` on PATH.
"""

from __future__ import annotations

import math
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

PICTURE = Path(__file__).resolve().parent.parent / "docs/images/bound.svg"
ATOL, RTOL = 1e-5, 1.3e-6
# Powers of ten at the ends of the axes, and the pixels between which they are drawn.
X_RANGE, Y_RANGE = (-10, 0), (-18, -4)
LEFT, RIGHT, BOTTOM, TOP = 70, 700, 330, 20


def check(x: Any, result: Any) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        np.save(f"{folder}/y.npy", result)
        command = ["ulpwise", "check", "softmax", "x.npy", "y.npy", "--axis", "-1"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def allowed(x: Any, result: Any, at: int) -> tuple[float, float]:
    """One element's exact value and bound, which ulpwise prints if that element is wrong."""
    spoiled = result.copy()
    spoiled[at] *= 1.5
    [(value, bound)] = re.findall(r"expected +(\S+) ± (\S+)", check(x, spoiled).stdout)
    return float(value), float(bound)


def place(x: float, y: float) -> tuple[int, int]:
    across = (math.log10(x) - X_RANGE[0]) / (X_RANGE[1] - X_RANGE[0])
    up = (math.log10(y) - Y_RANGE[0]) / (Y_RANGE[1] - Y_RANGE[0])
    return round(LEFT + across * (RIGHT - LEFT)), round(BOTTOM + up * (TOP - BOTTOM))


def line(xs: Iterable[float], ys: Iterable[float], colour: str, width: int = 2) -> str:
    points = " ".join("{},{}".format(*place(x, y)) for x, y in zip(xs, ys))
    return f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def dots(xs: Iterable[float], ys: Iterable[float], colour: str) -> str:
    places = (place(x, y) for x, y in zip(xs, ys) if y >= 10.0 ** Y_RANGE[0])
    return "".join(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in places)


def text(x: int, y: int, words: str, colour: str = "#222", anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{words}</text>'


def axes() -> Iterable[str]:
    xs, ys = ([10.0**end for end in ends] for ends in (X_RANGE, Y_RANGE))
    for power in range(X_RANGE[0], X_RANGE[1] + 1, 2):
        yield line([10.0**power] * 2, ys, "#e4e4e4", 1)
        yield text(place(10.0**power, 1)[0], BOTTOM + 18, f"1e{power}", anchor="middle")
    for power in range(Y_RANGE[0], Y_RANGE[1] + 1, 2):
        yield line(xs, [10.0**power] * 2, "#e4e4e4", 1)
        yield text(LEFT - 6, place(1, 10.0**power)[1] + 4, f"1e{power}", anchor="end")
    yield text((LEFT + RIGHT) // 2, BOTTOM + 40, "exact value of an element", anchor="middle")
    label = text(-(TOP + BOTTOM) // 2, 16, "absolute error", anchor="middle")
    yield f'<g transform="rotate(-90)">{label}</g>'


def main() -> None:
    x = np.linspace(0, -21, 48, dtype=np.float32)
    right = np.exp(x) / np.exp(x).sum()
    wrong = np.where(x < -12, np.float32(0), right)
    exact, bounds = np.array([allowed(x, right, at) for at in range(len(x))]).T

    # What the picture and its page claim.
    assert check(x, right).returncode == 0 and check(x, wrong).returncode == 1
    assert np.allclose(wrong, exact, RTOL, ATOL)

    shapes = [
        *axes(),
        line(exact, ATOL + RTOL * exact, "#666"),
        line(exact, bounds, "#0b62b5"),
        dots(exact, abs(right - exact), "#1b7f3b"),
        dots(exact[x < -12], abs(wrong - exact)[x < -12], "#c2301d"),
        text(*place(2e-10, 2e-5), "flat tolerance: atol 1e-5, rtol 1.3e-6", "#666"),
        text(*place(2e-4, 2e-8), "the bound of ulpwise", "#0b62b5", "end"),
        text(*place(2e-10, 1.5e-6), "a kernel that drops small terms", "#c2301d"),
        text(*place(1e-4, 1e-14), "a correct kernel", "#1b7f3b"),
    ]
    PICTURE.write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 380" width="730"'
        ' font-family="sans-serif" font-size="13">\n<rect width="730" height="380" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
