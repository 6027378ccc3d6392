"""Runs the steps of one batch.

A library call takes about ten microseconds, so what can be done once for a plan or a batch is not
done for each step.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from . import giants
from .arrays import Arrays, Bytes, MalformedError, Viewer
from .errors import SubjectError, describe
from .plans import Layout, Parameter, Plan, Step
from .subject import Subject

Outcome = dict[str, Any]
# Makes one step's call, given its operands' layouts.
Runner = Callable[[list[Layout]], Outcome]
NO_RESULT: Outcome = {"done": ()}


class Memory:
    """A batch's operands on the device: in one allocation, or each in a `separate` one."""

    def __init__(self, arrays: Arrays, steps: list[Step], arena: Bytes, separate: bool) -> None:
        self.arrays, self.arena, self.separate = arrays, arena, separate
        self.layouts = [layout for _, layouts in steps for layout in layouts]
        regions = [layout[:2] for layout in self.layouts] if separate else [(0, arena.size)]
        # By their start in the arena.
        self.allocations = {
            start: arrays.place(arena[start : start + size]) for start, size in regions
        }

    def viewer(self, make: Callable[[Any, str], Viewer], dtype: str) -> Viewer:
        if self.separate:
            return lambda start, *rest: make(self.allocations[start], dtype)(0, *rest)
        return make(self.allocations[0], dtype)

    def changed(self, after: list[Bytes]) -> dict[int, Bytes]:
        """The buffers that have changed, by position, given what each allocation now holds."""
        if self.separate:
            before = [self.arena[start : start + size] for start, size, *_ in self.layouts]
            return {at: now for at, now in enumerate(after) if not np.array_equal(before[at], now)}
        (now,) = after
        # Buffers start at multiples of 256 bytes, so no line of 64 belongs to two of them.
        lines = np.flatnonzero((self.arena.view("u8") != now.view("u8")).view("u8"))
        if not lines.size:
            return {}
        owners = np.searchsorted([layout[0] for layout in self.layouts], 64 * lines, "right") - 1
        touched = [(at, self.layouts[at]) for at in np.flatnonzero(np.bincount(owners)).tolist()]
        return {at: now[layout[0] : layout[0] + layout[1]] for at, layout in touched}


def run_batch(
    subject: Subject,
    plans: list[Plan],
    steps: list[Step],
    arena: Bytes,
    separate: bool,
    after_call: Callable[[], None] = lambda: None,
) -> tuple[dict[str, Any], list[Any]]:
    """The reply, and the bytes that follow it: all results, then the operands that changed."""
    arrays, outcomes = subject.arrays, []
    results: list[Any] = []
    try:
        memory = Memory(arrays, steps, arena, separate)
        runners = [runner(subject, plan, memory, results) for plan in plans]
        for plan, layouts in steps:
            outcomes.append(runners[plan](layouts))
            if separate:
                arrays.synchronize()
            after_call()
        allocations = list(memory.allocations.values())
        fetched = arrays.fetch(allocations + results)
    except SubjectError:
        raise
    except Exception as error:
        raise SubjectError(f"the device failed\n{describe(error)}") from error
    changed = memory.changed(fetched[: len(allocations)])
    chunks = [*fetched[len(allocations) :], *changed.values()]
    return {"outcomes": outcomes, "changed": list(changed)}, chunks


def runner(subject: Subject, plan: Plan, memory: Memory, results: list[Any]) -> Runner:
    """What runs the steps of `plan`. It adds the data of what each returns to `results`."""
    arrays, name, giant = subject.arrays, plan.function, plan.giant
    entry = subject.functions.find(name, plan.variant)
    if entry is None:
        if name == "allow_tf32" and not plan.arguments[0]:
            return lambda _: NO_RESULT
        return lambda _: {"declined": f"the subject has no `{name}`"}
    function, keep = entry.function, arrays.keep
    if plan.is_draw():
        function = functools.partial(draw, arrays, function)
    if giant:
        function = giants.enlarged(arrays, plan, giant, function)
        keep = functools.partial(giants.keep_sample, arrays, giant)
    views = [(each.place, memory.viewer(arrays.viewer, each.dtype)) for each in plan.operands]
    stores = bool(plan.operands) and plan.operands[0].updated and not arrays.in_place
    attributes, keywords = plan.arguments, plan.keywords
    are_indices = [form.dtype is None for form in plan.results]

    def run(layouts: list[Layout]) -> Outcome:
        arguments = attributes.copy()
        for (place, view), layout in zip(views, layouts):
            arguments[place] = view(*layout)
        try:
            result = function(*arguments, **keywords)
        except NotImplementedError as refusal:
            reason = str(refusal).strip().partition("\n")[0]
            return {"declined": reason or f"`{name}` raised NotImplementedError"}
        except SystemExit:
            raise
        except BaseException as error:
            arrays.synchronize()
            return {"raised": describe(error)}
        try:
            if stores:
                store(memory, result, plan.operands[0], layouts[0])
            if result is None or not are_indices:
                return NO_RESULT
            if len(are_indices) == 1:
                dtype, shape, data = keep(result, are_indices[0])
                results.append(data)
                return {"done": ((dtype, shape),)}
            kept = list(map(keep, as_tuple(result, plan), are_indices))
            results.extend(each.data for each in kept)
            return {"done": [each[:2] for each in kept]}
        except MalformedError as error:
            return {"malformed": str(error)}
        except Exception as error:
            arrays.synchronize()
            return {"malformed": f"{type(result).__name__}, which cannot be read: {error}"}

    if giant:
        return lambda layouts: giants.within_memory(arrays, giant, lambda: run(layouts))
    return run


def draw(arrays: Arrays, function: Callable[..., Any], *arguments: Any) -> Any:
    with arrays.drawing():
        return function(*arguments)


def as_tuple(result: Any, plan: Plan) -> tuple[Any, ...]:
    if isinstance(result, (tuple, list)) and len(result) == len(plan.results):
        return tuple(result)
    names = ", ".join(form.name for form in plan.results)
    raise MalformedError(f"{type(result).__name__}, in place of the tuple ({names})")


def store(memory: Memory, result: Any, dst: Parameter, layout: Layout) -> None:
    """Puts the `dst` that an immutable array type returned where the others change it."""
    if result is None:
        raise MalformedError(f"None, where a function on JAX arrays must return the new {dst.name}")
    dtype, shape, data = memory.arrays.keep(result, False)
    if (dtype, list(shape)) != (dst.dtype, layout[2]):
        raise MalformedError(f"a dst of {dtype}{list(shape)}, for one of {dst.dtype}{layout[2]}")
    cells = memory.viewer(functools.partial(Arrays.viewer, memory.arrays), dst.dtype)(*layout)
    bits = f"u{cells.itemsize}"
    cells.view(bits)[:] = np.frombuffer(data, bits)
