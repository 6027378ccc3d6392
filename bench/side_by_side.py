"""Cases a second of ulpwise and of the usual way, on one machine in one go. Prints Markdown.

python3 bench/side_by_side.py target/release/ulpwise
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import usual_way
from weigh import weigh

# Each operation's `everyday` check, and the native variant that is nearest to PyTorch's kernel.
CHECKS = {
    "argmax": ("argmax/everyday/f32/", "looped"),
    "atomics": ("atomics/everyday/f16/", "packed"),
    "matmul": ("matmul/everyday/tf32/", "mma"),
    "expm": ("expm/everyday/f32/", "batched"),
}
# The same extents, values and layouts, made and screened on the device.
SCREENED = ("argmax", "atomics", "matmul")
# Operations whose tolerance is derived from a formula. The host judges each case.
FUSED = {
    "softmax": ("softmax/everyday/f32/", "chunked"),
    "attention": ("attention/everyday/f16/", "flash"),
}
PHASES = ("generate", "copy", "device", "judge")
CUBE = "matmul/cube/tf32/cublas"
SMALL_FAILURE = ("argmax/ties/f32/looped", "--fault", "argmax-later-tie-wave")


@dataclass
class Run:
    """One `ulpwise run` of one check."""

    check: dict[str, Any]
    start_up: float
    peak_megabytes: float

    @property
    def rate(self) -> float:
        return float(self.check["cases"] / self.check["seconds"])


def report_of(options: argparse.Namespace, check: str, *flags: str) -> tuple[Any, float]:
    """The report of a run that passes, and its peak memory."""
    with tempfile.TemporaryDirectory() as out:
        # The star makes the id a glob, which unlike a prefix matches no longer variant name.
        command = [options.ulpwise, "run", f"*{check}", "--on", options.on, "--out", out, *flags]
        weight = weigh(command, subprocess.DEVNULL)
        if weight.status != 0:
            sys.exit(f"{' '.join(command)} did not pass")
        return json.loads(Path(out, "report.json").read_text()), weight.megabytes


def run(options: argparse.Namespace, check: str, *flags: str) -> Run:
    report, megabytes = report_of(options, check, *flags)
    (record,) = report["checks"]
    return Run(record, report["seconds"] - record["seconds"], megabytes)


def spread(values: list[float], form: str = ",.0f") -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def ratio(ours: list[float], theirs: list[float]) -> str:
    return f"{statistics.median(ours) / statistics.median(theirs):.1f}"


def table(*rows: list[str]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def warmed(measure: Callable[[], float], repeats: int) -> list[float]:
    """The first call loads the library's kernels, and does not count."""
    return [measure() for _ in range(repeats + 1)][1:]


def soaks(options: argparse.Namespace, check: str, *flags: str, times: int = 1) -> list[Run]:
    # With a cold cache, compiling the kernels could use up the time of the first run.
    run(options, check, "--cases", "1", *flags)
    budget = ("--for", str(times * options.seconds))
    seeds = range(options.repeats)
    return [run(options, check, "--seed", str(seed), *budget, *flags) for seed in seeds]


def native(options: argparse.Namespace) -> None:
    rates = [["Cases a second", "Family", "Plain loop", "ulpwise", "Times", "Judged on the host"]]
    shares = [["Share of our time", "Family", *PHASES, "Start-up, s"]]
    for operation, (check, variant) in (CHECKS | FUSED).items():
        loop = partial(usual_way.plain_loop, operation, options.peer_on, options.seconds / 2)
        theirs = warmed(loop, options.repeats)
        for family in ("everyday", "screened-everyday")[: 1 + (operation in SCREENED)]:
            runs = soaks(options, check.replace("everyday", family) + variant)
            ours, row = [run.rate for run in runs], [operation, f"`{family}`"]
            cases, screened, seconds = (
                sum(run.check.get(key, 0) for run in runs)
                for key in ("cases", "screened", "seconds")
            )
            on_host = f"{cases - screened:,} of {cases:,}"
            rates.append([*row, spread(theirs), spread(ours), ratio(ours, theirs), on_host])
            spent = [sum(run.check["phases"][phase] for run in runs) / seconds for phase in PHASES]
            start_up = spread([run.start_up for run in runs], ".2f")
            shares.append([*row, *(f"{share:.0%}" for share in spent), start_up])
    table(*rates)
    table(*shares)


