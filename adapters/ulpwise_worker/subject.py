"""An imported subject: its functions, its declarations and its device."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from .arrays import Arrays, load_ml_dtypes
from .devices import Device, hide_others
from .errors import SetupError, UsageError
from .facts import gather_facts
from .functions import Functions
from .loading import import_subject, missing_library

ARRAY_TYPES = {
    "numpy": ("arrays", "Arrays"),
    "torch": ("torch_arrays", "TorchArrays"),
    "cupy": ("cupy_arrays", "CupyArrays"),
    "jax": ("jax_arrays", "JaxArrays"),
}
MAX_SHAPES = 1024
MAX_ITEMS = 1 << 16
MAX_DEPTH = 16
NO_SHAPES = (
    f"SHAPES is ignored, since it is no dict of lists of up to {MAX_SHAPES} shapes\n"
    'hint: write SHAPES = {"matmul": [{"m": 1, "k": 7168, "n": 4096}]}'
)


class Subject:
    def __init__(self, options: dict[str, Any]) -> None:
        self.name: str = options["name"]
        self.path: str | None = options["path"]
        wanted = Device.parse(options["on"])
        self.hidden = hide_others(wanted)
        os.environ.update(self.hidden)
        # Any other subject may name bfloat16 while it is imported.
        defers_types = (self.name, self.path) == ("numpy", None) and bool(find_spec("ml_dtypes"))
        if not defers_types:
            with contextlib.suppress(SetupError):
                load_ml_dtypes()
        self.module = import_subject(self.name, self.path)
        self.array_type = getattr(self.module, "ARRAYS", "numpy")
        self.functions = Functions(self.name, self.module, options["functions"])
        self.arrays = self.open_arrays(wanted)
        self.arrays.defers_types = defers_types
        self.arrays.has_plain_calls = getattr(self.module, "PLAIN_CALLS", False) is True

    def open_arrays(self, wanted: Device) -> Arrays:
        if not isinstance(self.array_type, str) or self.array_type not in ARRAY_TYPES:
            known = ", ".join(f'"{name}"' for name in ARRAY_TYPES)
            raise UsageError(f"{self.name}: ARRAYS must be one of {known}, not {self.array_type!r}")
        module, name = ARRAY_TYPES[self.array_type]
        try:
            kind: type[Arrays] = getattr(importlib.import_module(f".{module}", __package__), name)
        except ImportError as error:
            raise missing_library(self.name, error) from error
        return kind(wanted)

    def describe(self) -> dict[str, Any]:
        arrays, shapes = self.arrays, getattr(self.module, "SHAPES", {})
        notices = self.functions.notices
        if not are_shapes(shapes):
            shapes, notices = {}, [*notices, NO_SHAPES]
        return {
            "device": str(arrays.device),
            "device_name": arrays.device_name,
            "architecture": arrays.architecture,
            "facts": gather_facts(
                self.module, {"subject.arrays": self.array_type, **arrays.facts()}
            ),
            "functions": list(self.functions.entries),
            "untested": self.functions.untested() if self.path else [],
            "formulas": self.functions.formulas,
            "unknown": self.functions.unknown,
            "notices": notices,
            "shapes": plain(shapes, f"{self.name}: SHAPES"),
            "supports": plain(getattr(self.module, "SUPPORTS", None), f"{self.name}: SUPPORTS"),
            "workers": plain(getattr(self.module, "WORKERS", None), f"{self.name}: WORKERS"),
            "makes_giants": True,
            "lacks": arrays.lacks,
            "unavailable": arrays.unavailable(),
            "lacks_fp8": arrays.lacks_fp8(),
        }


def are_shapes(declared: Any) -> bool:
    """Whether `declared` is a dict of lists of extents by name."""

    def is_size(size: Any) -> bool:
        return isinstance(size, Integral) and not isinstance(size, bool) and 0 < int(size) < 2**63

    def is_shape(shape: Any) -> bool:
        return isinstance(shape, dict) and bool(shape) and all(map(is_size, shape.values()))

    return isinstance(declared, dict) and all(
        isinstance(shapes, (list, tuple))
        and len(shapes) <= MAX_SHAPES
        and all(map(is_shape, shapes))
        for shapes in declared.values()
    )


def plain(value: Any, where: str, depth: int = 0) -> Any:
    """`value` as JSON: sets, ranges and arrays become lists, and dtypes their names."""

    def refuse(problem: str, remedy: str) -> NoReturn:
        raise UsageError(f"{where} {problem}\nhint: {remedy}")

    if depth > MAX_DEPTH:
        refuse(f"is nested over {MAX_DEPTH} deep", "no dict or list in it may hold itself")
    if isinstance(value, (np.ndarray, np.generic)) and not value.ndim:
        value = value.item()
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, Mapping):
        return {
            str(key): plain(item, f"{where}[{key!r}]", depth + 1) for key, item in value.items()
        }
    if isinstance(value, type):
        return value.__name__
    # An array has an `__index__` too, which fails.
    is_whole = hasattr(value, "__index__") and getattr(value, "ndim", 0) == 0
    if is_whole or (isinstance(value, float) and value.is_integer()):
        if not -(2**63) <= int(value) < 2**64:
            refuse("has a number beyond 64 bits", "for no limit, leave the setting out")
        return int(value)
    if not isinstance(value, Iterable):
        return str(value)
    items = list(itertools.islice(value, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        refuse(f"has over {MAX_ITEMS} items", "for no limit, leave the setting out")
    return [plain(item, where, depth + 1) for item in items]
