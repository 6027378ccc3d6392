"""Operands as Python source, for each array type."""

from __future__ import annotations

import base64
import itertools
import textwrap
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import FP8, LONG_NAMES, OF_ML_DTYPES, Bytes

# Longer stretches of a buffer are written as compressed bytes.
MAX_LISTED = 300
LONGEST_GUARD_PATTERN = 32
# From this many equal neighbours on, a list writes them as one repeat.
SHORTEST_RUN = 8
STRUCT_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}


class Operand(NamedTuple):
    """The fields of a step's `Parameter`, and those of its `Layout`."""

    name: str
    dtype: str
    place: int
    updated: bool
    start: int
    size: int
    shape: list[int]
    strides: list[int]
    offset: int


class Dialect(NamedTuple):
    """How an array type spells things. `{}` is the expression that a template applies to."""

    module: str
    upload: str
    view: str
    array: str
    # The module that has `tile` and `concatenate` for arrays on the device.
    library: str
    from_values: str = "np.array(cells, {dtype})"
    from_bytes: str = "np.frombuffer({}, {dtype}).copy()"

    def dtype(self, name: str) -> str:
        lacking = name in OF_ML_DTYPES and self.module == "np"
        return f"{'ml_dtypes' if lacking else self.module}.{LONG_NAMES[name]}"

    def flat(self, expression: str) -> str:
        return f"{self.array.format(expression)}.flatten().tolist()"

    def bits(self, flat: str, size: int, position: int) -> str:
        """The unsigned bits of one element of a dense vector whose elements have `size` bytes."""
        return f"{flat}.view({self.module}.int{8 * size})[{position}].item() % 2**{8 * size}"


HOST_VIEW = "np.ndarray({shape}, {dtype}, {0}, offset={byte_offset}, strides={byte_strides})"
DIALECTS = {
    "numpy": Dialect("np", "{}", HOST_VIEW, "np.asarray({})", "np"),
    "jax": Dialect("np", "{}", f"jax.device_put({HOST_VIEW})", "np.asarray({})", "jax.numpy"),
    "cupy": Dialect(
        "np",
        "cupy.array({})",
        "cupy.ndarray({shape}, {dtype}, {0}.data + {byte_offset}, strides={byte_strides})",
        "cupy.asnumpy({})",
        "cupy",
    ),
    "torch": Dialect(
        "torch",
        "{}.to(DEVICE, copy=True)",
        "{0}.as_strided({shape}, {strides}, {offset})",
        "torch.as_tensor({})",
        "torch",
        "torch.tensor(cells, dtype={dtype})",
        "torch.frombuffer(bytearray({}), dtype={dtype})",
    ),
}


def cell_size(dtype: str) -> int:
    return 1 if dtype in (*FP8, "bool") else int(dtype[-2:]) // 8


def cell_bits(operand: Operand, arena: Bytes) -> NDArray[Any]:
    return arena[operand.start : operand.start + operand.size].view(f"u{cell_size(operand.dtype)}")


