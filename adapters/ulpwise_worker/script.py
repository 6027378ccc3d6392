"""Writes the standalone script that shows a failure."""

from __future__ import annotations

import builtins
import keyword
import os
import re
import sys
import textwrap
from typing import Any

from .arrays import Bytes
from .inlining import entry_source, inline
from .literals import DIALECTS, Operand, operand_source
from .loading import BUILT_IN
from .plans import Form, Giant, Plan, read_plans
from .subject import Subject
from .witnesses import (
    Test,
    bits_test,
    cell_test,
    chain_test,
    counting_test,
    element_test,
    form_test,
    listing,
)

MODULES = ["base64", "collections", "contextlib", "faulthandler", "importlib.util", "math", "os"]
MODULES += ["struct", "subprocess", "sys", "zlib"]
LIBRARIES = {name: f"import {name}" for name in ("cupy", "jax", "ml_dtypes", "torch")}
LIBRARIES["np"] = "import numpy as np"
# What a script needs for itself, and so cannot call an operand.
TAKEN = {*MODULES, *LIBRARIES, *dir(builtins), *keyword.kwlist, "DEVICE", "cells", "data", "result"}
TAKEN |= {"subject"}
# How long an attempt may take before it counts as a hang. Frameworks may have to compile.
SECONDS, SECONDS_WITH_COMPILES = 10, 120

IMPORT = """\
sys.dont_write_bytecode = True
sys.path.{insertion}
spec = importlib.util.spec_from_file_location({name!r}, {path!r})
subject = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(subject)"""

IN_A_CHILD = """\
if sys.argv[1:] != ["--child"]:  # The calls may kill their process.
    status = subprocess.run([sys.executable, __file__, "--child"]).returncode
    if status != 77:
        print("expected: the calls return\\ngot:      a process that ended with status", status)
    sys.exit(0 if status == 77 else 1)
faulthandler.enable()
"""

VERDICT = """\
try:
    for _ in range({attempts}):  # Some faults do not show every time.
        right, got = attempt()
        if not right:
            break
except NotImplementedError as refusal:
    right, got = True, f"a refusal: {{refusal}}"
print({heading!r}, got)
sys.exit({passed} if right else 1)"""


