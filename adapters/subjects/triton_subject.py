"""Triton kernels. Sizes and strides are run-time arguments, so that each compiles once a dtype."""

import math
import os
from functools import partial
from typing import Any, Optional

import numpy as np
import torch
from torch.torch_version import TorchVersion as Version

ON_GPU = os.environ.get("ULPWISE_ON") != "cpu" and torch.accelerator.is_available()
if not ON_GPU:
    os.environ["TRITON_INTERPRET"] = "1"

import triton
import triton.language as tl
from triton.language.extra import libdevice

try:
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl
except ImportError:
    gluon = None

ARRAYS = "torch"
WORKERS = 16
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
REDUCTION_SIZES = ["rows", "columns", "k1", "k2", "r1", "r2", "r3"]
REDUCTION_STRIDES = ["ks0", "ks1", "ks2", "rs0", "rs1", "rs2", "rs3"]
MATMUL_SIZES = ["m", "n", "k", "a_batch", "a_row", "a_column", "b_batch", "b_row", "b_column"]
POINTWISE_STRIDES = ["s0", "s1", "s2", "s3", "t0", "t1", "t2", "t3"]
SCALE_STRIDES = ["sa_row", "sa_run", "sb_run", "sb_column", "columns_a_scale"]
ATTENTION_SIZES = ["heads", "group", "m", "n", "d", "causal"]

precision = "ieee"
seed, drawn = 0, 0


@triton.jit
def offsets(position, n1, n2, n3, s0, s1, s2, s3):
    """Where the element at a row-major `position` of a four-dimensional view lies."""
    inner = position % n3 * s3 + position // n3 % n2 * s2
    outer = position // n3 // n2
    return inner + outer % n1 * s1 + outer // n1 * s0


@triton.jit
def better(value, index, other, other_index, LARGEST: tl.constexpr):
    """Of two candidates: a NaN, else the more extreme, else the earlier."""
    is_nan, other_is_nan = value != value, other != other
    beats = value > other if LARGEST else value < other
    tied = (value == other) | (is_nan & other_is_nan)
    wins = beats | (is_nan & ~other_is_nan) | (tied & (index < other_index))
    return tl.where(wins, value, other), tl.where(wins, index, other_index)


