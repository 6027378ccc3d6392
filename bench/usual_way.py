"""The usual way to test a GPU operation: PyTorch calls and assert_close against the CPU.

The cases are those of ulpwise's `everyday` checks. Tolerances are as loose as they must be for
right results to pass.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from functools import partial

import torch
from hypothesis import HealthCheck, Phase, given, settings, strategies
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

LARGEST_EXTENT = 64
HEAD_SIZE = 64
Test = Callable[[int, int, str], None]


def extents() -> tuple[int, int]:
    return random.randint(1, LARGEST_EXTENT), random.randint(1, LARGEST_EXTENT)


def spread(*shape: int) -> torch.Tensor:
    return torch.empty(shape).uniform_(-1, 1)


def argmax(m: int, n: int, device: str) -> None:
    x = torch.randint(8, (m, n), dtype=torch.float32)
    assert_close(x.to(device).argmax(0).cpu(), x.argmax(0))


def atomics(m: int, n: int, device: str) -> None:
    index, values = torch.randint(m, (m * n,)), spread(m * n).half()
    got = torch.zeros(m, dtype=torch.float16, device=device)
    got.index_add_(0, index.to(device), values.to(device))
    exact = torch.zeros(m, dtype=torch.float64).index_add_(0, index, values.double())
    assert_close(got.cpu().double(), exact, rtol=0.01, atol=0.1)


def product(m: int, n: int, device: str) -> None:
    a, b = spread(m, n), spread(n, m)
    got = a.to(device) @ b.to(device)
    assert_close(got.cpu().double(), a.double() @ b.double(), rtol=0.01, atol=0.005 * n**0.5)


def expm(m: int, n: int, device: str) -> None:
    a = spread(m // 4 + 1, m // 4 + 1)
    got = torch.linalg.matrix_exp(a.to(device))
    assert_close(got.cpu().double(), torch.linalg.matrix_exp(a.double()), rtol=1e-3, atol=1e-3)


def softmax(m: int, n: int, device: str) -> None:
    x = spread(m, n)
    assert_close(x.to(device).softmax(-1).cpu(), x.double().softmax(-1).float())


def attention(m: int, n: int, device: str) -> None:
    operands = [spread(1, 1, length, HEAD_SIZE).half() for length in (m, n, n)]
    # The default may be cuDNN, which builds a plan for each new shape.
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        got = scaled_dot_product_attention(*(x.to(device) for x in operands))
    exact = scaled_dot_product_attention(*(x.double() for x in operands))
    assert_close(got.cpu().double(), exact, rtol=2e-3, atol=2e-3)


TESTS: dict[str, Test] = {
    "argmax": argmax,
    "atomics": atomics,
    "matmul": product,
    "expm": expm,
    "softmax": softmax,
    "attention": attention,
}


def allow_tf32(operation: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = operation == "matmul"


def bare_calls(operation: str, device: str, seconds: float) -> float:
    """Calls a second, on operands that are on the device already. Nothing is made or judged."""
    allow_tf32(operation)
    calls = [bare_call(operation, *extents(), device) for _ in range(200)]
    start, made = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        results = [call() for call in calls]
        results[-1].cpu()
        made += len(calls)
    return made / (time.perf_counter() - start)


def bare_call(operation: str, m: int, n: int, device: str) -> Callable[[], torch.Tensor]:
    a = spread(m, n).to(device)
    if operation == "atomics":
        dst, index = a.new_zeros(m).half(), torch.randint(m, (m * n,), device=device)
        return partial(dst.index_add_, 0, index, a.flatten().half())
    if operation == "matmul":
        return partial(torch.matmul, a, a.T.contiguous())
    if operation == "expm":
        return partial(torch.linalg.matrix_exp, spread(m // 4 + 1, m // 4 + 1).to(device))
    return partial(a.argmax, 0)


def large_product(device: str) -> float:
    """The seconds of one TF32 check of 4096 cubed."""
    allow_tf32("matmul")
    start = time.perf_counter()
    product(4096, 4096, device)
    return time.perf_counter() - start


def plain_loop(operation: str, device: str, seconds: float) -> float:
    """Cases a second."""
    allow_tf32(operation)
    start, cases = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        TESTS[operation](*extents(), device)
        cases += 1
    return cases / (time.perf_counter() - start)


def under_hypothesis(operation: str, device: str, examples: int) -> float:
    """Cases a second."""
    allow_tf32(operation)
    extent, cases = strategies.integers(1, LARGEST_EXTENT), 0

    @settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(extent, extent, strategies.integers(0, 2**32))
    def test(m: int, n: int, seed: int) -> None:
        nonlocal cases
        cases += 1
        torch.default_generator.manual_seed(seed)
        TESTS[operation](m, n, device)

    start = time.perf_counter()
    test()
    return cases / (time.perf_counter() - start)
