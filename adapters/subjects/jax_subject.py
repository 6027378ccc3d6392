"""JAX, with 64-bit types on, and f32 products at full precision while TF32 is off."""

from typing import Any, Optional

import jax
import jax.numpy as jnp
import jax.scipy.linalg

ARRAYS = "jax"
WORKERS = 16
# XLA compiles for each shape.
SUPPORTS = {
    "shapes": 8,
    "matrix_exp": {"dtypes": ["f32", "f64"], "shapes": 4},
}
DTYPES = {"f16": jnp.float16, "bf16": jnp.bfloat16, "f32": jnp.float32, "f64": jnp.float64}

jax.config.update("jax_enable_x64", True)
precision = "highest"
key = None


def argmax(x: jax.Array, axis: Optional[int]) -> jax.Array:
    return jnp.argmax(x, axis)


def argmin(x: jax.Array, axis: Optional[int]) -> jax.Array:
    return jnp.argmin(x, axis)


@jax.jit
def index_add(dst: jax.Array, index: jax.Array, values: jax.Array) -> jax.Array:
    return dst.at[index].add(values)


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision=precision)


def matrix_exp(a: jax.Array) -> jax.Array:
    return jax.scipy.linalg.expm(a)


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


def uniform(n: int, dtype: str) -> jax.Array:
    return jax.random.uniform(next_key(), (n,), DTYPES[dtype])


def randint(n: int, high: int) -> jax.Array:
    return jax.random.randint(next_key(), (n,), 0, high, jnp.int64)
