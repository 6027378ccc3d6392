"""Eager PyTorch, with its default switches."""

from typing import Optional

import torch

ARRAYS = "torch"
WORKERS = 16
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


def argmax(x: torch.Tensor, axis: Optional[int]) -> torch.Tensor:
    return torch.argmax(x, axis)


def argmin(x: torch.Tensor, axis: Optional[int]) -> torch.Tensor:
    return torch.argmin(x, axis)


def index_add(dst: torch.Tensor, index: torch.Tensor, values: torch.Tensor) -> None:
    dst.index_add_(0, index, values)


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.matmul(a, b)


def matrix_exp(a: torch.Tensor) -> torch.Tensor:
    return torch.linalg.matrix_exp(a)


def allow_tf32(enabled: bool) -> None:
    torch.set_float32_matmul_precision("high" if enabled else "highest")


def manual_seed(seed: int) -> None:
    torch.manual_seed(seed)


def uniform(n: int, dtype: str) -> torch.Tensor:
    return torch.rand(n, dtype=DTYPES[dtype])


def randint(n: int, high: int) -> torch.Tensor:
    return torch.randint(high, (n,))
