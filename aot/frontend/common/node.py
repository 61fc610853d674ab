"""A node of the model's file, whatever its format: how it names itself in errors, and reads its constant inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.regions import inputs_behind
from aot.frontend.common.symbols import symbols
from aot.intervals import element_intervals
from aot.ir import Array, Value
from aot.reference import FOLDED_ELEMENTS, is_foldable, known


class NotConstantError(CompileError):
    """A value that decides a shape is only known at run time."""

    def __init__(self, message: str, value: Value) -> None:
        super().__init__(message)
        self.value = value


def how_to_fix(value: Value) -> str:
    """The end of a message about a value that ought to be a constant."""
    if dimensions := symbols().dimensions_behind(value):
        return f"; give {' and '.join(map(repr, dimensions))} one size in place of a range"
    names = [name for name in inputs_behind(value) if name not in symbols().dimensions]
    if not names:
        return ""
    example = quote(f"{names[-1]}=VALUE")
    return f"; it depends on the input {' and '.join(map(repr, names))}, which can be fixed as in --const {example}"


@dataclass
class SourceNode:
    op_type: str
    label: str

    def error(self, problem: str) -> CompileError:
        return CompileError(f"{self.label}: {problem}")

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        result = [self.axis(axis, rank) for axis in axes]
        if len(set(result)) < len(result):
            raise self.error(f"the axes {list(axes)} repeat")
        return result

    def known(self, value: Value) -> Array | None:
        """The elements of a value, if they do not depend on the model's inputs."""
        if value.static:
            return known(value) if is_foldable(value) else None
        bounds = element_intervals(value)
        return bounds.low.astype(value.dtype) if bounds and bounds.is_exact else None

    def is_known_as(self, flag: Value, truth: bool) -> bool:
        data = self.known(flag)
        return data is not None and bool(data) == truth

    def constant(self, value: Value, what: str) -> Array:
        """The elements of an input that has to be known at compile time."""
        data = self.known(value)
        if data is None:
            raise self.not_constant(value, what)
        return data

    def not_constant(self, value: Value, what: str) -> CompileError:
        if value.static and not is_foldable(value):
            problem = f"computing {what} takes more than the limit of {FOLDED_ELEMENTS:,} folded elements"
            return limits.LimitError(f"{self.label}: {problem}")
        return NotConstantError(f"{self.label}: {what} must be known at compile time{how_to_fix(value)}", value)

    def integers(self, value: Value, what: str) -> list[int]:
        limits.check(value.size, limits.SEQUENCE_LENGTH, f"{self.label}: the length of {what}")
        return [int(element) for element in self.constant(value, what).flat]

    def integer(self, value: Value, what: str) -> int:
        if value.size != 1:
            raise self.error(f"{what} must be one number, and is {value.type}")
        return self.integers(value, what)[0]
