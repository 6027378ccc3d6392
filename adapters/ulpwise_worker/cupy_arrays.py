"""CuPy arrays."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from .arrays import DTYPES, SHORT_NAMES, Arrays, Bytes, Kept, Viewer, check_size, split
from .devices import Device
from .errors import SetupError, UsageError

FIRST_WITH_BF16 = 14


class CupyArrays(Arrays):
    def __init__(self, wanted: Device) -> None:
        runtime = cupy.cuda.runtime
        self.device = Device("rocm" if runtime.is_hip else "cuda", wanted.ordinal)
        if wanted.kind == "cpu":
            raise UsageError(f"CuPy runs on GPUs only\nhint: pass `--on {self.device.kind}`")
        if wanted.kind not in ("auto", self.device.kind):
            raise SetupError(
                f"cannot use {wanted}: this CuPy is built for {self.device.kind}\n"
                f"hint: install a build for that GPU, or pass `--on {self.device.kind}`"
            )
        try:
            self.properties = runtime.getDeviceProperties(0)
            self.synchronize()
        except Exception as error:
            raise SetupError(
                f"CuPy cannot use {self.device}: {error}\n"
                "hint: CuPy needs a GPU; check the driver and the devices (`ulpwise devices`)"
            ) from error
        self.device_name = self.properties["name"].decode()
        if runtime.is_hip:
            self.architecture = self.properties["gcnArchName"].decode().partition(":")[0]
        else:
            self.architecture = f"sm_{self.properties['major']}{self.properties['minor']}"

    def unavailable(self) -> dict[str, str]:
        if int(cupy.__version__.partition(".")[0]) < FIRST_WITH_BF16:
            return {"bf16": f"bf16 needs CuPy {FIRST_WITH_BF16} or newer"}
        return super().unavailable()

    def lacks_fp8(self) -> str | None:
        return "CuPy has no fp8 types"

    def facts(self) -> dict[str, object]:
        return {"cupy.runtime": cupy.cuda.runtime.runtimeGetVersion()}

    def place(self, data: Bytes) -> Any:
        return cupy.array(data)

    def viewer(self, memory: Any, name: str) -> Viewer:
        dtype = DTYPES[name]

        def view(start: int, _size: int, shape: list[int], strides: list[int], offset: int) -> Any:
            first = memory.data + (start + offset * dtype.itemsize)
            steps = tuple(stride * dtype.itemsize for stride in strides)
            return cupy.ndarray(tuple(shape), dtype, first, steps)

        return view

    def keep(self, result: Any, indices: bool) -> Kept:
        if not isinstance(result, cupy.ndarray):
            return super().keep(result, indices)
        check_size(result.shape)
        if result.dtype not in SHORT_NAMES or not result.flags.c_contiguous or result.size == 0:
            return super().keep(result.get(), indices)
        data = cupy.empty(result.nbytes, np.uint8)
        data.data.copy_from_device_async(result.data, result.nbytes)
        return Kept(SHORT_NAMES[result.dtype], result.shape, data)

    def fetch(self, pieces: list[Any]) -> list[Any]:
        arrays = [piece for piece in pieces if not isinstance(piece, bytes)]
        joined, start = cupy.empty(sum(array.size for array in arrays), np.uint8), 0
        for array in arrays:
            (joined.data + start).copy_from_device_async(array.data, array.size)
            start += array.size
        return split(joined.get(), pieces)

    def tile(self, block: Any, times: tuple[int, ...]) -> Any:
        return cupy.tile(block, times)

    def release(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()
