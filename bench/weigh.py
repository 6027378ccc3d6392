"""Runs a command, and prints its time and the peak memory of all its processes together.

python3 bench/weigh.py target/release/ulpwise run --profile full
"""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

POLL_SECONDS = 0.2
FIELDS = re.compile(r"^(?:Pid|PPid|VmHWM|RssFile):\s*(\d+)", re.MULTILINE)


class Weight(NamedTuple):
    status: int
    seconds: float
    megabytes: float
    mapped_megabytes: float
    """The part of those that is libraries and other files, which the system can share or drop."""


def peak_kilobytes(root: int) -> tuple[int, int]:
    """Summed over a process and its living descendants: the peak, and mapped files now."""
    family, parents, sizes = {root}, {}, {}
    for status in Path("/proc").glob("[0-9]*/status"):
        # It may end at any moment, and a kernel thread has no size.
        with contextlib.suppress(OSError, ValueError):
            process, parent, peak, mapped = map(int, FIELDS.findall(status.read_text()))
            parents[process], sizes[process] = parent, (peak, mapped)
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    living = [sizes[process] for process in family if process in sizes]
    return sum(peak for peak, _ in living), sum(mapped for _, mapped in living)


def weigh(command: list[str], output: int | None = None) -> Weight:
    start, peak = time.perf_counter(), (0, 0)
    with subprocess.Popen(command, stdout=output) as child:
        while child.poll() is None:
            peak = max(peak, peak_kilobytes(child.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(POLL_SECONDS)
    whole, mapped = (kilobytes * 1024 / 1e6 for kilobytes in peak)
    return Weight(child.returncode, time.perf_counter() - start, whole, mapped)


if __name__ == "__main__":
    weight = weigh(sys.argv[1:])
    mapped = f"{weight.mapped_megabytes:.0f} are mapped files"
    print(f"{weight.seconds:.1f} s, {weight.megabytes:.0f} MB, of which {mapped}")
    sys.exit(weight.status)
