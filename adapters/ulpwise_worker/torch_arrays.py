"""PyTorch tensors."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, ClassVar

import torch

from .arrays import (
    FP8,
    LONG_NAMES,
    MAX_ELEMENTS,
    MAX_RANK,
    Arrays,
    Bytes,
    Kept,
    MalformedError,
    Viewer,
    check_size,
    split,
)
from .devices import Device, choose

DTYPES = {name: getattr(torch, long) for name, long in LONG_NAMES.items() if hasattr(torch, long)}
SHORT_NAMES = {dtype: name for name, dtype in DTYPES.items()}
# The types that `torch.cat` takes in every release.
JOINABLE = {DTYPES[name]: name for name in ("f16", "bf16", "f32", "f64", "i64")}
# Pinned memory is cached for good, so only small downloads get it.
MAX_PINNED_BYTES = 1 << 23
MATMUL_SWITCHES = [
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
]


def built_for() -> str | None:
    builds = {"rocm": "hip", "cuda": "cuda", "xpu": "xpu"}
    return next((kind for kind, name in builds.items() if getattr(torch.version, name, None)), None)


def matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:
        # The older getter raises once the newer `fp32_precision` has been set.
        return f"fp32_precision={torch.backends.cuda.matmul.fp32_precision}"


class TorchArrays(Arrays):
    lacks: ClassVar[list[str]] = ["reversed"]

    def __init__(self, wanted: Device) -> None:
        super().__init__(Device("cpu"))
        kind, problem = built_for(), None
        # ROCm builds call their GPUs `cuda` too, and the others are hidden from both.
        gpu = torch.device("xpu", wanted.ordinal) if kind == "xpu" else torch.device("cuda", 0)
        self.runtime = getattr(torch, gpu.type)
        if kind and wanted.kind != "cpu":
            try:
                self.runtime.set_device(gpu)
                self.properties = self.runtime.get_device_properties(gpu)
            except Exception as error:
                problem = str(error)
        self.device = choose(wanted, "PyTorch", kind, problem)
        self.on_gpu = self.device.kind != "cpu"
        self.target = gpu if self.on_gpu else torch.device("cpu")
        if self.on_gpu:
            self.device_name = self.properties.name
            self.architecture = self.instruction_set()

    def instruction_set(self) -> str:
        if self.device.kind == "cuda":
            return f"sm_{self.properties.major}{self.properties.minor}"
        return str(getattr(self.properties, "gcnArchName", "xpu")).partition(":")[0]

    def unavailable(self) -> dict[str, str]:
        return {}

    def lacks_fp8(self) -> str | None:
        return None if DTYPES.keys() >= set(FP8) else "fp8 needs PyTorch 2.2 or newer"

    def facts(self) -> dict[str, object]:
        facts: dict[str, object] = {
            "torch.commit": torch.version.git_version,
            "torch.float32_matmul_precision": matmul_precision(),
            "torch.deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
        }
        if not self.on_gpu:
            return facts
        for switch in MATMUL_SWITCHES:
            facts[f"torch.{switch}"] = getattr(torch.backends.cuda.matmul, switch, None)
        facts["torch.cuda"], facts["torch.hip"] = torch.version.cuda, torch.version.hip
        facts["device.uuid"] = getattr(self.properties, "uuid", None)
        return facts

    def drawing(self) -> contextlib.AbstractContextManager[Any]:
        return self.target if self.on_gpu else contextlib.nullcontext()

    def place(self, data: Bytes) -> Any:
        return torch.from_numpy(data).to(self.target, copy=True)

    def viewer(self, memory: Any, name: str) -> Viewer:
        dtype, whole = DTYPES[name], memory.untyped_storage()

        def view(start: int, size: int, shape: list[int], strides: list[int], offset: int) -> Any:
            # A storage object of its own, or torch.compile would take all operands for aliases.
            tensor = torch.empty(0, dtype=dtype, device=self.target)
            return tensor.set_(whole[start : start + size], offset, shape, strides)

        if not (self.has_plain_calls and memory.numel()):
            return view
        cells = memory.view(dtype)
        strided, width = cells.as_strided, cells.element_size()
        return lambda start, _, shape, strides, offset: strided(
            shape, strides, start // width + offset
        )

    def keep(self, result: Any, indices: bool) -> Kept:
        if self.has_plain_calls and type(result) is torch.Tensor and result.device == self.target:
            name, size = JOINABLE.get(result.dtype), result.shape
            if name and len(size) <= MAX_RANK and 0 < result.numel() <= MAX_ELEMENTS:
                return Kept(name, size, result)
        if not isinstance(result, torch.Tensor):
            return super().keep(result, indices)
        shape, dtype = tuple(result.shape), result.dtype
        check_size(shape)
        if indices and "int" in str(dtype):
            dtype = torch.int64
        if dtype not in SHORT_NAMES:
            raise MalformedError(f"Tensor of dtype {dtype} and shape {list(shape)}")
        data = torch.empty(result.numel(), dtype=dtype, device=self.target)
        data.view(shape).copy_(result.detach())
        return Kept(SHORT_NAMES[dtype], shape, data.view(torch.uint8))

    def fetch(self, pieces: list[Any]) -> list[Any]:
        flat: list[Any] = []
        for dtype, run in itertools.groupby(pieces, lambda piece: getattr(piece, "dtype", None)):
            if dtype in JOINABLE:
                # One call flattens and joins them. A lone tensor would keep its stride.
                tensors = [*run, torch.empty(0, dtype=dtype, device=self.target)]
                flat.append(torch._utils._flatten_dense_tensors(tensors).detach().view(torch.uint8))
            else:
                flat += run
        parts = [piece for piece in flat if not isinstance(piece, bytes)]
        return split(self.download(torch.cat(parts)), flat) if parts else flat

    def download(self, data: Any) -> Any:
        if self.on_gpu and data.numel() <= MAX_PINNED_BYTES:
            pinned = torch.empty(data.numel(), dtype=torch.uint8, device="cpu", pin_memory=True)
            return pinned.copy_(data).numpy()
        return data.cpu().numpy()

    def tile(self, block: Any, times: tuple[int, ...]) -> Any:
        return block.repeat(times)

    def release(self) -> None:
        if self.on_gpu:
            self.runtime.empty_cache()

    def synchronize(self) -> None:
        if self.on_gpu:
            self.runtime.synchronize()
