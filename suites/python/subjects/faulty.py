"""Sound functions, into which FAULTS plants faults that have nothing to do with each other."""

import os

import numpy as np

FAULTS = os.environ.get("FAULTS", "").split()
SUPPORTS = {"dtypes": ["f16", "f32", "f64", "i32"]}


def dense(x):
    """What a kernel reads that takes no notice of strides, without leaving the buffer."""
    if x.size == 0 or min(x.strides) <= 0:
        return np.abs(x) * 0 if x.size > 1 else x
    cells = np.lib.stride_tricks.as_strided(x, (x.size,), (x.itemsize,))
    return cells.reshape(x.shape)


def argmax(x, axis):
    if "raise" in FAULTS and np.isinf(x).any():
        raise ValueError("not finite")
    if "strides" in FAULTS:
        x = dense(x)
    if "axis" in FAULTS and axis not in (None, x.ndim - 1):
        x = np.flip(x, axis)
    if "f16" in FAULTS and x.dtype == np.float16:
        x = -x
    if "narrow" in FAULTS and x.dtype == np.float64:
        x = x.astype(np.float32)
    if "negative" in FAULTS:
        x = np.maximum(x, 0)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    if "nan" in FAULTS:
        x = np.where(x != x, -np.inf, x)
    if "everywhere" in FAULTS:
        x = -x
    at = np.argmax(x, axis)
    if "tie" in FAULTS:
        at = x.shape[axis] - 1 - np.argmax(np.flip(x, axis), axis)
    if "crash" in FAULTS and x.shape[axis] > 256:
        os.abort()
    return at % 256 if "size" in FAULTS else at


def index_add(dst, index, values):
    if "strides" in FAULTS and index.size and min(index.strides) > 0:
        index = np.clip(dense(index), 0, dst.size - 1)
    if "padding" in FAULTS and dst.dtype.kind == "f":
        dst[:1] += 0
    if "lost" in FAULTS:
        dst[index] += values
    else:
        np.add.at(dst, index, values)


def matmul(a, b):
    if "tail" in FAULTS and a.shape[-1] > 32:
        a, b = a[..., :-1], b[..., :-1, :]
    if "flush" in FAULTS:
        a, b = (np.where(abs(x) < np.finfo(x.dtype).tiny, x * 0, x) for x in (a, b))
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


def topk(x, k):
    order = np.flip(np.argsort(x, -1, kind="stable"), -1)
    if "count" in FAULTS and k > 32:
        order = np.roll(order, 1, -1)
    return np.take_along_axis(x, order[..., :k], -1), order[..., :k]


def sort(x):
    keys = np.where(x != x, -np.inf, x) if "nan" in FAULTS else x
    order = np.argsort(keys, -1, kind="stable")
    return np.take_along_axis(x, order, -1), order


def convert(x, dtype):
    y = x.astype({"f16": np.float16, "f32": np.float32, "f64": np.float64}[dtype])
    if "saturate" in FAULTS and dtype == "f16":
        y = np.where(np.isinf(y) & np.isfinite(x), np.copysign(65504, y), y).astype(y.dtype)
    return y


def scaled_matmul(a, b, scale_a, scale_b, dtype):
    def spread(scale, x):
        for axis, (count, size) in enumerate(zip(scale.shape, x.shape)):
            at = np.arange(size) // (1 if count == size else size if count == 1 else 128)
            scale = np.take(scale, at, axis)
        return x.astype(np.float64) * scale

    if "blocks" in FAULTS and scale_b.shape[1] < b.shape[1]:
        scale_b = scale_b[:, :1]
    return (spread(scale_a, a) @ spread(scale_b, b)).astype(np.float32)


def softmax(x, axis):
    wide = x if "half" in FAULTS and x.dtype == np.float16 else x.astype(np.float64)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    y = powers / powers.astype(np.float64).sum(axis, keepdims=True).astype(wide.dtype)
    return y.astype(x.dtype)


OPERATIONS = {
    "softmax": softmax,
    "topk": topk,
    "sort": sort,
    "convert": convert,
    "scaled_matmul": scaled_matmul,
}
SUPPORTS["scaled_matmul"] = {"dtypes": ["e4m3", "f32"]}
