"""A failure's test as Python source: statements that set `got` and `right`."""

from __future__ import annotations

import re
import struct
from typing import Any, NamedTuple

import numpy as np

from .arrays import LONG_NAMES, Bytes
from .literals import Dialect, Operand, cell_bits, cell_size, decode, listed, value_text

# Significant bits, and the exponent of the smallest normal.
FORMATS = {"f16": (11, -14), "bf16": (8, -126), "f32": (24, -126), "f64": (53, -1022)}

CHAIN = """\
def node(x, least):  # Rounded to the dtype. All NaNs are one value.
    if math.isfinite(x):
        step = 2.0 ** (max(math.frexp(x)[1], {lowest} + 1) - {bits})
        x = round(x / step) * step if abs(x) >= least else 0.0
    return "nan" if x != x else x if abs(x) <= {largest} else x * math.inf
def is_trail(cell, least):
    flush = lambda x: 0.0 if abs(x) < least else x
    own = [(old, value) for at, old, value in adds if at == cell]
    edges = [(node(old, 0), node(flush(old) + flush(value), least)) for old, value in own]
    reached = {{node(first[cell], 0)}}
    found = collections.Counter([old for old, _ in edges] + [node(last[cell], 0)])
    left = collections.Counter([new for _, new in edges] + list(reached))
    while more := {{new for old, new in edges if old in reached}} - reached:
        reached |= more
    return found == left and reached >= set(found)
first = {first}
last = {dst}
adds = list(zip({index}, {result}, {values}))
touched = sorted({{at for at, _, _ in adds}})
wrong = [cell for cell in touched if not any(is_trail(cell, least) for least in {flushed})]
right, got = not wrong, f"no such trail in the cells {{wrong}}" if wrong else "such a trail"
"""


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
            "worst, ideal = max(zip(positions, exact), key=lambda at: abs(values[at[0]] - at[1]))",
            'got = f"an error of {error}; element {worst} is {values[worst]}, not {ideal}"',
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


def bits_test(witness: dict[str, Any], array: str, dtype: str | None, dialect: Dialect) -> Test:
    """A test on the bits of elements of `array`, which holds indices if it has no `dtype`."""

    def element(position: int) -> str:
        if dtype is None:
            return f"{dialect.flat(array)}[{position}]"
        # PyTorch's `flatten` keeps the stride of a vector.
        flat = f"{dialect.array.format(array)}.flatten()"
        flat += ".contiguous()" * (dialect.module == "torch")
        return f"hex({dialect.bits(flat, cell_size(dtype), position)})"

    if witness["test"] == "bits":
        patterns = [hex(bits) for bits in witness["patterns"]]
        statements = [f"got = {element(witness['position'])}", f"right = got in {patterns}"]
        return Test(statements, "the bits " + " or ".join(patterns))
    got = f"got = {', '.join(map(element, witness['positions']))}"
    operator, expected = ("==", "equal") if witness["same"] else ("!=", "different")
    return Test([got, f"right = got[0] {operator} got[1]"], f"two {expected} elements")


def cell_test(cell: int, operand: Operand, arena: Bytes, dialect: Dialect, returned: bool) -> Test:
    """A cell keeps its bits. A `returned` operand is a new array with no buffer around it."""
    bits = cell_bits(operand, arena)
    expected = hex(bits[cell])
    cells = dialect.array.format("result") if returned else f"{operand.name}_buffer"
    at = cell - operand.offset if returned else cell
    got = f"got = hex({dialect.bits(cells, bits.itemsize, at)})"
    return Test([got, f'right = got == "{expected}"'], f"the bits {expected}")


def form_test(array: str, shape: list[int], dtype: str | None, dialect: Dialect) -> Test:
    """The result `array` has `shape`, and `dtype` or, without one, any integer type."""
    name = (
        'str(array.dtype).removeprefix("torch.")'
        if dialect.module == "torch"
        else "array.dtype.name"
    )
    fits = f'got[0] == "{LONG_NAMES[dtype]}"' if dtype else '"int" in got[0]'
    statements = [
        f"array = {dialect.array.format(array)}",
        f"got = ({name}, list(array.shape))",
        f"right = {fits} and got[1] == {shape}",
    ]
    return Test(statements, f"{LONG_NAMES[dtype] if dtype else 'integers'} of shape {shape}")


def chain_test(dst: Operand, arena: Bytes, dialect: Dialect) -> Test:
    """The old values that the adds to each cell saw lead from its first value to its last."""
    (bits, lowest), values = FORMATS[dst.dtype], decode(cell_bits(dst, arena), dst.dtype)
    first = [values[dst.offset + cell * dst.strides[0]] for cell in range(dst.shape[0])]
    statements = CHAIN.format(
        bits=bits,
        lowest=lowest,
        largest=(2 - 2.0 ** (1 - bits)) * 2.0 ** (1 - lowest),
        first=listed([value_text(np.float64(value)) for value in first]),
        flushed=[0, 2.0**lowest] if dst.dtype == "f32" else [0],
        **{name: dialect.flat(name) for name in ("dst", "index", "result", "values")},
    )
    return Test(statements.splitlines(), "each add finds what the one before it left")


def listing(failure: dict[str, Any], flat: str) -> Test:
    """For a rule that no short test shows: the values, and no verdict."""
    statements = [f'print("expected:", {failure["expected"]!r})', f'print("got:     ", {flat})']
    statements.append("sys.exit(2)  # No one value shows this failure: the rule is at the top.")
    return Test(statements, failure["expected"])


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
