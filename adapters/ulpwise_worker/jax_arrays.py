"""JAX arrays. They have no strides and never change, so the batch itself stays on the host."""

from __future__ import annotations

import importlib.util
import pkgutil
from typing import Any, ClassVar

import jax

from .arrays import Arrays, Kept, Viewer
from .devices import Device, choose


def built_for() -> str | None:
    """The kind of GPU that JAX has a plugin for. Plugins have names such as `xla_rocm10`."""
    package = importlib.util.find_spec("jax_plugins")
    folders = package.submodule_search_locations if package else None
    names = [plugin.name for plugin in pkgutil.iter_modules(folders or [])]
    kinds = [kind for kind in ("cuda", "rocm") for name in names if name.startswith(f"xla_{kind}")]
    return kinds[0] if kinds else None


class JaxArrays(Arrays):
    lacks: ClassVar[list[str]] = [
        "column-major",
        "permuted",
        "padded",
        "stepped",
        "reversed",
        "broadcast",
        "offset",
    ]
    in_place = False

    def __init__(self, wanted: Device) -> None:
        super().__init__(Device("cpu"))
        # Without it, f64 and i64 operands would be cut to 32 bits on their way in.
        jax.config.update("jax_enable_x64", True)
        kind, problem = built_for(), None
        if kind and wanted.kind != "cpu":
            try:
                self.target = jax.devices(kind)[0]
            except Exception as error:
                problem = str(error)
        self.device = choose(wanted, "JAX", kind, problem)
        if self.device.kind == "cpu":
            self.target = jax.devices("cpu")[0]
        else:
            capability = self.target.compute_capability.replace(".", "")
            self.device_name = self.target.device_kind
            self.architecture = f"sm_{capability}" if kind == "cuda" else capability
        jax.config.update("jax_default_device", self.target)

    def facts(self) -> dict[str, object]:
        switches = ["default_matmul_precision", "default_prng_impl", "enable_x64"]
        return {f"jax.{name}": getattr(jax.config, f"jax_{name}", None) for name in switches}

    def viewer(self, memory: Any, name: str) -> Viewer:
        on_host = super().viewer(memory, name)
        # A copy, since on the CPU a donated array would share the batch's memory.
        return lambda *layout: jax.device_put(on_host(*layout).copy(), self.target)

    def keep(self, result: Any, indices: bool) -> Kept:
        return super().keep(jax.block_until_ready(result), indices)

    def tile(self, block: Any, times: tuple[int, ...]) -> Any:
        return jax.numpy.tile(block, times)

    def synchronize(self) -> None:
        jax.device_put(0, self.target).block_until_ready()