@triton.jit(do_not_specialize=REDUCTION_SIZES + REDUCTION_STRIDES)
def reduce_kernel(
    x, out, rows, columns, k1, k2, r1, r2, r3, ks0, ks1, ks2, rs0, rs1, rs2, rs3,
    WORST: tl.constexpr, LARGEST: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    starts = x + offsets(row, 1, k1, k2, ks0, 0, ks1, ks2)[:, None]
    best, best_index = tl.full([ROWS], WORST, x.dtype.element_ty), tl.zeros([ROWS], tl.int32)
    for first in range(0, columns, COLUMNS):
        column = first + tl.arange(0, COLUMNS)
        inside = (row < rows)[:, None] & (column < columns)[None, :]
        cells = starts + offsets(column, r1, r2, r3, rs0, rs1, rs2, rs3)[None, :]
        block = tl.load(cells, inside, other=WORST)
        if LARGEST:
            value, index = tl.max(block, 1, return_indices=True)
        else:
            value, index = tl.min(block, 1, return_indices=True)
        best, best_index = better(best, best_index, value.to(best.dtype), first + index, LARGEST)
    tl.store(out + row, best_index, row < rows)


def worst(x: torch.Tensor, largest: bool) -> float:
    """The value that loses to any other, in a search for the largest or the smallest."""
    if x.is_floating_point():
        return -math.inf if largest else math.inf
    return int(torch.iinfo(x.dtype).min if largest else torch.iinfo(x.dtype).max)


def reduction_arguments(x: torch.Tensor, axis: Optional[int], largest: bool) -> list[Any]:
    """The arguments that both reduction kernels begin with. The second is the result."""
    dims = list(zip(x.shape, x.stride()))
    kept, reduced = ([], dims) if axis is None else (dims[:axis] + dims[axis + 1 :], [dims[axis]])
    out = torch.empty([size for size, _ in kept], dtype=torch.int64, device=x.device)
    kept_sizes, kept_strides = zip(*[(1, 0)] * (3 - len(kept)), *kept)
    sizes, strides = zip(*[(1, 0)] * (4 - len(reduced)), *reduced)
    extents = [out.numel(), math.prod(sizes), *kept_sizes[1:], *sizes[1:]]
    return [x, out, *extents, *kept_strides, *strides, worst(x, largest), largest]


def reduce(
    x: torch.Tensor, axis: Optional[int], largest: bool, rows: int, columns: int, warps: int
) -> Any:
    arguments = reduction_arguments(x, axis, largest)
    grid = (triton.cdiv(arguments[1].numel(), rows),)
    reduce_kernel[grid](*arguments, rows, columns, num_warps=warps)
    return arguments[1]


if gluon:

    @gluon.jit
    def larger(value, index, other, other_index):
        return better(value, index, other, other_index, True)

    @gluon.jit
    def smaller(value, index, other, other_index):
        return better(value, index, other, other_index, False)

    @gluon.jit(do_not_specialize=["x", "out", *REDUCTION_SIZES, *REDUCTION_STRIDES])
    def blocked_kernel(
        x, out, rows, columns, k1, k2, r1, r2, r3, ks0, ks1, ks2, rs0, rs1, rs2, rs3,
        WORST: gl.constexpr, LARGEST: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr,
        LAYOUT: gl.constexpr,
    ):  # fmt: skip
        """A looped reduction along dimension 0 of a tile, as Inductor writes it."""
        row = gl.program_id(0) * ROWS + gl.arange(0, ROWS, gl.SliceLayout(0, LAYOUT))
        starts = x + offsets(row, 1, k1, k2, ks0, 0, ks1, ks2)[None, :]
        best = gl.full([COLUMNS, ROWS], WORST, x.dtype.element_ty, LAYOUT)
        best_index = gl.full([COLUMNS, ROWS], 0x7FFFFFFF, gl.int32, LAYOUT)
        for first in range(0, columns, COLUMNS):
            column = first + gl.arange(0, COLUMNS, gl.SliceLayout(1, LAYOUT))
            inside = (column < columns)[:, None] & (row < rows)[None, :]
            cells = starts + offsets(column, r1, r2, r3, rs0, rs1, rs2, rs3)[:, None]
            block = gl.load(cells, inside, other=WORST)
            best, best_index = better(best, best_index, block, column[:, None], LARGEST)
        if LARGEST:
            _, index = gl.reduce((best, best_index), 0, larger)
        else:
            _, index = gl.reduce((best, best_index), 0, smaller)
        gl.store(out + row, index, row < rows)


def reduce_blocked(
    x: torch.Tensor, axis: Optional[int], largest: bool, blocking: dict[str, list[int]]
) -> Any:
    if not (gluon and ON_GPU):
        raise NotImplementedError("a forced layout needs a GPU and Triton's Gluon")
    counts = [blocking[name] for name in ("per_thread", "threads", "waves")]
    if math.prod(blocking["threads"]) != wave_size():
        raise NotImplementedError("the layout is for another wave size")
    columns, rows = map(math.prod, zip(*counts))
    arguments = reduction_arguments(x, axis, largest)
    layout = gl.BlockedLayout(*counts, blocking["order"])
    grid = (triton.cdiv(arguments[1].numel(), rows),)
    blocked_kernel[grid](*arguments, rows, columns, layout, num_warps=math.prod(blocking["waves"]))
    return arguments[1]


def fp8_formats() -> list[str]:
    """Those that Triton's compiler has for this GPU."""
    if not ON_GPU:
        return []
    target = triton.runtime.driver.active.get_current_target()
    names = {"fp8e4nv": "e4m3", "fp8e5": "e5m2", "fp8e4b8": "e4m3fnuz", "fp8e5b16": "e5m2fnuz"}
    options = triton.compiler.make_backend(target).parse_options({})
    return [names[name] for name in options.supported_fp8_dtypes if name in names]


def has_tf32() -> bool:
    """Whether `tl.dot` takes "tf32" here. Of AMD's GPUs, Triton allows that on gfx942 only."""
    if not ON_GPU:
        return True
    target = triton.runtime.driver.active.get_current_target()
    return bool(target.backend != "hip" or target.arch == "gfx942")


def wave_size() -> int:
    return int(triton.runtime.driver.active.get_current_target().warp_size) if ON_GPU else 32


@triton.jit(do_not_specialize=["n", "dst_stride", "index_stride", "value_stride"])
def add_kernel(
    dst, index, values, old, n, dst_stride, index_stride, value_stride, BLOCK: tl.constexpr
):
    add = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    cell = tl.load(index + add * index_stride, add < n)
    value = tl.load(values + add * value_stride, add < n)
    tl.store(old + add, tl.atomic_add(dst + cell * dst_stride, value, add < n), add < n)


def add(
    dst: torch.Tensor, index: torch.Tensor, values: torch.Tensor, block: int, warps: int
) -> Any:
    n, strides = len(index), [dst.stride(0), index.stride(0), values.stride(0)]
    old = torch.empty(n, dtype=dst.dtype, device=dst.device)
    add_kernel[(triton.cdiv(n, block),)](
        dst, index, values, old, n, *strides, block, num_warps=warps
    )
    return old


@triton.jit
def own_tile(m, n, M: tl.constexpr, N: tl.constexpr):
    """The matrix of the batch, the rows and the columns that this program computes."""
    across = tl.cdiv(n, N)
    tiles = tl.cdiv(m, M) * across
    batch, tile = tl.program_id(0) // tiles, tl.program_id(0) % tiles
    row = (tile // across * M + tl.arange(0, M))[:, None]
    return batch, row, (tile % across * N + tl.arange(0, N))[None, :]


@triton.jit
def load_step(rows, columns, has_row, has_column, a_step, b_step, first, k, K: tl.constexpr):
    """K factors from `first` on, of the `rows` of a and the `columns` of b."""
    along = first + tl.arange(0, K)
    left = tl.load(rows + along[None, :] * a_step, has_row & (along[None, :] < k), other=0.0)
    right = tl.load(columns + along[:, None] * b_step, has_column & (along[:, None] < k), other=0.0)
    return left, right


@triton.jit(do_not_specialize=["a", "b", "c", "c_row", "c_column", *MATMUL_SIZES])
def dot_kernel(
    a, b, out, m, n, k, a_batch, a_row, a_column, b_batch, b_row, b_column,
    weights, c, c_row, c_column,
    PRECISION: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    """matmul; or addmm, if `weights` holds alpha and beta."""
    batch, row, column = own_tile(m, n, M, N)
    rows, columns = a + batch * a_batch + row * a_row, b + batch * b_batch + column * b_column
    total = tl.zeros([M, N], tl.float64 if a.dtype.element_ty == tl.float64 else tl.float32)
    for first in range(0, k, K):
        left, right = load_step(rows, columns, row < m, column < n, a_column, b_row, first, k, K)
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)
    inside = (row < m) & (column < n)
    if weights is not None:
        alpha, beta = tl.load(weights), tl.load(weights + 1)
        added = tl.load(c + row * c_row + column * c_column, inside & (beta != 0), other=0.0)
        total = alpha * total + beta * added.to(total.dtype)
    tl.store(out + (batch * m + row) * n + column, total, inside)


# Specialised on unit strides and alignment, the same source gets vector loads and pipelining.
dense_dot_kernel = triton.jit(dot_kernel.fn)


def dot(
    a: Any,
    b: Any,
    tile: list[int],
    warps: int,
    dense: bool = False,
    epilogue: Any = (None, None, 0, 0),
) -> Any:
    (m, k), n, batches = a.shape[-2:], b.shape[-1], math.prod(a.shape[:-2])
    out = torch.empty((*a.shape[:-1], n), dtype=a.dtype, device=a.device)
    strides = [*(0, *a.stride())[-3:], *(0, *b.stride())[-3:]]
    grid = (batches * triton.cdiv(m, tile[0]) * triton.cdiv(n, tile[1]),)
    kernel = dense_dot_kernel if dense else dot_kernel
    mode = precision if a.dtype == torch.float32 else "ieee"
    kernel[grid](a, b, out, m, n, k, *strides, *epilogue, mode, *tile, num_warps=warps)
    return out


def addmm(c: Any, a: Any, b: Any, alpha: float, beta: float) -> Any:
    weights = a.new_tensor([alpha, beta], dtype=torch.promote_types(a.dtype, torch.float32))
    return dot(a, b, [64, 64, 32], 4, epilogue=(weights, c, *(0, *c.stride())[-2:]))


@triton.jit(do_not_specialize=["a", "b", "scale_a", "scale_b", *MATMUL_SIZES, *SCALE_STRIDES])
def fp8_kernel(
    a, b, out, m, n, k, a_row, a_column, b_row, b_column,
    scale_a, scale_b, sa_row, sa_run, sb_run, sb_column, columns_a_scale,
    PER_RUN: tl.constexpr, IMPRECISE: tl.constexpr, SIDE: tl.constexpr,
):  # fmt: skip
    """Scales the sum of each run of 128 products, or the accumulator once at the end."""
    _, row, column = own_tile(m, n, SIDE, SIDE)
    rows, columns = a + row * a_row, b + column * b_column
    of_rows, of_columns = scale_a + row * sa_row, scale_b + column // columns_a_scale * sb_column
    total = tl.zeros([SIDE, SIDE], tl.float32)
    for run in range(tl.cdiv(k, 128)):
        left, right = load_step(
            rows, columns, row < m, column < n, a_column, b_row, run * 128, k, 128
        )
        if PER_RUN:
            scale = tl.load(of_rows + run * sa_run, row < m) * tl.load(
                of_columns + run * sb_run, column < n
            )
            total += tl.dot(left, right) * scale
        else:
            total = tl.dot(left, right, total, max_num_imprecise_acc=IMPRECISE)
    if not PER_RUN:
        total *= tl.load(of_rows, row < m) * tl.load(of_columns, column < n)
    tl.store(out + row * n + column, total, (row < m) & (column < n))


def fp8_dot(
    a: Any, b: Any, scale_a: Any, scale_b: Any, dtype: str, per_run: bool, imprecise: Optional[int]
) -> Any:
    (m, k), n = a.shape, b.shape[1]
    out = torch.empty((m, n), dtype=DTYPES[dtype], device=a.device)
    strides = [
        stride * (size > 1) for x in (scale_a, scale_b) for size, stride in zip(x.shape, x.stride())
    ]
    scales = [scale_a, scale_b, *strides, 1 if scale_b.shape[1] == n else 128]
    grid = (triton.cdiv(m, 64) * triton.cdiv(n, 64),)
    fp8_kernel[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), *scales, per_run, imprecise, 64)
    return out


def allow_tf32(enabled: bool) -> None:
    global precision
    precision = "tf32" if enabled else "ieee"


@triton.jit(do_not_specialize=["seed", "first", "n"])
def rand_kernel(out, seed: tl.uint64, first: tl.int64, n, BLOCK: tl.constexpr):
    position = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + position, tl.rand(seed, first + position), position < n)


