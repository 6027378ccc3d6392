"""FlagGems 5.0.2, a library of Triton kernels that replace PyTorch's. It needs an NVIDIA GPU.

    ulpwise run --subject examples/flag_gems_subject.py --timeout 300

These are all the operations of ulpwise that FlagGems has. It has no `log2`, `matrix_exp`,
`index_max` or `randint`, and its products ignore PyTorch's TF32 switch. A function that replaces
one of PyTorch's gets every layout, as it would under `flag_gems.enable()`.

Its `attention_backward` makes illegal memory accesses, and a run of those checks has left a GPU
unusable. Run them only on a GPU that you can reset, or take that operation out of `OPERATIONS`.
"""

from __future__ import annotations

import gc
import math

import flag_gems as gems
import torch
import triton
from flag_gems.ops import mm as generic_mm
from torch import Tensor


def footprint(config: triton.Config) -> tuple[int, int]:
    return math.prod(size or 1 for size in config.kwargs.values()), config.num_stages


# Tuning takes minutes for each shape of a product, and its choice varies from run to run. So each
# kernel keeps only its smallest tile. Remove this loop to test the tiles that tuning picks.
for each in gc.get_objects():
    if issubclass(type(each), triton.runtime.Autotuner):
        each.configs = [min(each.configs, key=footprint)]

ARRAYS = "torch"
WORKERS = 16
FACTS = {"flag_gems.version": gems.__version__}
DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}


def dims(axis: int | None) -> list[int] | None:
    return None if axis is None else [axis]


def cutlass(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, dtype: str) -> Tensor:
    if b.numel() == 0:
        raise NotImplementedError("it asserts strides that an empty matrix does not have")
    out = torch.empty(a.shape[0], b.shape[1], dtype=DTYPES[dtype], device=a.device)
    gems.cutlass_scaled_mm(out, a, b.t().contiguous().t(), scale_a, scale_b)
    return out


def w8a8(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, dtype: str) -> Tensor:
    b, scale_b = b.t().contiguous(), scale_b.t().contiguous()
    return gems.w8a8_block_fp8_matmul(a, b, scale_a, scale_b, [128, 128], DTYPES[dtype])


def fp8_matmul(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, _bf16: str) -> Tensor:
    return gems.fp8_matmul(a, scale_a, b.t().contiguous(), scale_b.t().contiguous())


def sdpa(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float
) -> Tensor:
    is_grouped = q.shape[1] != k.shape[1]
    return gems.scaled_dot_product_attention(q, k, v, mask, 0.0, causal, scale, is_grouped)


def sdpa_backward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float, grad: Tensor
) -> tuple[Tensor, ...]:
    q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
    return torch.autograd.grad(sdpa(q, k, v, mask, causal, scale), (q, k, v), grad)


def flash(q: Tensor, k: Tensor, v: Tensor, _mask: None, causal: bool, scale: float) -> Tensor:
    m, n = q.shape[2], k.shape[2]
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    out, *_ = gems.flash_attention_forward(
        q, k, v, None, None, m, n, 0.0, causal, False, scale=scale
    )
    return out.transpose(1, 2)


