"""NumPy arrays, and the base of the other array types."""

from __future__ import annotations

import contextlib
import math
import platform
from typing import Any, Callable, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .devices import Device, processor_name
from .errors import SetupError, UsageError

Bytes = NDArray[np.uint8]
# Makes an operand, given the fields of its `Layout`.
Viewer = Callable[..., Any]

# What cudaMalloc gives, so that a view is misaligned only where its case says so.
ALIGNMENT = 256
MAX_RANK = 4
MAX_ELEMENTS = 1 << 28
LONG_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "i32": "int32",
    "i64": "int64",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "bool": "bool",
}
FP8 = [name for name, long in LONG_NAMES.items() if long.startswith("float8")]
# The types that NumPy has only through ml_dtypes.
OF_ML_DTYPES = ["bf16", *FP8]

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(long) for name, long in LONG_NAMES.items() if name not in OF_ML_DTYPES
}
SHORT_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def load_ml_dtypes() -> None:
    """Teaches NumPy bf16 and fp8. The import can take longer than all the rest of a start."""
    try:
        import ml_dtypes
    except ImportError as error:
        raise SetupError(f"ml_dtypes does not import: {error}\nhint: reinstall it") from error
    for name in OF_ML_DTYPES:
        DTYPES[name] = np.dtype(getattr(ml_dtypes, LONG_NAMES[name]))
        SHORT_NAMES[DTYPES[name]] = name


class Kept(NamedTuple):
    """A row-major copy of a result, on the host or still on the device."""

    dtype: str
    shape: tuple[int, ...]
    data: Any


class MalformedError(Exception):
    """A result is no array of a known dtype. The text says what it is."""


def installed_version(package: str) -> str | None:
    from importlib import metadata

    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def aligned_bytes(size: int) -> Bytes:
    spare = np.empty(size + ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % ALIGNMENT
    return spare[start : start + size]


def check_size(shape: tuple[int, ...]) -> None:
    if len(shape) > MAX_RANK or math.prod(max(extent, 1) for extent in shape) > MAX_ELEMENTS:
        raise MalformedError(f"an array of shape {list(shape)}")


class Arrays:
    """Moves operands to the device and results back."""

    # The layouts that the array type cannot express.
    lacks: ClassVar[list[str]] = []
    # Whether a function changes an operand that it updates, or returns a new one.
    in_place = True
    # The device as the library names it.
    target: Any = None
    # Whether ml_dtypes is installed, and waits for the first operand that needs it.
    defers_types = False
    # The subject's PLAIN_CALLS: operands may share a storage, and results need no copy.
    has_plain_calls = False

    def __init__(self, wanted: Device) -> None:
        if wanted.kind not in ("auto", "cpu"):
            raise UsageError(
                f"NumPy arrays live on the host, not on {wanted}\n"
                'hint: pass `--on cpu`, or use a subject whose ARRAYS is "torch", "cupy" or "jax"'
            )
        self.device = Device("cpu")
        self.device_name = processor_name()
        self.architecture = platform.machine()

    def unavailable(self) -> dict[str, str]:
        """The dtypes that cannot be had, each with its remedy."""
        if "bf16" in DTYPES or self.defers_types:
            return {}
        return {"bf16": "bf16 needs ml_dtypes: run `pip install ml_dtypes`"}

    def lacks_fp8(self) -> str | None:
        """Why fp8 cannot be had, if it cannot."""
        return "fp8 needs ml_dtypes: run `pip install ml_dtypes`" if self.unavailable() else None

    def facts(self) -> dict[str, object]:
        """The device's identity and the switches in force."""
        return {"ml_dtypes.version": installed_version("ml_dtypes")} if self.defers_types else {}

    def drawing(self) -> contextlib.AbstractContextManager[Any]:
        """Makes the device the default one, for calls with no operand to tell them."""
        return contextlib.nullcontext()

    def place(self, data: Bytes) -> Any:
        """A new allocation on the device that holds `data`."""
        memory = aligned_bytes(data.size)
        memory[:] = data
        return memory

    def viewer(self, memory: Any, name: str) -> Viewer:
        """What makes the operands of the dtype `name` whose buffers lie in `memory`."""
        if name not in DTYPES:
            load_ml_dtypes()
        dtype, data = DTYPES[name], memory.data

        def view(start: int, size: int, shape: list[int], strides: list[int], offset: int) -> Any:
            # Through a memoryview, so that the view's `base` is its own buffer and not the batch's.
            cells = np.frombuffer(data[start : start + size], dtype)
            steps = [stride * dtype.itemsize for stride in strides]
            return np.ndarray(shape, dtype, cells, offset * dtype.itemsize, steps)

        return view

    def keep(self, result: Any, indices: bool) -> Kept:
        """Copies a result, which the next call may overwrite. Indices may have any integer type."""
        array = np.asarray(result)
        check_size(array.shape)
        if indices and array.dtype.kind in "iu":
            array = array.astype(np.int64, copy=False)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype not in SHORT_NAMES and self.defers_types:
            load_ml_dtypes()
        if array.dtype not in SHORT_NAMES:
            kind = type(result).__name__
            raise MalformedError(f"{kind} of dtype {array.dtype} and shape {list(array.shape)}")
        return Kept(SHORT_NAMES[array.dtype], array.shape, array.tobytes())

    def fetch(self, pieces: list[Any]) -> list[Any]:
        """The bytes of allocations and of kept results, on the host. Results may come joined."""
        return pieces

    def tile(self, block: Any, times: tuple[int, ...]) -> Any:
        return np.tile(block, times)

    def release(self) -> None:
        """Gives the device back the memory that the library has cached."""

    def synchronize(self) -> None:
        """Waits for the device. Raises if its context is poisoned."""


def split(joined: Bytes, pieces: list[Any]) -> list[Any]:
    """`pieces`, with each one that is not `bytes` replaced by its stretch of `joined`."""
    fetched, start = [], 0
    for piece in pieces:
        size = 0 if isinstance(piece, bytes) else piece.shape[0]
        fetched.append(piece if isinstance(piece, bytes) else joined[start : start + size])
        start += size
    return fetched
