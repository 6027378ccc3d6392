"""NumPy, with SciPy's matrix exponential."""

from typing import Any, Optional

import numpy as np

try:
    import scipy.linalg
except ImportError:
    scipy = None

# SciPy computes narrower inputs in f32 and returns f32, and NumPy draws nothing narrower.
SUPPORTS = {"matrix_exp": {"dtypes": ["f32", "f64"]}, "rng": {"dtypes": ["f32", "f64", "i64"]}}

np.seterr(all="ignore")
generator = np.random.default_rng()


def argmax(x: Any, axis: Optional[int]) -> Any:
    return np.argmax(x, axis)


def argmin(x: Any, axis: Optional[int]) -> Any:
    return np.argmin(x, axis)


def index_add(dst: Any, index: Any, values: Any) -> None:
    np.add.at(dst, index, values)


def matmul(a: Any, b: Any) -> Any:
    # A bf16 product comes back as f32.
    return np.matmul(a, b).astype(a.dtype, copy=False)


def matrix_exp(a: Any) -> Any:
    if scipy is None:
        raise NotImplementedError("matrix_exp needs SciPy: run `pip install scipy`")
    return scipy.linalg.expm(a)


def manual_seed(seed: int) -> None:
    global generator
    generator = np.random.default_rng(seed)


def uniform(n: int, dtype: str) -> Any:
    return generator.random(n, np.float32 if dtype == "f32" else np.float64)


def randint(n: int, high: int) -> Any:
    return generator.integers(high, size=n, dtype=np.int64)