class Script:
    def __init__(self, subject: Subject, request: dict[str, Any], arena: Bytes) -> None:
        self.subject, self.arena = subject, arena
        plans = read_plans(request)
        self.steps = [plans[plan] for plan, _ in request["steps"]]
        self.operands = [
            [as_variable(*each, *layout) for each, layout in zip(plans[plan].operands, layouts)]
            for plan, layouts in request["steps"]
        ]
        self.failure: dict[str, Any] = request["failure"]
        self.lead_in: int = request["lead_in"]
        self.dialect = DIALECTS[subject.array_type]
        self.witness: dict[str, Any] | None = self.failure.get("witness")
        self.is_fatal = self.failure["rule"] in ("crash", "timeout")
        draws = self.steps[self.failure["step"]].is_draw()
        self.counts = self.witness is None and draws
        # Which step killed a process is not known, and a count over draws spans them all.
        spans_all = self.is_fatal or self.counts
        self.last = len(self.steps) - 1 if spans_all else self.failure["step"]
        self.called: set[str] = set()

    def text(self) -> str:
        test, crashes = self.test(), self.failure["rule"] == "crash"
        attempt = "def attempt():\n" + textwrap.indent("\n".join(self.attempt(test)), "    ")
        rule = ": ".join(filter(None, [self.failure["rule"], self.failure["place"]]))
        verdict = IN_A_CHILD * crashes + VERDICT.format(
            heading=f"{rule}\nexpected: {test.expected}\ngot:     ",
            attempts=2 if any(step.giant for step in self.steps) else 20,
            passed=77 if crashes else 0,
        )
        main = f"{self.device_choice()}\n\n{attempt}\n\n{verdict}"
        # Variables are set before any library is imported, and a subject imports its own first.
        opening = "\n".join(filter(None, [self.environment(), self.definitions()]))
        standard = [name for name in MODULES if uses(opening + main, name)]
        imports = {f"import {name}" for name in standard}
        own = [line for line in opening.splitlines() if line not in imports]
        libraries = [line for name, line in LIBRARIES.items() if uses(main, name)]
        libraries = [line for line in libraries if line not in own]
        lines = [self.heading(), f"import {', '.join(standard)}", *own, *libraries]
        return "\n".join(lines) + "\n" * bool(self.device_choice()) + main + "\n"

    def heading(self) -> str:
        libraries = [self.subject.array_type, "triton", "scipy"]
        versions = [
            f"{name} {sys.modules[name].__version__}"
            for name in libraries
            if hasattr(sys.modules.get(name), "__version__")
        ]
        arrays = self.subject.arrays
        notes = self.failure["message"].replace("\0", " ")
        notes += f"\nSeen with {', '.join(versions)} on {arrays.device_name} ({arrays.device})."
        notes += " Exits 1 while this fault is there, and 0 once it is gone."
        return "\n".join(f"# {line}".rstrip() for line in notes.splitlines())

    def environment(self) -> str:
        variables = dict(self.subject.hidden)
        if self.subject.array_type == "jax" and self.subject.arrays.device.kind != "cpu":
            variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if "ULPWISE_ON" in self.source() and self.subject.arrays.device.kind == "cpu":
            variables["ULPWISE_ON"] = "cpu"
        return "\n".join(f"os.environ.setdefault{item!r}" for item in variables.items())

    def source(self) -> str:
        module = self.subject.module
        return str(module.__loader__.get_source(module.__name__))  # type: ignore[union-attr]

    def definitions(self) -> str:
        path, name = self.subject.path, self.subject.module.__name__
        if path is None:
            return inline(self.source(), self.called)
        folder = os.path.dirname(path)
        insertion = f"append({folder!r})" if name == BUILT_IN else f"insert(0, {folder!r})"
        return IMPORT.format(insertion=insertion, name=name, path=path)

    def device_choice(self) -> str:
        arrays = self.subject.arrays
        if self.subject.array_type == "torch":
            return f'DEVICE = "{arrays.target}"'
        if self.subject.array_type == "jax":
            device = (
                f'jax.config.update("jax_default_device", jax.devices("{arrays.device.kind}")[0])'
            )
            return f'jax.config.update("jax_enable_x64", True)\n{device}'
        return ""

    def attempt(self, test: Test) -> list[str]:
        lines = ["r = {}"] * self.counts
        if self.failure["rule"] == "timeout":
            seconds = SECONDS if self.subject.array_type == "numpy" else SECONDS_WITH_COMPILES
            lines.append(f"faulthandler.dump_traceback_later({seconds}, exit=True)")
        for number, step in enumerate(self.steps):
            if number <= self.last or step.function == "allow_tf32":
                lines += self.step(number, step)
            if number == self.last:
                lines += test.statements
        if lines[-1].startswith("right = "):
            return [*lines[:-1], f"return {lines[-1].removeprefix('right = ')}, got"]
        return [*lines, "return right, got"]

    def step(self, number: int, step: Plan) -> list[str]:
        operands, giant = self.operands[number], step.giant
        looked_at = (self.witness or {}).get("operand")
        lines = []
        for each in operands:
            lines += operand_source(each, self.arena, self.dialect, each.name == looked_at)
            if giant and each.name in giant.repeated:
                times = (-(-giant.rows // each.shape[0]), *[1] * (len(each.shape) - 1))
                tiled = f"{self.dialect.library}.tile({each.name}, {times})"
                lines.append(f"{each.name} = {tiled}[:{giant.rows}]")
        call = self.call(step, operands)
        if call is None:
            return []
        contexts = ["contextlib.suppress(Exception)"] * (number < self.lead_in)
        if step.is_draw() and self.subject.array_type == "torch":
            contexts += ["torch.device(DEVICE)"] * (self.subject.arrays.device.kind != "cpu")
        calls = [f"result = {call}" if step.results or operands else call]
        if giant:
            calls += self.sampling(step, giant)
        if self.counts and step.results:
            calls.append(f"r[{number}] = np.array({self.dialect.flat('result')})")
        elif self.is_fatal and operands:
            # A device reports its faults when something is read back.
            calls.append(
                self.dialect.flat(result_name(step, 0) if step.results else operands[0].name)
            )
        if contexts:
            calls = [f"with {', '.join(contexts)}:", *(f"    {line}" for line in calls)]
        return lines + calls

    def sampling(self, step: Plan, giant: Giant) -> list[str]:
        """Statements that cut the results down to the rows that were judged."""
        rows = [(first, end) for first, end in giant.sample]
        sample = f"{self.dialect.library}.concatenate([{{}}[a:b] for a, b in {rows}])"
        if len(step.results) > 1:
            return [f"result = [{sample.format('each')} for each in result]"]
        return [f"result = {sample.format('result')}"]

    def call(self, step: Plan, operands: list[Operand]) -> str | None:
        entry = self.subject.functions.find(step.function, step.variant)
        if entry is None:
            return None
        name = f"subject.{entry.expression()}"
        if self.subject.path is None:
            name, needed = entry_source(self.source(), entry.path)
            self.called |= needed
        arguments = [repr(value) for value in step.arguments]
        for each in operands:
            arguments[each.place] = each.name
        arguments += [f"{key}={value!r}" for key, value in step.keywords.items()]
        return f"{name}({', '.join(arguments)})"

    def test(self) -> Test:
        if self.counts:
            draws = {
                number: step.arguments[1] if step.function == "randint" else None
                for number, step in enumerate(self.steps)
                if number >= self.lead_in and step.is_draw() and step.results
            }
            return counting_test(self.failure, draws)
        step = self.steps[self.last]
        operands = {own.name: each for own, each in zip(step.operands, self.operands[self.last])}
        updated = next((each for each in operands.values() if each.updated), None)
        returns_updated = updated is not None and not self.subject.arrays.in_place
        if updated:
            judged = Form("result" if returns_updated else updated.name, updated.dtype)
        else:
            place = self.failure.get("result", 0)
            forms = step.results or [Form("result", None)]
            judged = forms[place]._replace(name=result_name(step, place))
        if self.witness is None:
            if updated and step.results:
                return chain_test(updated, self.arena, self.dialect)
            return listing(self.failure, self.dialect.flat(judged.name))
        kind = self.witness["test"]
        if kind == "returns":
            return Test(['right, got = True, "the calls return"'], "the calls return")
        if kind == "cell-kept":
            operand = operands[self.witness["operand"]]
            return cell_test(
                self.witness["cell"], operand, self.arena, self.dialect, returns_updated
            )
        if kind == "form":
            shape = updated.shape if updated and not step.results else self.witness["shape"]
            if updated and step.results:
                judged = step.results[0]
            return form_test(judged.name, shape, judged.dtype, self.dialect)
        if kind in ("bits", "pair"):
            return bits_test(self.witness, judged.name, judged.dtype, self.dialect)
        return element_test(self.witness, self.dialect.flat(judged.name))


def as_variable(*fields: Any) -> Operand:
    """The operand, under a name that is free. A formula's inputs may have any."""
    operand = Operand(*fields)
    return operand._replace(name=operand.name + "_" * (operand.name in TAKEN))


def result_name(step: Plan, place: int) -> str:
    return f"result[{place}]" if len(step.results) > 1 else "result"


def uses(code: str, module: str) -> bool:
    return re.search(rf"(?<![\w./]){module}\.\w", code) is not None
