"""The forward kernels of Liger-Kernel 0.8.7. They need a GPU: Triton's interpreter cannot run them.

    ulpwise run --subject examples/liger_subject.py --timeout 300

Softmax and the two plain norms are built-in operations. Each of the others is judged from a few
lines of NumPy, which round to the dtype where the kernel does.

Left out are the kernels that a formula cannot describe (the mixture of experts, neighbourhood and
multi-token attention, mHC's iterated coefficients), those that need several processes, and the
losses for reinforcement learning.
"""

from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from liger_kernel import ops
from torch import Tensor

# What a reference is given: a stand-in for a NumPy array.
Array = Any

EPS = 1e-6
KL_EPS = 1e-10
IGNORE_INDEX = -100

# Some kernels call cuBLAS, which may otherwise keep partial sums in 16 bits.
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

# The references.


def normalised(x: Array) -> Array:
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + EPS)


def shifted(x: Array, axis: int = -1) -> Array:
    return x - x.max(axis=axis, keepdims=True)


def probabilities(x: Array, axis: int = -1) -> Array:
    powers = np.exp(shifted(x, axis))
    return powers / powers.sum(axis=axis, keepdims=True)


def log_probabilities(x: Array) -> Array:
    return shifted(x) - np.log(np.exp(shifted(x)).sum(axis=-1, keepdims=True))


def linear(x: Array, weight: Array) -> Array:
    return (x @ weight.T).astype(x.dtype)


def swiglu(x: Array, gate: Array) -> Array:
    return (x / (1 + np.exp(-x))).astype(x.dtype) * gate


def geglu(x: Array, gate: Array) -> Array:
    inner = (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)
    return (0.5 * x * (1 + np.tanh(inner))).astype(x.dtype) * gate


def mlp(x: Array, gate: Array, up: Array, down: Array) -> Array:
    return swiglu(linear(x, gate), linear(x, up)).astype(x.dtype) @ down.T


def add_rms_norm(x: Array, residual: Array, weight: Array) -> Array:
    total = (x + residual).astype(x.dtype)
    return normalised(total).astype(x.dtype) * weight, total


def modulated_rms_norm(x: Array, weight: Array, scale: Array, shift: Array) -> Array:
    return normalised(x).astype(x.dtype) * weight * (1 + scale).astype(x.dtype) + shift


def poly_norm(x: Array, weight: Array, bias: Array) -> Array:
    cubic, square = weight[0] * normalised(x**3), weight[1] * normalised(x**2)
    return cubic + square + weight[2] * normalised(x) + bias


def group_norm(x: Array, weight: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=(2, 3), keepdims=True)
    deviation = np.sqrt(np.mean(centred * centred, axis=(2, 3), keepdims=True) + EPS)
    return centred / deviation * weight[..., None] + bias[..., None]


def sparsemax(x: Array) -> Array:
    descending = -np.sort(-shifted(x))
    counts = np.cumsum(x**0, axis=-1)
    threshold = ((np.cumsum(descending, axis=-1) - 1) / counts).max(axis=-1, keepdims=True)
    return np.maximum(shifted(x) - threshold, 0)


def rope(q: Array, k: Array, cos: Array, sin: Array) -> Array:
    def rotated(x: Array) -> Array:
        first, second = np.split(x, 2, axis=-1)
        low = (first * cos).astype(x.dtype) - (second * sin).astype(x.dtype)
        high = (second * cos).astype(x.dtype) + (first * sin).astype(x.dtype)
        return np.concatenate([low, high], axis=-1)

    return rotated(q), rotated(k)


def attention_residual(blocks: Array, query: Array, weight: Array) -> Array:
    keys = (normalised(blocks).astype(blocks.dtype) * weight).astype(blocks.dtype)
    return (probabilities((keys * query).sum(axis=-1, keepdims=True), 0) * blocks).sum(axis=0)


def mhc_post(x: Array, update: Array, post: Array, mix: Array) -> Array:
    return post[..., None] * update[:, None] + (mix[..., None] * x[:, None]).sum(axis=2)


def cross_entropy(logits: Array, target: Array) -> Array:
    chosen = np.take_along_axis(shifted(logits), target[:, None], axis=-1)[:, 0]
    return np.log(np.exp(shifted(logits)).sum(axis=-1)) - chosen


def cross_entropy_and_tvd(student: Array, teacher: Array, target: Array) -> Array:
    distance = abs(probabilities(student) - probabilities(teacher)).sum(axis=-1) / 2
    return cross_entropy(student, target), distance


def kl_div(log_q: Array, p: Array) -> Array:
    return (p * (np.log(np.maximum(p, KL_EPS)) - log_q)).sum() / p.shape[0]


def jsd(log_q: Array, log_p: Array) -> Array:
    top = np.maximum(log_q, log_p)
    log_mean = top + np.log((np.exp(log_q - top) + np.exp(log_p - top)) / 2)
    terms = np.exp(log_p) * (log_p - log_mean) + np.exp(log_q) * (log_q - log_mean)
    return terms.sum() / 2 / log_p.shape[0]


