"""Imports a subject."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
import sys
from importlib import machinery
from types import CodeType, ModuleType

from .errors import SetupError, describe

BUILT_IN = "ulpwise_subject"


class FreshLoader(machinery.SourceFileLoader):
    """Ignores cached bytecode, which misses an edit that keeps a file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def load_fresh_under(folder: str) -> None:
    def finder(entry: str) -> machinery.FileFinder:
        inside = (entry + os.sep).startswith(folder + os.sep) and os.path.isdir(entry)
        if not inside or "-packages" in entry or entry.startswith(os.path.dirname(os.__file__)):
            raise ImportError(entry)
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (FreshLoader, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.pop(folder, None)


def keep_bytecode_under(cache: str) -> None:
    """Gives bytecode a home if the libraries have none and cannot keep it, as in many containers.

    Each worker would otherwise compile PyTorch's Python files again, which takes half a minute.
    """
    spec = importlib.util.find_spec("numpy")
    if not (spec and spec.origin and spec.cached) or os.path.exists(spec.cached):
        return
    packages = os.path.dirname(os.path.dirname(spec.origin))
    if sys.dont_write_bytecode or not os.access(os.path.dirname(spec.origin), os.W_OK):
        # Images may give every file one date, so the installed releases choose the folder.
        installed = repr([sys.version, sorted(os.listdir(packages))]).encode()
        sys.pycache_prefix = os.path.join(cache, hashlib.sha256(installed).hexdigest()[:16])
        sys.dont_write_bytecode = False


def module_name(path: str) -> str | None:
    """The file's stem, unless that is no name or is taken, as that of `torch.py` is."""
    stem = os.path.splitext(os.path.basename(path))[0]
    if not stem.isidentifier() or stem in sys.modules:
        return None
    other = importlib.util.find_spec(stem)
    return stem if other is None or other.origin == path else None


def import_file(path: str) -> ModuleType:
    folder, name = os.path.dirname(path), module_name(path)
    load_fresh_under(folder)
    # A file that is named after a library must not take its place.
    sys.path.insert(0 if name else len(sys.path), folder)
    name = name or BUILT_IN
    loader = FreshLoader(name, path)
    spec = machinery.ModuleSpec(name, loader, origin=path)
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.argv = [path]
    loader.exec_module(module)
    return module


def import_subject(name: str, path: str | None) -> ModuleType:
    """Imports the file at `path`, or without one the built-in subject that was sent along."""
    try:
        return import_file(path) if path else importlib.import_module(BUILT_IN)
    except ModuleNotFoundError as error:
        raise missing_library(name, error) from error
    except BaseException as error:
        raise SetupError(
            f"the subject {name} does not import\n{describe(error)}\n"
            f"hint: fix that, or name another interpreter than {sys.executable} with --python"
        ) from error


def missing_library(subject: str, error: ImportError) -> SetupError:
    return SetupError(
        f"the subject {subject} does not import: {error}\n"
        f"hint: install {error.name or 'it'} for {sys.executable}, "
        "or name an interpreter that has it with --python"
    )