OPERATIONS = {
    "argmax": gems.argmax,
    "argmin": gems.argmin,
    "index_add": {
        "index-add": lambda dst, index, values: gems.index_add_(dst, 0, index, values),
        "scatter-add": lambda dst, index, values: gems.scatter_add_(dst, 0, index, values),
    },
    # On Hopper, `gems.mm`, `gems.mul` and `gems.sqrt` are kernels written for that chip.
    "matmul": {"mm": gems.mm, "generic-mm": generic_mm, "bmm": gems.bmm},
    "addmm": lambda c, a, b, alpha, beta: gems.addmm(c, a, b, beta=beta, alpha=alpha),
    "scaled_matmul": {"cutlass": cutlass, "w8a8": w8a8, "fp8-matmul": fp8_matmul},
    "manual_seed": torch.manual_seed,
    "uniform": lambda n, dtype: gems.rand((n,), dtype=DTYPES[dtype], device="cuda"),
    "convert": lambda x, dtype: gems.to_copy(x, dtype=DTYPES[dtype]),
    "sort": lambda x: gems.sort_stable(x, stable=True),
    "topk": gems.topk,
    "exp": gems.exp,
    "exp2": gems.exp2,
    "expm1": gems.expm1,
    "log": gems.log,
    # It exists only in place, and an operand must come back unchanged.
    "log1p": lambda x: gems.log1p_(x.clone()),
    "sin": gems.sin,
    "cos": gems.cos,
    "tan": gems.tan,
    "tanh": gems.tanh,
    "erf": gems.erf,
    "sqrt": gems.sqrt,
    "rsqrt": gems.rsqrt,
    "sigmoid": gems.sigmoid,
    "silu": gems.silu,
    "gelu": gems.gelu,
    "add": gems.add,
    "mul": gems.mul,
    "div": gems.true_divide,
    "floor_divide": gems.floor_divide,
    "sum": lambda x, axis: gems.sum(x) if axis is None else gems.sum_dim(x, [axis]),
    "mean": lambda x, axis: gems.mean(x) if axis is None else gems.mean_dim(x, [axis]),
    "var": lambda x, axis: gems.var(x, dims(axis), correction=0.0),
    "max": {
        "default": lambda x, axis: gems.max(x) if axis is None else gems.max_dim(x, axis).values,
        "amax": lambda x, axis: gems.amax(x, dims(axis)),
    },
    "min": lambda x, axis: gems.min(x) if axis is None else gems.min_dim(x, axis).values,
    "cumsum": gems.cumsum,
    "softmax": gems.softmax,
    "log_softmax": gems.log_softmax,
    "layer_norm": lambda x, w, b, eps: gems.layer_norm(x, w.shape, w, b, eps)[0],
    "rms_norm": lambda x, w, eps: gems.rms_norm(x, w.shape, w, eps),
    "attention": {"sdpa": sdpa, "flash": flash},
    "attention_backward": {"sdpa": sdpa_backward},
}

# These kernels assert dense operands.
FP8 = {"layouts": ["row-major"], "size_multiple": 16, "shapes": 2}
SUPPORTS = {
    # Most of the kernels compute in f32 whatever they are given, so f64 is left out.
    "dtypes": ["f16", "bf16", "f32", "i32", "i64", "e4m3", "e5m2"],
    "shapes": 6,
    "matmul/mm": {"ranks": [2], "shapes": 2},
    "matmul/generic-mm": {"ranks": [2], "shapes": 3},
    "matmul/bmm": {"ranks": [3], "shapes": 3},
    "addmm": {"shapes": 3},
    "scaled_matmul/cutlass": {**FP8, "dtypes": ["e4m3", "f16", "bf16"]},
    "scaled_matmul/w8a8": {**FP8, "dtypes": ["e4m3", "f16", "bf16"], "scalings": ["block"]},
    "scaled_matmul/fp8-matmul": {
        **FP8,
        "dtypes": ["e4m3", "bf16"],
        "scalings": ["block"],
        "size_multiple": 128,
    },
    "rng": {"dtypes": ["f16", "bf16", "f32"]},
    # For any other layout it calls PyTorch.
    "log1p": {"layouts": ["row-major"]},
    # It compiles a sorting network for each k, which takes too long for longer rows.
    "topk": {"dtypes": ["f16", "bf16", "f32"], "max_size": 1024, "shapes": 3},
    # The rest is what these functions assert. `flash` aligns a causal mask with the last key.
    "attention/sdpa": {"head_sizes": [16, 32, 64, 128, 256], "shapes": 2},
    "attention_backward/sdpa": {
        "head_sizes": [16, 32, 64, 128, 256],
        "layouts": ["row-major"],
        "shapes": 2,
    },
    "attention/flash": {
        "dtypes": ["f16", "bf16"],
        "aligned_rows": True,
        "masks": False,
        "causal": "square",
        "shapes": 3,
    },
}