def linear_jsd(x: Array, weight: Array, teacher_x: Array, teacher_weight: Array) -> Array:
    student, teacher = linear(x, weight), linear(teacher_x, teacher_weight)
    return jsd(log_probabilities(student), log_probabilities(teacher))


def formula(reference: Any, **inputs: Any) -> dict[str, Any]:
    return {"reference": reference, "inputs": inputs}


TARGET = {"shape": "m", "index": "n"}
PROBABILITY = {"shape": "m n", "range": [0, 1]}
LOG_PROBABILITY = {"shape": "m n", "range": [-30, 0]}
ROTATION = {"shape": "tokens h", "range": [-1, 1]}
FORMULAS = {
    "swiglu": formula(swiglu, x="m n", gate="m n"),
    "geglu": formula(geglu, x="m n", gate="m n"),
    "relu_squared": formula(lambda x: np.maximum(x, 0) ** 2, x="m n"),
    "mlp": formula(mlp, x="m d", gate="n d", up="n d", down="d n"),
    "dyt": formula(
        lambda x, alpha, gamma, beta: np.tanh(alpha * x) * gamma + beta,
        x="m n",
        alpha="1",
        gamma="n",
        beta="n",
    ),
    "add_rms_norm": formula(add_rms_norm, x="m n", residual="m n", weight="n"),
    "modulated_rms_norm": formula(modulated_rms_norm, x="m n", weight="n", scale="n", shift="n"),
    "poly_norm": formula(poly_norm, x="m n", weight="3", bias="1"),
    "group_norm": formula(group_norm, x="m 3 c n", weight="3 c", bias="3 c"),
    "sparsemax": formula(sparsemax, x="m n"),
    "rope": formula(rope, q="b 3 tokens 2*h", k="b 1 tokens 2*h", cos=ROTATION, sin=ROTATION),
    "attention_residual": formula(attention_residual, blocks="3 m n", query="n", weight="n"),
    "mhc_pre": formula(lambda x, mix: (mix[..., None] * x).sum(axis=1), x="m 4 n", mix="m 4"),
    "mhc_post": formula(mhc_post, x="m 4 n", update="m n", post="m 4", mix="m 4 4"),
    "embedding": formula(
        lambda table, index: np.take_along_axis(table, index[:, None], axis=0),
        table="n d",
        index=TARGET,
    ),
    "cross_entropy": formula(cross_entropy, logits="m n", target=TARGET),
    "cross_entropy_and_tvd": formula(
        cross_entropy_and_tvd, student="m n", teacher="m n", target=TARGET
    ),
    "kl_div": formula(kl_div, log_q=LOG_PROBABILITY, p=PROBABILITY),
    "jsd": formula(jsd, log_q=LOG_PROBABILITY, log_p=LOG_PROBABILITY),
    "tvd": formula(
        lambda p, q: (abs((p - q).astype(p.dtype)) / 2).astype(p.dtype).sum() / p.shape[0],
        p=PROBABILITY,
        q=PROBABILITY,
    ),
    "linear_cross_entropy": formula(
        lambda x, weight, target: cross_entropy(linear(x, weight), target),
        x="m d",
        weight="n d",
        target=TARGET,
    ),
    "linear_kl_div": formula(
        lambda x, weight, p: kl_div(log_probabilities(linear(x, weight)), p),
        x="m d",
        weight="n d",
        p=PROBABILITY,
    ),
    "linear_jsd": formula(linear_jsd, x="m d", weight="n d", teacher_x="m d", teacher_weight="n d"),
}

# The kernels. A result must have the dtype of the inputs, so losses in f32 are rounded to it.
# An operand must come back unchanged, so kernels that work in place get a copy.


def run_group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels = x.flatten(1, 2)
    y = ops.LigerGroupNormFunction.apply(
        channels, weight.flatten(), bias.flatten(), channels.shape[1], x.shape[1], EPS
    )
    return y.view(x.shape)


def run_rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    return ops.LigerRopeFunction.apply(q.clone(), k.clone(), cos, sin, None, 1, q.shape[-1])


def run_strided_rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    q, k = q.transpose(1, 2), k.transpose(1, 2)
    q, k = ops.LigerStridedRopeFunction.apply(q, k, cos, sin, None, 1)
    return q.transpose(1, 2), k.transpose(1, 2)


