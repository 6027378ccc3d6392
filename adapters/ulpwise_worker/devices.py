"""Devices as `--on` names them, and the choice of one."""

from __future__ import annotations

import contextlib
import os
import platform
from pathlib import Path
from typing import NamedTuple

from .errors import SetupError

VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
PCI_VENDORS = {"cuda": "0x10de", "rocm": "0x1002"}
DEVICE_FILES = {"cuda": ["/dev/nvidiactl", "/proc/driver/nvidia/version"], "rocm": ["/dev/kfd"]}


class Device(NamedTuple):
    kind: str
    ordinal: int = 0

    @staticmethod
    def parse(name: str) -> Device:
        kind, _, ordinal = name.partition(":")
        return Device(kind, int(ordinal or 0))

    def __str__(self) -> str:
        return self.kind if self.kind in ("auto", "cpu") else f"{self.kind}:{self.ordinal}"


def hide_others(wanted: Device) -> dict[str, str]:
    """Variables that make `wanted` the first GPU, also for what a subject allocates on import."""
    variable = VISIBLE.get(wanted.kind)
    if variable is None or wanted.ordinal == 0:
        return {}
    listed = os.environ.get(variable, os.environ.get(VISIBLE["cuda"]))
    if listed is None:
        return {variable: str(wanted.ordinal)}
    return {variable: "".join(listed.split(",")[wanted.ordinal : wanted.ordinal + 1])}


def is_present(kind: str) -> bool:
    """Whether the machine has such a GPU, working or not, that the user has not hidden."""
    if kind not in VISIBLE or os.environ.get(VISIBLE[kind]) in ("", "-1"):
        return False
    for slot in Path("/sys/bus/pci/devices").glob("*"):
        with contextlib.suppress(OSError):
            is_gpu = (slot / "class").read_text().startswith(("0x03", "0x12"))
            if is_gpu and (slot / "vendor").read_text().strip() == PCI_VENDORS[kind]:
                return True
    return any(map(os.path.exists, DEVICE_FILES[kind]))


def choose(wanted: Device, library: str, built_for: str | None, problem: str | None) -> Device:
    """The device to run on. `problem` says why the library's kind of GPU cannot be used."""
    if wanted.kind == "cpu":
        return wanted
    if built_for and wanted.kind in ("auto", built_for) and problem is None:
        return Device(built_for, wanted.ordinal)
    if wanted.kind == "auto" and not (built_for and is_present(built_for)):
        return Device("cpu")
    if wanted.kind not in ("auto", built_for):
        raise SetupError(
            f"cannot use {wanted}: this {library} is built for {built_for or 'the CPU only'}\n"
            f"hint: install a {wanted.kind} build of {library}, or pass `--on cpu`"
        )
    raise SetupError(
        f"{library} cannot use {built_for}:{wanted.ordinal}: {problem}\n"
        "hint: check the driver and the visible devices (`ulpwise devices`), or pass `--on cpu`"
    )


def processor_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
