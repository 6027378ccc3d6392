"""CuPy."""

from typing import Any, Optional

import cupy
import cupyx.scipy.linalg
from cupy._core import _routines_linalg as linalg_core

ARRAYS = "cupy"
WORKERS = 16
SUPPORTS = {
    "index_add": {"dtypes": ["f16", "f32", "f64"]},
    "matrix_exp": {"dtypes": ["f32", "f64"], "ranks": [2]},
    "rng": {"dtypes": ["f32", "f64", "i64"]},
}


def argmax(x: Any, axis: Optional[int]) -> Any:
    return cupy.argmax(x, axis)


def argmin(x: Any, axis: Optional[int]) -> Any:
    return cupy.argmin(x, axis)


def index_add(dst: Any, index: Any, values: Any) -> None:
    cupy.add.at(dst, index, values)


def matmul(a: Any, b: Any) -> Any:
    return cupy.matmul(a, b)


def matrix_exp(a: Any) -> Any:
    return cupyx.scipy.linalg.expm(a)


def allow_tf32(enabled: bool) -> None:
    # The setting that CUPY_TF32=1 makes at start-up.
    setting = linalg_core.COMPUTE_TYPE_TF32 if enabled else linalg_core.COMPUTE_TYPE_DEFAULT
    linalg_core.set_compute_type(cupy.float32, setting)


def manual_seed(seed: int) -> None:
    cupy.random.seed(seed)


def uniform(n: int, dtype: str) -> Any:
    return cupy.random.random(n, cupy.float32 if dtype == "f32" else cupy.float64)


def randint(n: int, high: int) -> Any:
    return cupy.random.randint(0, high, n, cupy.int64)