def manual_seed(new_seed: int) -> None:
    global seed, drawn
    seed, drawn = new_seed, 0


def rand(n: int, dtype: str, block: int, warps: int) -> Any:
    global drawn
    out = torch.empty(n, dtype=torch.float32)
    rand_kernel[(triton.cdiv(n, block),)](out, seed, drawn, n, block, num_warps=warps)
    drawn += n
    return out


@triton.jit(do_not_specialize=["x", "n", "n1", "n2", "n3", "s0", "s1", "s2", "s3"])
def convert_kernel(out, x, n, n1, n2, n3, s0, s1, s2, s3, BLOCK: tl.constexpr):
    position = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + offsets(position, n1, n2, n3, s0, s1, s2, s3), position < n)
    tl.store(out + position, value.to(out.dtype.element_ty), position < n)


def view_arguments(x: torch.Tensor) -> list[Any]:
    """The tensor, its size, and what `offsets` needs to find each of its elements."""
    sizes, strides = zip(*[(1, 0)] * (4 - x.ndim), *zip(x.shape, x.stride()))
    return [x, x.numel(), *sizes[1:], *strides]


def convert(x: torch.Tensor, dtype: str) -> Any:
    out = torch.empty(x.shape, dtype=DTYPES[dtype], device=x.device)
    sizes = sorted([x.element_size(), out.element_size()])
    if sizes[0] == 1 and (sizes[1] in (1, 8) or not x.is_floating_point()):
        raise NotImplementedError("Triton converts fp8 only to and from f16, bf16 and f32")
    convert_kernel[(triton.cdiv(x.numel(), 1024),)](out, *view_arguments(x), 1024)
    return out