def decode(bits: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "bf16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    return bits if bits.itemsize == 1 else bits.view(LONG_NAMES[dtype])


def value_text(value: Any) -> str:
    """A short text that gives the same bits again by way of a Python float."""
    if value.dtype.kind in "iu":
        return str(value)
    if not np.isfinite(value):
        return f'float("{value}")'
    short = float(str(value) if value.dtype == np.float32 else value)
    return repr(short if value.dtype.type(short) == value else float(value))


def joined(items: list[str], repeat: str) -> str:
    """`items` with commas between them. Each long run is written once, by the template `repeat`."""
    parts = []
    for item, run in itertools.groupby(items):
        count = len(list(run))
        parts += [repeat.format(item, count)] if count >= SHORTEST_RUN else [item] * count
    return ", ".join(parts)


def listed(items: list[str], indent: str = "    ") -> str:
    line = joined(items, "*[{}] * {}")
    if len(line) <= 72:
        return f"[{line}]"
    rows = textwrap.wrap(line, 88, break_on_hyphens=False)
    return "[\n" + "".join(f"{indent}{row}\n" for row in rows) + "]"


def repeated(pattern: list[str], length: int) -> str:
    """A list of `length` items that repeats `pattern`, which may itself repeat a shorter one."""
    size = len(pattern)
    period = next((at for at in range(1, size // 2) if pattern[at:] == pattern[:-at]), None)
    unit = repeated(pattern[:period], size) if period else listed(pattern)
    return f"({unit} * {-(-length // max(size, 1))})[:{length}]"


def guard_pattern(bits: NDArray[Any], operand: Operand) -> tuple[int, int, int]:
    """The period of the guards, and the stretch that holds the view and all else."""
    reaches = [max(size - 1, 0) * stride for size, stride in zip(operand.shape, operand.strides)]
    first = operand.offset + sum(reach for reach in reaches if reach < 0)
    last = operand.offset + sum(reach for reach in reaches if reach > 0)
    options = []
    for period in range(1, min(LONGEST_GUARD_PATTERN, bits.size) + 1):
        others = np.flatnonzero(np.resize(bits[:period], bits.size) != bits).tolist()
        start, end = min([first, *others[:1]]), max([last, *others[-1:]]) + 1
        options.append((period + end - start, period, start, min(end, bits.size)))
    return min(options, default=(0, 0, 0, 0))[1:]


def buffer_source(operand: Operand, arena: Bytes, dialect: Dialect) -> tuple[list[str], str]:
    """Statements, and then an expression for the operand's whole buffer on the host."""
    bits, dtype = cell_bits(operand, arena), dialect.dtype(operand.dtype)
    small = bits.size <= 4 * MAX_LISTED
    period, start, end = guard_pattern(bits, operand) if small else (0, 0, bits.size)
    if end - start > MAX_LISTED:
        text = base64.b64encode(zlib.compress(bits.tobytes())).decode()
        rows = "".join(f'    "{text[at : at + 88]}"\n' for at in range(0, len(text), 88))
        statement = f"data = zlib.decompress(base64.b64decode(\n{rows}))"
        return [statement], dialect.from_bytes.format("data", dtype=dtype)
    values, statements = decode(bits, operand.dtype), []
    texts = [value_text(value) for value in values]
    expression = dialect.from_values.format(dtype=dtype)
    # Only bits can say which NaN a cell holds, and a conversion to fp8 may be what is wrong.
    if np.isnan(values).any() or operand.dtype in FP8:
        if operand.dtype not in FP8:
            shown = joined([str(value) for value in values[start:end]], "{} ({} times)")
            statements = textwrap.wrap(shown, 88, initial_indent="# ", subsequent_indent="# ")
        texts = [f"{cell:#0{2 + 2 * bits.itemsize}x}" for cell in bits.tolist()]
        packed = f'struct.pack("<{bits.size}{STRUCT_CODES[bits.itemsize]}", *cells)'
        expression = dialect.from_bytes.format(packed, dtype=dtype)
    guards = f"cells = {repeated(texts[:period], bits.size)}  # guards"
    return [guards, *statements, f"cells[{start}:{end}] = {listed(texts[start:end])}"], expression


def operand_source(operand: Operand, arena: Bytes, dialect: Dialect, named: bool) -> list[str]:
    """Statements that define the view `NAME`, and `NAME_buffer` if its buffer is to be `named`."""
    statements, host = buffer_source(operand, arena, dialect)
    buffer, size = dialect.upload.format(host), cell_size(operand.dtype)
    if named:
        statements.append(f"{operand.name}_buffer = {buffer}")
        buffer = f"{operand.name}_buffer"
    view = dialect.view.format(
        buffer,
        dtype=dialect.dtype(operand.dtype),
        shape=tuple(operand.shape),
        strides=tuple(operand.strides),
        offset=operand.offset,
        byte_strides=tuple(stride * size for stride in operand.strides),
        byte_offset=operand.offset * size,
    )
    return [*statements, f"{operand.name} = {view}"]