def torch_subject(options: argparse.Namespace) -> None:
    rates = [["Cases a second", "Hypothesis", "`--subject torch`", "Times"]]
    rates[0] += ["Bare calls", "Our time over theirs", "Start-up, s"]
    flags = ("--subject", "torch", "--python", sys.executable)
    for operation, (check, _) in CHECKS.items():
        hypothesis = partial(usual_way.under_hypothesis, operation, options.peer_on, 200)
        calls = partial(usual_way.bare_calls, operation, options.peer_on, options.seconds / 10)
        theirs, bare = warmed(hypothesis, options.repeats), warmed(calls, options.repeats)
        # Our runs have no warm-up, and PyTorch loads its kernels in their first calls.
        runs = soaks(options, check + "default", *flags, times=3)
        ours, start_up = [run.rate for run in runs], spread([run.start_up for run in runs], ".1f")
        rates.append([operation, spread(theirs), spread(ours), ratio(ours, theirs)])
        rates[-1] += [spread(bare), ratio(bare, ours), start_up]
    table(*rates)


def large(options: argparse.Namespace) -> None:
    theirs = warmed(partial(usual_way.large_product, options.peer_on), options.repeats)
    ours = [1 / run.rate for run in soaks(options, CUBE, "--profile", "full", times=2)]
    row = ["4096³ TF32", spread(theirs, ".3f"), spread(ours, ".3f"), ratio(theirs, ours)]
    table(["Seconds a case", "The usual way", "ulpwise", "Times"], row)


def latency(options: argparse.Namespace) -> None:
    report, _ = report_of(options, "/every-*", "--profile", "full", "--jobs", "1")
    sweeps = [check["seconds"] for check in report["checks"]]
    with tempfile.TemporaryDirectory() as folder:
        fail = [options.ulpwise, "run", *SMALL_FAILURE, "--on", options.on, "--out", folder]
        subprocess.run(fail, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        (record,) = json.loads(Path(folder, "report.json").read_text())["checks"]
        case = str(Path(folder, record["case_file"]))

        def replay() -> float:
            start, command = time.perf_counter(), [options.ulpwise, "replay", case]
            subprocess.run([*command, "--on", options.on], stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - start

        replays = warmed(replay, options.repeats)
    table(
        ["", "Seconds"],
        [f"Each of the {len(sweeps)} sweeps of 2^32 operands", spread(sweeps, ".3f")],
        ["`replay` of a small case, start-up included", spread(replays, ".2f")],
    )


def scaling(options: argparse.Namespace) -> None:
    rows = [["matmul cases", "Seconds", "Peak memory, MB"]]
    for times in (1, 10):
        runs = soaks(options, "".join(CHECKS["matmul"]), times=times)
        cases, seconds = ([run.check[key] for run in runs] for key in ("cases", "seconds"))
        megabytes = [run.peak_megabytes for run in runs]
        rows.append([spread(cases), spread(seconds, ".2f"), spread(megabytes)])
    table(*rows)


PARTS = {
    "native": native,
    "torch": torch_subject,
    "large": large,
    "latency": latency,
    "scaling": scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ulpwise", help="a release build")
    parser.add_argument("--on", default="cuda", help="the device, as ulpwise names it")
    parser.add_argument("--peer-on", default="cuda", help="the device, as PyTorch names it")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="of one measurement")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores; median (lowest to highest) of {options.repeats}\n")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