@triton.jit(do_not_specialize=["x", "length", "k", "n", "n1", "n2", "n3", "s0", "s1", "s2", "s3"])
def sort_kernel(
    values, indices, length, k, x, n, n1, n2, n3, s0, s1, s2, s3,
    LAST: tl.constexpr, BLOCK: tl.constexpr, TOP: tl.constexpr,
):  # fmt: skip
    """`tl.sort`, or `tl.topk` if `TOP` is not 0. Those give no indices, so the indices come from
    the same function on integers that hold an element's rank above its index."""
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    cells = x + offsets(row * length + column, n1, n2, n3, s0, s1, s2, s3)
    block = tl.load(cells, column < length, other=LAST)
    if block.dtype.is_floating():
        wide = block.to(tl.float32)
        size = tl.abs(wide).to(tl.int32, bitcast=True)
        rank = tl.where(wide != wide, 0x7FFFFFFF, tl.where(wide < 0, -size, size))
    else:
        rank = block
    if TOP:
        place = tl.arange(0, TOP)
        found = tl.topk(block, TOP)
        found_at = BLOCK - (tl.topk((rank.to(tl.int64) << 32) + BLOCK - column, TOP) & 0xFFFFFFFF)
    else:
        place = column
        found = tl.sort(block)
        found_at = tl.sort((rank.to(tl.int64) << 32) + column) & 0xFFFFFFFF
    tl.store(values + row * k + place, found, place < k)
    tl.store(indices + row * k + place, found_at, place < k)


