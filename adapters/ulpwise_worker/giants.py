"""Calls on billions of elements. Operands are made here, and results are only sampled."""

from __future__ import annotations

import contextlib
import re
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import numpy as np

from .arrays import Arrays, Kept, MalformedError
from .plans import Giant, Plan

# How NumPy, PyTorch, CuPy, JAX and the libraries below them say that an allocation failed.
NO_MEMORY = re.compile(
    r"^\S.*(MemoryError|out of memory|allocate memory|RESOURCE_EXHAUSTED|ALLOC_FAILED|bad_alloc).*"
    r"|^MemoryError.*",
    re.IGNORECASE | re.MULTILINE,
)


def enlarged(arrays: Arrays, plan: Plan, giant: Giant, function: Any) -> Callable[..., Any]:
    """`function`, with the rows of its operands repeated first."""
    places = [each.place for each in plan.operands if each.name in giant.repeated]

    def call(*blocks: Any, **keywords: Any) -> Any:
        arguments = [
            repeat(arrays, giant, each) if place in places else each
            for place, each in enumerate(blocks)
        ]
        return function(*arguments, **keywords)

    return call


def repeat(arrays: Arrays, giant: Giant, block: Any) -> Any:
    period = block.shape[0]
    times = (-(-giant.rows // period), *[1] * (block.ndim - 1))
    sent = np.frombuffer(on_host(arrays, [arrays.keep(block, False)]), np.uint8).reshape(period, -1)
    rows = np.concatenate([np.arange(*each) for each in giant.sample])
    # The library may itself go wrong at this size, which is no fault of the function under test.
    refusal = f"{size_of(giant)} cannot be made on {arrays.device}"
    try:
        operand = arrays.tile(block, times)[: giant.rows]
        made = keep_sample(arrays, giant, operand, False).data
    except Exception as error:
        raise NotImplementedError(f"{refusal}: {str(error)[:200]}") from None
    if made != sent[rows % period].tobytes():
        raise NotImplementedError(f"{refusal}: the library's `tile` gives wrong rows")
    return operand


def on_host(arrays: Arrays, pieces: list[Kept]) -> bytes:
    return b"".join(arrays.fetch([each.data for each in pieces]))


def keep_sample(arrays: Arrays, giant: Giant, result: Any, indices: bool) -> Kept:
    shape = list(getattr(result, "shape", []))
    if shape[:1] != [giant.rows]:
        kind = type(result).__name__
        raise MalformedError(f"{kind} of shape {shape}, in place of one of {giant.rows} rows")
    pieces = [arrays.keep(result[first:end], indices) for first, end in giant.sample]
    rows = sum(end - first for first, end in giant.sample)
    return Kept(pieces[0].dtype, (rows, *shape[1:]), on_host(arrays, pieces))


def within_memory(
    arrays: Arrays, giant: Giant, run: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """The outcome of `run`, or a refusal if the call does not fit the device."""
    is_on_host = arrays.device.kind == "cpu"
    refusal = f"{size_of(giant)} do not fit"
    if is_on_host and giant.needed > giant.allowed:
        return {"declined": f"{refusal} half of the free memory, {gigabytes(giant.allowed)}"}
    with allocating_at_most(giant.allowed) if is_on_host else contextlib.nullcontext():
        outcome = run()
    arrays.release()
    complaint = NO_MEMORY.search(outcome.get("raised") or outcome.get("malformed") or "")
    return (
        {"declined": f"{refusal} {arrays.device}: {complaint[0][:200]}"} if complaint else outcome
    )


def size_of(giant: Giant) -> str:
    return f"{giant.rows} rows ({gigabytes(giant.needed)} of operands and results)"


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.3g} GB"


@contextlib.contextmanager
def allocating_at_most(size: int) -> Iterator[None]:
    """Linux grants more memory than it has, and kills a process that uses it. A limit raises."""
    # In pages, the sixth figure is the writable memory that the limit counts.
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    before, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = used + size if before == resource.RLIM_INFINITY else min(used + size, before)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (before, hard))
