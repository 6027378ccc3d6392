"""JAX, with 64-bit types on, and f32 products at full precision while TF32 is off."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg

ARRAYS = "jax"
WORKERS = 16
# XLA compiles for each shape.
SUPPORTS = {
    "shapes": 8,
    "matrix_exp": {"dtypes": ["f32", "f64"], "shapes": 4},
    "sort": {"shapes": 4},
    "topk": {"shapes": 4},
    # All elementwise functions share their indexing, so one of them meets more shapes.
    "elementwise": {"shapes": 1},
    "add": {"shapes": 8},
    **{name: {"shapes": 4} for name in ("sum", "mean", "var", "max", "min", "cumsum", "index_max")},
    "*softmax": {"shapes": 4},
    "*_norm": {"shapes": 4},
    "addmm": {"shapes": 4},
    "attention*": {"shapes": 4, "cudnn": {"dtypes": ["f16", "bf16"], "aligned_rows": True}},
    # With a mask, cuDNN's backward pass needs even lengths.
    "attention_backward/cudnn": {"head_sizes": range(16, 129, 8), "size_multiple": 2},
}
DTYPES = {
    "f16": jnp.float16,
    "bf16": jnp.bfloat16,
    "f32": jnp.float32,
    "f64": jnp.float64,
    "e4m3": jnp.float8_e4m3fn,
    "e5m2": jnp.float8_e5m2,
    "e4m3fnuz": jnp.float8_e4m3fnuz,
    "e5m2fnuz": jnp.float8_e5m2fnuz,
}

jax.config.update("jax_enable_x64", True)
precision = "highest"
key = None


@jax.jit
def index_add(dst: jax.Array, index: jax.Array, values: jax.Array) -> jax.Array:
    return dst.at[index].add(values)


def allow_tf32(enabled: bool) -> None:
    global precision
    precision = "tensorfloat32" if enabled else "highest"


def manual_seed(seed: int) -> None:
    # `jax.random.key` takes 63 bits. These are the two words that it makes of them.
    global key
    key = jax.random.wrap_key_data(jnp.array([seed >> 32, seed & 0xFFFFFFFF], jnp.uint32))


def next_key() -> Any:
    global key
    key, fresh = jax.random.split(jax.random.key(0) if key is None else key)
    return fresh


@partial(jax.jit, static_argnums=(3, 4, 5))
def addmm(c: Any, a: Any, b: Any, alpha: float, beta: float, precision: str) -> jax.Array:
    """JAX has no addmm. On a GPU, XLA folds these steps into one call of the BLAS."""
    wide = jnp.promote_types(a.dtype, jnp.float32)
    total = alpha * jnp.matmul(a, b, precision=precision, preferred_element_type=wide)
    return (total + beta * c.astype(wide) if beta else total).astype(a.dtype)


# Tuning its products takes up to half a minute for each shape, and lets timing choose the kernel.
@partial(jax.jit, static_argnums=(0, 1, 2), compiler_options={"xla_gpu_autotune_level": 0})
def attention_graph(implementation: str, causal: bool, scale: float, *arrays: Any) -> Any:
    """The output, or the gradients if there is a `grad`."""
    q, k, v, mask, *grad = arrays

    def output(*operands: Any) -> Any:
        by_length = (x.swapaxes(1, 2) for x in operands)
        return jax.nn.dot_product_attention(
            *by_length, mask=mask, is_causal=causal, scale=scale, implementation=implementation
        ).swapaxes(1, 2)

    return jax.vjp(output, q, k, v)[1](*grad) if grad else output(q, k, v)


def attention(implementation: str, *arguments: Any) -> Any:
    q, k, v, mask, causal, scale, *grad = arguments
    if implementation == "cudnn" and "cuda" not in q.device.client.platform_version.lower():
        raise NotImplementedError("cuDNN needs an NVIDIA GPU")
    with jax.default_matmul_precision(precision):
        return attention_graph(implementation, causal, scale, q, k, v, mask, *grad)


def widened(x: jax.Array) -> jax.Array:
    """`x` in the working precision. JAX has no norms, so ours compute in that, as Flax's do."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def normalised(x: jax.Array, eps: float) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + eps)


@jax.jit
def layer_norm(x: jax.Array, weight: jax.Array, bias: jax.Array, eps: float) -> jax.Array:
    centred = widened(x) - widened(x).mean(-1, keepdims=True)
    return (normalised(centred, eps) * weight + bias).astype(x.dtype)


@jax.jit
def rms_norm(x: jax.Array, weight: jax.Array, eps: float) -> jax.Array:
    return (normalised(widened(x), eps) * weight).astype(x.dtype)


OPERATIONS = {
    "argmax": jnp.argmax,
    "argmin": jnp.argmin,
    "index_add": index_add,
    "matmul": lambda a, b: jnp.matmul(a, b, precision=precision),
    "matrix_exp": jax.scipy.linalg.expm,
    "allow_tf32": allow_tf32,
    "manual_seed": manual_seed,
    "uniform": lambda n, dtype: jax.random.uniform(next_key(), (n,), DTYPES[dtype]),
    "randint": lambda n, high: jax.random.randint(next_key(), (n,), 0, high, jnp.int64),
    "convert": lambda x, dtype: jax.lax.convert_element_type(x, DTYPES[dtype]),
    "sort": jax.jit(lambda x: (jnp.sort(x), jnp.argsort(x))),
    "topk": jax.lax.top_k,
    "exp": jnp.exp,
    "exp2": jnp.exp2,
    "expm1": jnp.expm1,
    "log": jnp.log,
    "log2": jnp.log2,
    "log1p": jnp.log1p,
    "sin": jnp.sin,
    "cos": jnp.cos,
    "tan": jnp.tan,
    "tanh": jnp.tanh,
    "erf": jax.lax.erf,
    "sqrt": jnp.sqrt,
    "rsqrt": jax.lax.rsqrt,
    "sigmoid": jax.nn.sigmoid,
    "silu": jax.nn.silu,
    "gelu": jax.jit(lambda x: jax.nn.gelu(x, approximate=False)),
    "add": jnp.add,
    "mul": jnp.multiply,
    "div": jnp.divide,
    "floor_divide": jnp.floor_divide,
    "sum": jnp.sum,
    "mean": jnp.mean,
    "var": jnp.var,
    "max": jnp.max,
    "min": jnp.min,
    "cumsum": jnp.cumsum,
    "softmax": jax.jit(jax.nn.softmax, static_argnums=1),
    "log_softmax": jax.nn.log_softmax,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "index_max": jax.jit(lambda dst, index, values: dst.at[index].max(values)),
    "addmm": lambda c, a, b, alpha, beta: addmm(c, a, b, alpha, beta, precision),
    "attention": {"xla": partial(attention, "xla"), "cudnn": partial(attention, "cudnn")},
    "attention_backward": {"xla": partial(attention, "xla"), "cudnn": partial(attention, "cudnn")},
}