def sort(x: torch.Tensor, k: Optional[int] = None) -> Any:
    length = x.shape[-1]
    block = max(triton.next_power_of_2(length), 2)
    if k is None and length < block and x.isnan().any():
        raise NotImplementedError("the padding of a row would come before its NaNs")
    # Two sizes of top-k for each block, since each is a compilation.
    top = 0 if k is None else block if 4 * k > block else max(block // 4, 2)
    shape = (*x.shape[:-1], k or length)
    values, indices = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
    arguments = [values, indices, length, shape[-1], *view_arguments(x)]
    sort_kernel[(x.numel() // length,)](*arguments, worst(x, k is not None), block, top)
    return values, indices


@triton.jit
def unary(NAME: tl.constexpr, x):
    """The function as users write it: the language's own if there is one, else libdevice's."""
    if NAME == "silu":
        result = x * tl.sigmoid(x)
    elif NAME == "gelu":
        result = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))
    elif hasattr(tl, NAME):
        result = getattr(tl, NAME)(x)
    else:
        result = getattr(libdevice, NAME)(x)
    return result


@triton.jit(do_not_specialize=["x", "y", "n", "n1", "n2", "n3", *POINTWISE_STRIDES])
def pointwise_kernel(
    out, x, n, n1, n2, n3, s0, s1, s2, s3, y, t0, t1, t2, t3,
    NAME: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    position = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + offsets(position, n1, n2, n3, s0, s1, s2, s3), position < n)
    b = tl.load(y + offsets(position, n1, n2, n3, t0, t1, t2, t3), position < n)
    if NAME == "add":
        result = a + b
    elif NAME == "mul":
        result = a * b
    elif NAME == "div":
        result = a / b
    else:
        # The functions take nothing narrower than f32.
        result = unary(NAME, a if a.dtype == tl.float64 else a.to(tl.float32))
    tl.store(out + position, result, position < n)


def pointwise(name: str, x: torch.Tensor, y: Optional[torch.Tensor] = None) -> Any:
    if not ON_GPU and hasattr(libdevice, name) and not hasattr(tl, name):
        raise NotImplementedError("Triton's interpreter has no libdevice")
    out, y = torch.empty(x.shape, dtype=x.dtype, device=x.device), x if y is None else y
    arguments = [out, *view_arguments(x), y, *view_arguments(y)[-4:]]
    pointwise_kernel[(triton.cdiv(x.numel(), 256),)](*arguments, name, 256)
    return out


@triton.jit
def tile(x, strides, batch, head, row, column):
    """The addresses of some rows of one head. A mask's columns are keys."""
    start = x + batch * tl.load(strides) + head * tl.load(strides + 1)
    return start + row[:, None] * tl.load(strides + 2) + column[None, :] * tl.load(strides + 3)


@triton.jit(do_not_specialize=["q", "k", "v", "mask", *ATTENTION_SIZES])
def attention_kernel(
    q, k, v, mask, out, strides, scale, heads, group, m, n, d, causal,
    PRECISION: tl.constexpr, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """FlashAttention's forward pass. `strides` holds those of q, k, v and the mask."""
    tiles = tl.cdiv(m, M)
    slab, top = tl.program_id(0) // tiles, tl.program_id(0) % tiles * M
    batch, head = slab // heads, slab % heads
    row, column = top + tl.arange(0, M), tl.arange(0, D)
    inside = (row < m)[:, None] & (column < d)[None, :]
    queries = tl.load(tile(q, strides, batch, head, row, column), inside, other=0.0)
    largest = tl.full([M], -float("inf"), tl.float32)
    total, output = tl.zeros([M], tl.float32), tl.zeros([M, D], tl.float32)
    for first in range(0, tl.where(causal != 0, tl.minimum(n, top + M), n), N):
        key = first + tl.arange(0, N)
        held = (key < n)[:, None] & (column < d)[None, :]
        keys = tl.load(tile(k, strides + 4, batch, head // group, key, column), held, other=0.0)
        values = tl.load(tile(v, strides + 8, batch, head // group, key, column), held, other=0.0)
        sees = (row < m)[:, None] & (key < n)[None, :]
        sees &= (causal == 0) | (key[None, :] <= row[:, None])
        sees &= tl.load(tile(mask, strides + 12, batch, head, row, key), sees, other=0) != 0
        scores = tl.dot(queries, tl.trans(keys), input_precision=PRECISION) * scale
        scores = tl.where(sees, scores, -float("inf"))
        earlier, largest = largest, tl.maximum(largest, tl.max(scores, 1))
        shift = tl.where(largest == -float("inf"), 0.0, largest)
        weights, decay = tl.exp(scores - shift[:, None]), tl.exp(earlier - shift)
        total = total * decay + tl.sum(weights, 1)
        output *= decay[:, None]
        output = tl.dot(weights.to(values.dtype), values, output, input_precision=PRECISION)
    cells = out + (slab * m + row[:, None]) * d + column[None, :]
    tl.store(cells, output / total[:, None], inside)


def attention(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float) -> Any:
    (batch, heads, m, d), (_, kv_heads, n, _) = q.shape, k.shape
    out = torch.empty(q.shape, dtype=q.dtype, device=q.device)
    mask = q.new_ones((), dtype=torch.bool).expand(batch, heads, m, n) if mask is None else mask
    strides = q.new_tensor([x.stride() for x in (q, k, v, mask)], dtype=torch.int32)
    # Two widths of tile, since each is a compilation.
    rows, keys, width = (64, 64, 64) if d <= 64 else (32, 32, 256)
    attention_kernel[(batch * heads * triton.cdiv(m, rows),)](
        *[q, k, v, mask.view(torch.uint8), out, strides, scale],
        *[heads, heads // kv_heads, m, n, d, int(causal)],
        *[precision if q.dtype == torch.float32 else "ieee", rows, keys, width],
        num_stages=1,
    )
    return out


ROW_SIZES = ["x", "length", "row_stride", "stride"]


@triton.jit
def load_block(start, column, length, stride, OTHER: tl.constexpr):
    """A block of a row, in the working precision."""
    block = tl.load(start + column * stride, column < length, other=OTHER)
    return block.to(tl.float64 if block.dtype == tl.float64 else tl.float32)


@triton.jit(do_not_specialize=ROW_SIZES)
def softmax_kernel(out, x, length, row_stride, stride, LOG: tl.constexpr, BLOCK: tl.constexpr):
    """The online softmax: a running maximum, and a sum that is rescaled when that rises."""
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    start = x + row * row_stride
    shift = tl.max(load_block(start, lanes, length, stride, -math.inf), 0)
    total = tl.zeros_like(shift)
    for first in range(0, length, BLOCK):
        block = load_block(start, first + lanes, length, stride, -math.inf)
        highest = tl.maximum(shift, tl.max(block, 0))
        finite = tl.where(highest == -math.inf, 0.0, highest)
        total = total * tl.exp(shift - finite) + tl.sum(tl.exp(block - finite), 0)
        shift = highest
    for first in range(0, length, BLOCK):
        column = first + lanes
        shifted = load_block(start, column, length, stride, 0.0) - shift
        result = shifted - tl.log(total) if LOG else tl.exp(shifted) / total
        tl.store(out + row * length + column, result, column < length)


@triton.jit
def sum_of(start, length, stride, centre, SQUARES: tl.constexpr, BLOCK: tl.constexpr):
    """The sum of a row's distances from `centre`, or of their squares."""
    total = load_block(start, tl.arange(0, BLOCK), 0, stride, 0.0)
    for first in range(0, length, BLOCK):
        column = first + tl.arange(0, BLOCK)
        block = load_block(start, column, length, stride, 0.0) - centre
        total += tl.where(column < length, block * block if SQUARES else block, 0.0)
    return tl.sum(total, 0)


@triton.jit(do_not_specialize=[*ROW_SIZES, "weight", "bias"])
def norm_kernel(out, x, length, row_stride, stride, weight, bias, eps, BLOCK: tl.constexpr):
    """layer_norm, or rms_norm if `bias` is None."""
    row = tl.program_id(0)
    start = x + row * row_stride
    mean = 0.0 if bias is None else sum_of(start, length, stride, 0.0, False, BLOCK) / length
    scale = tl.rsqrt(sum_of(start, length, stride, mean, True, BLOCK) / length + tl.load(eps))
    for first in range(0, length, BLOCK):
        column = first + tl.arange(0, BLOCK)
        result = (load_block(start, column, length, stride, 0.0) - mean) * scale
        result *= load_block(weight, column, length, 1, 0.0)
        if bias is not None:
            result += load_block(bias, column, length, 1, 0.0)
        tl.store(out + row * length + column, result, column < length)


@triton.jit
def extreme_of(start, length, stride, WORST: tl.constexpr, BLOCK: tl.constexpr):
    """A row's maximum, or its minimum if `WORST` is positive."""
    best = load_block(start, tl.arange(0, BLOCK), 0, stride, WORST)
    for first in range(0, length, BLOCK):
        block = load_block(start, first + tl.arange(0, BLOCK), length, stride, WORST)
        if WORST < 0:
            best = tl.maximum(best, block, tl.PropagateNan.ALL)
        else:
            best = tl.minimum(best, block, tl.PropagateNan.ALL)
    return tl.max(best, 0) if WORST < 0 else tl.min(best, 0)


@triton.jit(do_not_specialize=ROW_SIZES)
def statistic_kernel(out, x, length, row_stride, stride, NAME: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    start = x + row * row_stride
    if NAME == "max":
        result = extreme_of(start, length, stride, -math.inf, BLOCK)
    elif NAME == "min":
        result = extreme_of(start, length, stride, math.inf, BLOCK)
    else:
        result = sum_of(start, length, stride, 0.0, False, BLOCK)
        if NAME != "sum":
            result /= length
        if NAME == "var":
            result = sum_of(start, length, stride, result, True, BLOCK) / length
    tl.store(out + row, result)


def statistic(name: str, x: torch.Tensor, axis: Optional[int]) -> Any:
    moved = x.reshape(-1) if axis is None else x.movedim(axis, -1)
    out, rows = moved.new_empty(moved.shape[:-1]), moved.reshape(-1, moved.shape[-1])
    statistic_kernel[(len(rows),)](out, rows, rows.shape[1], *rows.stride(), name, 1024)
    return out


@triton.jit(do_not_specialize=ROW_SIZES)
def cumsum_kernel(out, x, length, row_stride, stride, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    start = x + row * row_stride
    carry = load_block(start, lanes, 0, stride, 0.0)
    for first in range(0, length, BLOCK):
        column = first + lanes
        block = load_block(start, column, length, stride, 0.0)
        tl.store(out + row * length + column, carry + tl.cumsum(block, 0), column < length)
        carry += tl.sum(block, 0)


@triton.jit(do_not_specialize=["n", "dst_stride", "index_stride", "value_stride"])
def max_kernel(dst, index, values, n, dst_stride, index_stride, value_stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    cell = tl.load(index + at * index_stride, at < n)
    tl.atomic_max(dst + cell * dst_stride, tl.load(values + at * value_stride, at < n), at < n)


def index_max(dst: torch.Tensor, index: torch.Tensor, values: torch.Tensor) -> None:
    n, strides = len(index), [dst.stride(0), index.stride(0), values.stride(0)]
    max_kernel[(triton.cdiv(n, 256),)](dst, index, values, n, *strides, 256)


def by_rows(kernel: Any, x: torch.Tensor, axis: int, *more: Any) -> Any:
    """Runs a program for each row of `x`, which writes a row of the result."""
    moved = x.movedim(axis, -1)
    out, rows = moved.new_empty(moved.shape), moved.reshape(-1, moved.shape[-1])
    kernel[(len(rows),)](out, rows, rows.shape[1], *rows.stride(), *more, 1024)
    return out.movedim(-1, axis)


def norm(x: torch.Tensor, weight: torch.Tensor, bias: Optional[torch.Tensor], eps: float) -> Any:
    # Triton would round a plain float argument to f32.
    wide = x.new_full((), eps, dtype=torch.promote_types(x.dtype, torch.float32))
    bias = None if bias is None else bias.contiguous()
    return by_rows(norm_kernel, x, -1, weight.contiguous(), bias, wide)


def reductions(largest: bool) -> dict[str, Any]:
    return {
        "1x1024-w4": partial(reduce, largest=largest, rows=1, columns=1024, warps=4),
        "16x32-w1": partial(reduce, largest=largest, rows=16, columns=32, warps=1),
        "8x128-w8": partial(reduce, largest=largest, rows=8, columns=128, warps=8),
        "blocked": partial(reduce_blocked, largest=largest),
    }


OPERATIONS = {
    "argmax": reductions(largest=True),
    "argmin": reductions(largest=False),
    "index_add": {
        "32-w1": partial(add, block=32, warps=1),
        "1024-w4": partial(add, block=1024, warps=4),
    },
    "matmul": {
        "16x16x16-w1": partial(dot, tile=[16, 16, 16], warps=1),
        "64x64x32-w4": partial(dot, tile=[64, 64, 32], warps=4),
        "128x64x32-w8-dense": partial(dot, tile=[128, 64, 32], warps=8, dense=True),
    },
    "allow_tf32": allow_tf32,
    "manual_seed": manual_seed,
    "uniform": {
        "128-w1": partial(rand, block=128, warps=1),
        "1024-w4": partial(rand, block=1024, warps=4),
    },
    "convert": convert,
    "sort": sort,
    "topk": sort,
    "exp": partial(pointwise, "exp"),
    "exp2": partial(pointwise, "exp2"),
    "expm1": partial(pointwise, "expm1"),
    "log": partial(pointwise, "log"),
    "log2": partial(pointwise, "log2"),
    "log1p": partial(pointwise, "log1p"),
    "sin": partial(pointwise, "sin"),
    "cos": partial(pointwise, "cos"),
    "tan": partial(pointwise, "tan"),
    "tanh": partial(pointwise, "tanh"),
    "erf": partial(pointwise, "erf"),
    "sqrt": partial(pointwise, "sqrt"),
    "rsqrt": partial(pointwise, "rsqrt"),
    "sigmoid": partial(pointwise, "sigmoid"),
    "silu": partial(pointwise, "silu"),
    "gelu": partial(pointwise, "gelu"),
    "add": partial(pointwise, "add"),
    "mul": partial(pointwise, "mul"),
    "div": partial(pointwise, "div"),
    "sum": partial(statistic, "sum"),
    "mean": partial(statistic, "mean"),
    "var": partial(statistic, "var"),
    "max": partial(statistic, "max"),
    "min": partial(statistic, "min"),
    "cumsum": partial(by_rows, cumsum_kernel),
    "softmax": lambda x, axis: by_rows(softmax_kernel, x, axis, False),
    "log_softmax": lambda x, axis: by_rows(softmax_kernel, x, axis, True),
    "layer_norm": norm,
    "rms_norm": lambda x, weight, eps: norm(x, weight, None, eps),
    "index_max": index_max,
    "addmm": addmm,
    "scaled_matmul": {
        "per-run": partial(fp8_dot, per_run=True, imprecise=None),
        "promoted": partial(fp8_dot, per_run=False, imprecise=128),
        "fast-accum": partial(fp8_dot, per_run=False, imprecise=None),
    },
    "attention": attention,
}
if not has_tf32():
    del OPERATIONS["allow_tf32"]

SUPPORTS: dict[str, Any] = {
    # These kernels compute their offsets in 32 bits.
    "giant_elements": 0,
    # The layouts of a reported fault on 64 lanes, and their relatives on 32.
    "arg*/blocked": {
        "blockings": [
            {
                "per_thread": [held, 1],
                "threads": [wave_size() // wide, wide],
                "waves": [1, 8],
                "order": [0, 1],
            }
            for held, wide in [(2, 4), (1, 2), (1, 1)]
        ]
    },
    "index_add": {"old_values": True},
    "matmul/*-dense": {"layouts": ["row-major"], "size_multiple": 16},
    # `tl.rand` has one dtype.
    "rng": {"dtypes": ["f32"]},
    "convert": {"dtypes": ["floats", "integers", *fp8_formats()]},
    # One block holds a row, and an integer of 64 bits an element with its index.
    "sort": {"dtypes": ["f16", "bf16", "f32", "i32"], "max_size": 128},
    "topk": {"dtypes": ["f16", "bf16", "f32", "i32"], "max_size": 128},
    # `tl.atomic_max` takes no 16-bit floats.
    "index_max": {"dtypes": ["f32", "f64"]},
    "scaled_matmul": {
        "dtypes": ["f16", "bf16", "f32", *fp8_formats()],
        "scalings": ["tensor", "row"],
    },
    "scaled_matmul/per-run": {"scalings": ["tensor", "row", "block"]},
    "attention": {"dtypes": ["f16", "bf16", "f32"], "head_sizes": range(1, 257)},
}
if not ON_GPU:
    # The interpreter computes with NumPy, which has no bf16, and takes milliseconds a block.
    SUPPORTS.update(dtypes=["f16", "f32", "f64", "i32", "i64"], simulated=True, max_size=40)
    del SUPPORTS["convert"]
    SUPPORTS["sort"] = SUPPORTS["topk"] = {"dtypes": ["f16", "f32", "i32"]}
    SUPPORTS["attention"]["dtypes"] = ["f16", "f32"]
    if Version(triton.__version__) < "3.7.0" and Version(np.__version__) >= "2.4.0":
        raise RuntimeError(
            "this Triton's interpreter cannot loop under NumPy 2.4: install numpy<2.4"
        )
