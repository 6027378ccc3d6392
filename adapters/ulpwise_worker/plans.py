"""The steps of a request. Most share all but their operands' buffers and layouts: their plan."""

from __future__ import annotations

from typing import Any, NamedTuple

# A buffer's start and size in bytes, then the shape, strides and offset of its view, in elements.
Layout = tuple[int, int, list[int], list[int], int]
# The position of a step's plan, and a layout for each operand.
Step = tuple[int, list[Layout]]


class Parameter(NamedTuple):
    name: str
    dtype: str
    # Its place among the call's arguments, and whether the call changes it in place.
    place: int
    updated: bool


class Form(NamedTuple):
    """What one result must be. Indices have no dtype, since any integer type will do."""

    name: str
    dtype: str | None


class Giant(NamedTuple):
    """A call on more rows than were sent."""

    rows: int
    # The names of the operands whose rows are repeated up to that number.
    repeated: list[str]
    # The ranges of rows that are judged.
    sample: list[tuple[int, int]]
    # The bytes of those operands and of the results, and the bytes that a call on the CPU may take.
    needed: int
    allowed: int


class Plan(NamedTuple):
    function: str
    variant: str
    operands: list[Parameter]
    # With None in the place of each operand.
    arguments: list[Any]
    keywords: dict[str, Any]
    results: list[Form]
    giant: Giant | None

    def is_draw(self) -> bool:
        """Whether it is a call on the random number generator."""
        return not self.operands and self.function != "allow_tf32"


def read_plans(request: dict[str, Any]) -> list[Plan]:
    return [
        Plan(**fields)._replace(
            operands=[Parameter(*each) for each in fields["operands"]],
            results=[Form(*each) for each in fields["results"]],
            giant=fields["giant"] and Giant(**fields["giant"]),
        )
        for fields in request["plans"]
    ]
