"""Records the kernels that Triton and Inductor generate for some calls, and their launches."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any, Callable

STAGES = ("ttir", "ttgir", "ptx", "amdgcn")
OPTIONS = ("name", "target", "num_warps", "num_ctas", "num_stages", "shared", "enable_fp_fusion")


class Recording:
    def __init__(self) -> None:
        self.texts: dict[str, list[str]] = {}
        self.launches: list[dict[str, Any]] = []

    def files(self) -> dict[str, str]:
        """By suffix. A second kernel of one kind is `.kernel2.ptx`."""
        files = {
            f".kernel{number + 1 if number else ''}.{kind}": text
            for kind, texts in self.texts.items()
            for number, text in enumerate(texts)
        }
        if self.launches:
            record = {"format": 1, "launches": self.launches}
            files[".launch.json"] = json.dumps(record, indent=2, default=str) + "\n"
        return files

    def add_text(self, kind: str, text: Any) -> None:
        if isinstance(text, str) and text not in self.texts.setdefault(kind, []):
            self.texts[kind].append(text)

    def triton_launch(self, function: Any, kernel: Any, *arguments: Any, **keywords: Any) -> None:
        for stage in STAGES:
            self.add_text(stage, kernel.asm.get(stage))
        named = {**dict(zip(function.arg_names, arguments)), **keywords}
        launch = {option: getattr(kernel.metadata, option, None) for option in OPTIONS}
        launch["grid"] = named.pop("grid", None)
        launch["arguments"] = {name: shown(value) for name, value in named.items()}
        self.launches.append(launch)

    def inductor_graph(self, graph: Any, *_: Any, **__: Any) -> None:
        self.add_text("py", graph.source_code)

    def inductor_launch(self, tuner: Any, _result: Any, *arguments: Any, **_: Any) -> None:
        config = tuner.launchers[0].config
        launch = {option: getattr(config, option, None) for option in OPTIONS}
        launch["name"] = tuner.inductor_meta.get("kernel_name")
        launch["arguments"] = {
            **dict(zip(tuner.fn.arg_names, map(shown, arguments))),
            **config.kwargs,
        }
        self.launches.append({key: value for key, value in launch.items() if value is not None})


def shown(value: Any) -> Any:
    if hasattr(value, "data_ptr"):
        return f"{value.dtype}{list(value.shape)}, {value.data_ptr() % 16} past a multiple of 16"
    return str(value) if isinstance(value, float) else value


@contextlib.contextmanager
def watching(path: str, note: Callable[..., None]) -> Iterator[None]:
    """Calls `note` with the object, the result and the arguments of each call of a method."""
    module, owner, method = path.rsplit(".", 2)
    kind: Any = getattr(sys.modules.get(module), owner, None)
    original = getattr(kind, method, None)
    if original is None:
        yield
        return

    def watched(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(self, *arguments, **keywords)
        # These are other projects' internals: where one has moved, the rest is still saved.
        with contextlib.suppress(AttributeError, IndexError):
            note(self, result, *arguments, **keywords)
        return result

    setattr(kind, method, watched)
    try:
        yield
    finally:
        setattr(kind, method, original)


def record_kernels(run: Callable[[], object]) -> dict[str, str]:
    """The files for the kernels that `run` launches. Without a compiler it is not called."""
    if "triton" not in sys.modules and "torch._inductor" not in sys.modules:
        return {}
    if "torch._inductor" in sys.modules:
        # A fresh worker has not compiled yet, and so has not imported them.
        with contextlib.suppress(ImportError):
            import torch._inductor.output_code
            import torch._inductor.runtime.triton_heuristics  # noqa: F401
    recording = Recording()
    methods: dict[str, Callable[..., None]] = {
        "triton.runtime.jit.JITFunction.run": recording.triton_launch,
        "torch._inductor.output_code.CompiledFxGraph.__call__": recording.inductor_graph,
        "torch._inductor.runtime.triton_heuristics.CachingAutotuner.run": recording.inductor_launch,
    }
    with contextlib.ExitStack() as stack:
        for path, note in methods.items():
            stack.enter_context(watching(path, note))
        run()
    return recording.files()
