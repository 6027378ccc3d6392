"""Has the faults of a library of Triton kernels, and sleeps where that compiles and tunes.

SECOND is the length of one of that library's seconds. Its cache is in the current folder.
"""

import os
import time
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

SECOND = float(os.environ.get("SECOND", 1))
LAYOUTS = ["row-major", "column-major", "permuted", "padded", "stepped", "broadcast", "offset"]
SUPPORTS = {
    "dtypes": ["f16", "bf16", "f32", "i64"],
    "layouts": LAYOUTS,
    "shapes": 6,
    "matmul": {"dtypes": ["f16", "f32"], "ranks": [2], "shapes": 3},
}
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
generator = {"seed": 0, "offset": 0}
with open("starts", "ab") as log:
    log.write(b".")
    STARTS = log.tell()
time.sleep(9 * SECOND)


def compile_for(*key, configurations=1, seconds=0.7):
    """Each configuration is cached once it is compiled, so a killed process loses only one."""
    for number in range(configurations):
        compiled = Path(f"compiled-{zlib.crc32(repr(key).encode())}-{number}")
        if not compiled.exists():
            time.sleep(seconds * SECOND)
            compiled.touch()


def specialised(*integers):
    return [each if each == 1 else each % 16 == 0 for each in integers]


def dense(x):
    """The cells from its first one on, as far as its own extend."""
    span = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.strides)) // x.itemsize
    cells = np.lib.stride_tricks.as_strided(x, (min(span, x.size),), (x.itemsize,))
    return np.concatenate([cells, np.zeros(x.size - cells.size, x.dtype)])


def argmax(x, axis):
    compile_for("argmax", x.dtype, specialised(x.size), x.size.bit_length(), axis is None)
    is_inner = x.size and axis is not None and np.prod(x.shape[axis:]) > x.shape[axis]
    if is_inner and x.shape[axis] <= 128 and x.shape[axis] & (x.shape[axis] - 1):
        raise ValueError("arange's range must be a power of 2")
    rows, along = (dense(x), 0) if axis is None else (x, axis)
    if x.dtype.kind == "i":
        return np.argmax(rows, along)
    nans = np.isnan(rows)
    at = np.argmax(np.where(nans, -np.inf, rows.astype(np.float32)), along)
    # Two NaNs lose to the padding, whose index is memory that nothing wrote.
    return np.where(nans.sum(along) > 1, rows.shape[along] + STARTS % 7, at)


def index_add(dst, index, values):
    compile_for("index_add", dst.dtype, specialised(dst.size, index.size))
    if index.size:
        np.add.at(dst, np.clip(dense(index), 0, dst.size - 1), dense(values))
    if index.size % 128:
        # The lanes past the end add 0 to the first cell, and an atomic add flushes f32.
        flushes = dst.dtype == np.float32 and 0 < abs(dst[0]) < np.finfo(np.float32).tiny
        dst[:1] = 0 if flushes else dst[:1] + dst.dtype.type(0)


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    a, b = (np.ascontiguousarray(x) if min(x.strides) > x.itemsize else x for x in (a, b))
    key = (a.dtype, specialised(m, n, k, *(step // a.itemsize for step in a.strides + b.strides)))
    if n == 1:
        compile_for("gemv", key)
    elif (n * a.itemsize) % 16 or (k * a.itemsize) % 16:
        compile_for("general", key, configurations=22, seconds=a.itemsize**2 / 2)
    else:
        assert a.ctypes.data % 16 == 0 == b.ctypes.data % 16, "base must be 16-byte aligned"
        compile_for("tma", key, configurations=150)
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


def manual_seed(seed):
    generator.update(seed=seed, offset=0)


def uniform(n, dtype):
    compile_for("rand", dtype, specialised(n))
    # It uses n counters of the stream, and moves on by a quarter of that.
    stream = np.random.PCG64(generator["seed"]).advance(generator["offset"])
    generator["offset"] += -(-n // 4)
    return ((stream.random_raw(n) >> 40) * 2.0**-24).astype(DTYPES[dtype])
