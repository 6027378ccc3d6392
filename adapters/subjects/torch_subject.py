"""Eager PyTorch, with its default switches."""

import os
from functools import partial
from typing import Any

import torch

ARRAYS = "torch"
WORKERS = 16
PLAIN_CALLS = True
DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2fnuz": torch.float8_e5m2fnuz,
}


def allow_tf32(enabled: bool) -> None:
    torch.set_float32_matmul_precision("high" if enabled else "highest")


def scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, dtype: str, fast: bool) -> Any:
    """`torch._scaled_mm`, given the layouts that it asks for: all but `a` are column-major."""
    if a.is_cuda:
        architecture = getattr(torch.cuda.get_device_properties(a.device), "gcnArchName", "")
        if ("fnuz" in str(a.dtype)) != architecture.startswith("gfx94"):
            raise NotImplementedError("this GPU has the other pair of fp8 formats")
    others = [x.t().contiguous().t() for x in (b, scale_a, scale_b)]
    try:
        return torch._scaled_mm(a.contiguous(), *others, None, None, DTYPES[dtype], fast)
    except (RuntimeError, ValueError) as error:
        # Which formats and scalings it takes depends on the device and on the library's release.
        if "support" in str(error).lower():
            raise NotImplementedError(str(error).splitlines()[0]) from None
        raise


def attention(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float, backend: str) -> Any:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    try:
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
            )
    except RuntimeError as error:
        if str(error).startswith(("No available kernel", "No viable backend")):
            raise NotImplementedError(f"SDPA's {backend} has no kernel for this call") from error
        raise


def attention_backward(*arguments: Any, backend: str) -> Any:
    q, k, v, mask, causal, scale, grad = arguments
    q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
    return torch.autograd.grad(attention(q, k, v, mask, causal, scale, backend), (q, k, v), grad)


def backends(function: Any) -> dict[str, Any]:
    return {
        "math": partial(function, backend="MATH"),
        "flash": partial(function, backend="FLASH_ATTENTION"),
        "efficient": partial(function, backend="EFFICIENT_ATTENTION"),
        "cudnn": partial(function, backend="CUDNN_ATTENTION"),
    }


OPERATIONS = {
    "argmax": torch.argmax,
    "argmin": torch.argmin,
    "index_add": lambda dst, index, values: dst.index_add_(0, index, values),
    "matmul": torch.matmul,
    "matrix_exp": torch.linalg.matrix_exp,
    "allow_tf32": allow_tf32,
    "manual_seed": torch.manual_seed,
    "uniform": lambda n, dtype: torch.rand(n, dtype=DTYPES[dtype]),
    "randint": lambda n, high: torch.randint(high, (n,)),
    "convert": lambda x, dtype: x.to(DTYPES[dtype]),
    "sort": lambda x: torch.sort(x, stable=True),
    "topk": torch.topk,
    "exp": torch.exp,
    "exp2": torch.exp2,
    "expm1": torch.expm1,
    "log": torch.log,
    "log2": torch.log2,
    "log1p": torch.log1p,
    "sin": torch.sin,
    "cos": torch.cos,
    "tan": torch.tan,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sqrt": torch.sqrt,
    "rsqrt": torch.rsqrt,
    "sigmoid": torch.sigmoid,
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "add": torch.add,
    "mul": torch.mul,
    "div": torch.div,
    "floor_divide": torch.floor_divide,
    "sum": torch.sum,
    "mean": torch.mean,
    "var": lambda x, axis: torch.var(x, axis, correction=0),
    "max": torch.amax,
    "min": torch.amin,
    "cumsum": torch.cumsum,
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
    "layer_norm": lambda x, weight, bias, eps: torch.layer_norm(x, weight.shape, weight, bias, eps),
    "rms_norm": lambda x, weight, eps: torch.rms_norm(x, weight.shape, weight, eps),
    "index_max": lambda dst, index, values: dst.scatter_reduce_(0, index, values, "amax"),
    "addmm": lambda c, a, b, alpha, beta: torch.addmm(c, a, b, beta=beta, alpha=alpha),
    "scaled_matmul": {
        "default": partial(scaled_mm, fast=False),
        "fast-accum": partial(scaled_mm, fast=True),
    },
    "attention": backends(attention),
    "attention_backward": backends(attention_backward),
}

# SDPA's fused kernels load whole vectors.
FUSED = {"dtypes": ["f16", "bf16"], "aligned_rows": True}
SUPPORTS: dict[str, Any] = {
    "scaled_matmul": {
        "dtypes": ["fp8"] if torch.version.hip else ["e4m3", "e5m2"],
        "layouts": ["row-major", "column-major"],
        "size_multiple": 16,
    },
    "scaled_matmul/fast-accum": {"scalings": ["tensor", "row"]},
    "attention*/flash": {**FUSED, "masks": False, "causal": "square"},
    "attention*/efficient": {**FUSED, "dtypes": ["f16", "bf16", "f32"], "grouped_heads": False},
    # cuDNN builds a kernel for each shape.
    "attention*/cudnn": {**FUSED, "head_sizes": range(16, 129, 8), "shapes": 9},
}
if os.environ.get("ULPWISE_ON") == "cpu" or not torch.cuda.is_available():
    SUPPORTS["attention*/flash"] = {"aligned_rows": True}
