"""What a tensor can stand for besides a plain value. None of these outlives the frontend."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from aot import ops
from aot.errors import CompileError
from aot.ir import Value


@dataclass(frozen=True)
class Handle:
    """Names a variable."""

    key: Hashable
    name: str = field(compare=False)


@dataclass(frozen=True)
class Complex:
    real: Value
    imaginary: Value


@dataclass(frozen=True)
class RowSlice:
    """The rows of a tensor before or after a place that only comes at run time.

    Converters write a step's result into a sequence by joining such rows round it, which is all that they are good for.
    """

    source: Value
    start: Value | None
    stop: Value | None
    refusal: CompileError
    """For any other use."""


TfliteItem = Value | Handle | Complex | RowSlice


def plain(item: TfliteItem) -> Value:
    if isinstance(item, RowSlice):
        raise item.refusal
    if isinstance(item, Handle):
        raise ops.IllFormedError(f"the resource {item.name!r} cannot take the place of a tensor")
    if isinstance(item, Complex):
        raise ops.IllFormedError("complex numbers can only be rearranged, or go to REAL, IMAG or COMPLEX_ABS")
    return item
