"""Passed to `python -c`. Takes the pipes, then imports the worker from the first line it is sent.

Nothing is written to disk, so a killed run leaves nothing behind.
"""

import sys

# `-c` puts the working directory first, where a folder called `torch` would shadow the library.
sys.path[:] = [entry for entry in sys.path if entry]

import io
import json
import linecache
import os
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Optional

if sys.version_info < (3, 9):
    sys.exit("ulpwise needs Python 3.9 or newer, and this is " + sys.version.split()[0])

# The exchange moves to private descriptors, out of the reach of prints and reads, also from C.
requests = os.fdopen(os.dup(0), "rb")
replies: io.BufferedWriter = io.BufferedWriter(io.FileIO(os.dup(1), "w"), 1 << 17)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.stdout = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
sources = json.loads(requests.readline())


class Embedded:
    """Finds and loads the modules in `sources`."""

    def find_spec(self, name: str, *_: object) -> Optional[ModuleSpec]:
        if name not in sources:
            return None
        return ModuleSpec(name, self, is_package=name == "ulpwise_worker")  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def get_source(self, name: str) -> str:
        return str(sources[name])

    def exec_module(self, module: ModuleType) -> None:
        source = self.get_source(module.__name__)
        module.__file__ = path = "ulpwise/" + module.__name__.replace(".", "/") + ".py"
        # Tracebacks and Triton's compiler look the text up here.
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        exec(compile(source, path, "exec"), vars(module))


sys.meta_path.insert(0, Embedded())

from ulpwise_worker.serve import serve

serve(requests, replies)