def run_qwen2vl_rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    """The tables of time, height and width are all the same here."""
    h = cos.shape[-1]
    cos, sin = (x.repeat(3, q.shape[0], 1, 2) for x in (cos, sin))
    sections = [h // 3, h // 3, h - h // 3 * 2]
    return ops.LigerQwen2VLMRopeFunction.apply(q.clone(), k.clone(), cos, sin, sections)


def run_llama4_rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    """This one rotates neighbours, so the two halves are interleaved for it."""
    q, k = (torch.stack(x.transpose(1, 2).chunk(2, -1), -1).flatten(-2) for x in (q, k))
    rotated = ops.LigerLlama4RopeFunction.apply(q, k, torch.complex(cos.float(), sin.float()))
    return tuple(torch.cat([x[..., 0::2], x[..., 1::2]], -1).transpose(1, 2) for x in rotated)


def run_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    # No class weights, z-loss or label smoothing, and a loss for each row.
    options = None, IGNORE_INDEX, 0.0, 0.0, "none"
    return ops.LigerCrossEntropyFunction.apply(logits, target, *options)[0]


def run_linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    options = None, None, IGNORE_INDEX, 0.0, 0.0, "none"
    loss, *_ = ops.LigerFusedLinearCrossEntropyFunction.apply(x, weight, target, *options)
    return loss.to(x.dtype)


def run_cross_entropy_and_tvd(student: Tensor, teacher: Tensor, target: Tensor) -> Any:
    losses = ops.LigerFusedCETVDFunction.apply(student, teacher, target)
    return tuple(loss.to(student.dtype) for loss in losses)


def rounded(loss: Any) -> Any:
    return lambda first, *others: loss.apply(first, *others).to(first.dtype)


def with_eps(norm: Any) -> Any:
    return lambda *operands: norm.apply(*operands, EPS)


OPERATIONS = {
    "softmax": lambda x, _last_axis: ops.LigerSoftmaxFunction.apply(x),
    "layer_norm": ops.LigerLayerNormFunction.apply,
    "rms_norm": {
        "llama": ops.LigerRMSNormFunction.apply,
        "gemma": lambda x, w, eps: ops.LigerRMSNormFunction.apply(x, w, eps, 0.0, "gemma"),
    },
    "swiglu": {
        "default": ops.LigerSiLUMulFunction.apply,
        "packed": lambda x, gate: ops.LigerFusedGateUpSiLUMulFunction.apply(
            torch.cat([x, gate], -1)
        ),
    },
    "geglu": ops.LigerGELUMulFunction.apply,
    "relu_squared": ops.LigerReLUSquaredFunction.apply,
    "mlp": lambda x, gate, up, down: ops.LigerMLPFunction.apply(x[None], gate, up, down)[0],
    "dyt": ops.LigerDyTFunction.apply,
    "add_rms_norm": with_eps(ops.LigerFusedAddRMSNormFunction),
    "modulated_rms_norm": with_eps(ops.LigerModulatedRMSNormFunction),
    "poly_norm": with_eps(ops.LigerPolyNormFunction),
    "group_norm": run_group_norm,
    "sparsemax": lambda x: ops.LigerSparsemaxFunction.apply(x, -1),
    "rope": {
        "default": run_rope,
        "strided": run_strided_rope,
        "qwen2vl": run_qwen2vl_rope,
        "llama4": run_llama4_rope,
    },
    "attention_residual": with_eps(ops.LigerAttnResFunction),
    "mhc_pre": ops.LigerMHCPreFunction.apply,
    "mhc_post": ops.LigerMHCPostResFunction.apply,
    "embedding": ops.LigerEmbeddingFunction.apply,
    "cross_entropy": run_cross_entropy,
    "cross_entropy_and_tvd": run_cross_entropy_and_tvd,
    "kl_div": rounded(ops.LigerKLDivLossFunction),
    "jsd": ops.LigerJSDFunction.apply,
    "tvd": rounded(ops.LigerTVDLossFunction),
    "linear_cross_entropy": run_linear_cross_entropy,
    "linear_kl_div": rounded(ops.LigerFusedLinearKLDivFunction),
    "linear_jsd": rounded(ops.LigerFusedLinearJSDFunction),
}

ARRAYS = "torch"
WORKERS = 16
FACTS = {"liger-kernel.version": version("liger-kernel")}
ONE_BLOCK = ["layer_norm", "*rms_norm", "poly_norm", "swiglu", "geglu", "relu_squared", "sparsemax"]
SUPPORTS = {
    # The kernels work in f32, whatever they are given.
    "dtypes": ["f16", "bf16", "f32"],
    # Triton compiles for each row length or block size.
    "shapes": 12,
    # These refuse a row that does not fit one block.
    **{name: {"max_size": 65536} for name in ONE_BLOCK},
    "softmax": {"axes": [-1]},
    # These keep a whole head or row in registers, and compile for too long on larger ones.
    "rope": {"max_size": 512, "shapes": 6},
    "attention_residual": {"max_size": 8192, "shapes": 6},
    # These tune themselves for each shape.
    "dyt": {"shapes": 3},
    # It needs rows that are aligned to 16 bytes, and multiplies f32 in TF32.
    "mlp": {"dtypes": ["f16", "bf16"], "layouts": ["row-major"], "size_multiple": 8, "shapes": 2},
}
