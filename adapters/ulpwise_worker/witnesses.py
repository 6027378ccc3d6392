"""A failure's test as Python source: statements that set `got` and `right`."""

from __future__ import annotations

import re
import struct
from typing import Any, NamedTuple

import numpy as np

from .arrays import LONG_NAMES, Bytes, Operand
from .literals import Dialect, cell_bits, listed, value_text


class Test(NamedTuple):
    """`expected` says in words what `got` should be."""

    statements: list[str]
    expected: str


def number(bits: int) -> str:
    return value_text(np.float64(struct.unpack("<d", struct.pack("<Q", bits))[0]))


def element_test(witness: dict[str, Any], flat: str) -> Test:
    """A test on the values of the list `flat`."""
    kind = witness["test"]
    if kind == "near":
        distance = number(witness["distance_bits"])
        statements = [
            f"values = {flat}",
            f"positions = {listed([str(position) for position in witness['positions']])}",
            f"exact = {listed([number(bits) for bits in witness['exact_bits']])}",
            "error = math.hypot(*(values[at] - value for at, value in zip(positions, exact)))",
            "worst, due = max(zip(positions, exact), key=lambda at: abs(values[at[0]] - at[1]))",
            'got = f"an error of {error}; element {worst} is {values[worst]} and should be {due}"',
            f"right = error <= {distance}",
        ]
        return Test(statements, f"an error of at most {distance} in the Frobenius norm")
    if kind == "within":
        low, high = number(witness["low_bits"]), number(witness["high_bits"])
        condition = f"got == {low}" if low == high else f"{low} <= got <= {high}"
        expected = low if low == high else f"{low} to {high}"
    elif kind == "is-nan":
        condition, expected = "math.isnan(got)", "nan"
    else:
        indices = [str(index) for index in witness["indices"]]
        condition = f"got in {listed(indices)}" if indices[1:] else f"got == {indices[0]}"
        expected = " or ".join(indices)
    expected = re.sub(r'float\("(.*?)"\)', r"\1", expected)
    return Test([f"got = {flat}[{witness['position']}]", f"right = {condition}"], expected)


def cell_test(cell: int, operand: Operand, arena: Bytes, dialect: Dialect, returned: bool) -> Test:
    """A cell keeps its bits. A `returned` operand is a new array with no buffer around it."""
    bits = cell_bits(operand, arena)
    width, expected = 8 * bits.itemsize, hex(bits[cell])
    cells = dialect.array.format("result") if returned else f"{operand.name}_buffer"
    at = cell - operand.offset if returned else cell
    got = f"got = hex({cells}.view({dialect.module}.int{width})[{at}].item() % 2**{width})"
    return Test([got, f'right = got == "{expected}"'], f"the bits {expected}")


def form_test(shape: list[int], dtype: str | None, dialect: Dialect) -> Test:
    """The result has `shape`, and `dtype` or, without one, any integer type."""
    name = (
        'str(array.dtype).removeprefix("torch.")'
        if dialect.module == "torch"
        else "array.dtype.name"
    )
    fits = f'got[0] == "{LONG_NAMES[dtype]}"' if dtype else '"int" in got[0]'
    statements = [
        f"array = {dialect.array.format('result')}",
        f"got = ({name}, list(array.shape))",
        f"right = {fits} and got[1] == {shape}",
    ]
    return Test(statements, f"{LONG_NAMES[dtype] if dtype else 'integers'} of shape {shape}")


def counting_test(failure: dict[str, Any], draws: dict[int, int | None]) -> Test:
    """A rule on a generator's stream, whose place is an expression over the judged `draws`.

    Each draw is a step's number, with its limit if it draws integers.
    """
    low, _, high = failure["expected"].partition(" to ")
    halves = [f"2 * r[{step}] >= {limit or 1}" for step, limit in draws.items()]
    definitions = {
        "count": "np.count_nonzero",
        "unique": "np.unique",
        "x": f"np.concatenate({listed([f'r[{step}]' for step in draws])})",
        "h": f"np.concatenate([{', '.join(halves)}])",
    }
    used = re.findall(r"\w+", failure["place"])
    statements = [f"{name} = {value}" for name, value in definitions.items() if name in used]
    statements += [
        f"got = int({failure['place']})",
        f"right = {int(low)} <= got <= {int(high or low)}",
    ]
    return Test(statements, failure["expected"])
