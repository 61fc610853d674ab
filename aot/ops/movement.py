"""Primitives that move elements: `concat`, `pad`, `gather`, `scatter` and `sort`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from aot.ir import Node, TensorType, Value, constant
from aot.ir.types import I64, is_integer
from aot.ir.window import Window
from aot.ops.axes import Along, AxisMap, same_axis
from aot.ops.core import Primitive, require
from aot.ops.views import reshape


def concat(parts: Sequence[Value], axis: int) -> Value:
    return Concat(tuple(parts), axis=axis).output


@dataclass(frozen=True, eq=False)
class Concat(Primitive):
    op = "concat"
    axis: int

    def shape_rule(self) -> TensorType:
        first, axis = self.inputs[0], self.axis
        require(0 <= axis < first.rank, f"there is no axis {axis}")
        others = {(part.dtype, part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in self.inputs}
        require(len(others) == 1, f"the operands differ in type, or in shape off axis {axis}")
        total = sum(part.shape[axis] for part in self.inputs)
        return TensorType(first.dtype, (*first.shape[:axis], total, *first.shape[axis + 1 :]))

    def follows(self, axis: int) -> AxisMap:
        if axis != self.axis:
            return same_axis(self, axis)
        starts = list(accumulate((part.shape[axis] for part in self.inputs), initial=0))
        return {
            k: Along(axis, Window(before=starts[k], after=starts[-1] - starts[k + 1])) for k in range(len(self.inputs))
        }

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return Concat(tuple(inputs), sources.index(self.axis))


def pad(x: Value, amounts: Sequence[tuple[int, int]], fill: Value | float = 0) -> Value:
    """Surrounds each axis with (before, after) copies of a scalar."""
    filler = reshape(fill, ()) if isinstance(fill, Value) else constant(fill, x.dtype)
    return Pad((x, filler), amounts=tuple((int(before), int(after)) for before, after in amounts)).output


@dataclass(frozen=True, eq=False)
class Pad(Primitive):
    op = "pad"
    amounts: tuple[tuple[int, int], ...]

    def shape_rule(self) -> TensorType:
        (x, fill), amounts = self.inputs, self.amounts
        require(len(amounts) == x.rank and all(min(pair) >= 0 for pair in amounts), f"cannot pad by {amounts}")
        require(fill.type == TensorType(x.dtype, ()), "the fill must be a scalar of the operand's type")
        return TensorType(x.dtype, tuple(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)))

    def follows(self, axis: int) -> AxisMap:
        before, after = self.amounts[axis]
        return {0: Along(axis, Window(before=before, after=after))}

    def resized(self, inputs: Sequence[Value], windows: Mapping[int, Window]) -> Node:
        changed = {axis: (window.before, window.after) for axis, window in windows.items()}
        return Pad(tuple(inputs), tuple(changed.get(axis, own) for axis, own in enumerate(self.amounts)))

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return Pad(tuple(inputs), tuple(self.amounts[source] for source in sources))


def gather(x: Value, indices: Value, axis: int = 0) -> Value:
    """numpy's `take`. Negative indices count from the end, and one out of range fails the run."""
    return Gather((x, indices), axis=axis).output


@dataclass(frozen=True, eq=False)
class Gather(Primitive):
    op = "gather"
    checks_indices = True
    axis: int

    def shape_rule(self) -> TensorType:
        (x, indices), axis = self.inputs, self.axis
        require(0 <= axis < x.rank, f"there is no axis {axis}")
        require(is_integer(indices.dtype), "indices must be integers")
        return TensorType(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def follows(self, axis: int) -> AxisMap:
        index_axes = self.inputs[1].rank
        if axis < self.axis:
            return {0: Along(axis)}
        if axis < self.axis + index_axes:
            return {1: Along(axis - self.axis)}
        return {0: Along(axis - index_axes + 1)}


def scatter(x: Value, indices: Value, updates: Value, combine: str | None = None) -> Value:
    """For each k in turn, row `indices[k]` of `x` becomes `updates[k]`, or `combine` (a scalar operation) of both."""
    return Scatter((x, indices, updates), combine=combine).output


@dataclass(frozen=True, eq=False)
class Scatter(Primitive):
    op = "scatter"
    checks_indices = True
    combine: str | None

    def shape_rule(self) -> TensorType:
        x, indices, updates = self.inputs
        require(x.rank and indices.rank == 1 and is_integer(indices.dtype), "indices must be a list of integers")
        require(updates.type == TensorType(x.dtype, (indices.size, *x.shape[1:])), "the updates do not fit the indices")
        return x.type

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis == 0 else same_axis(self, axis)


def sort(x: Value, count: int, *, descending: bool = False) -> tuple[Value, Value]:
    """The first `count` values along the last axis, and their positions. Stable, with NaN as the largest value."""
    values, positions = Sort((x,), count=count, descending=descending).outputs
    return values, positions


@dataclass(frozen=True, eq=False)
class Sort(Primitive):
    op = "sort"
    count: int
    descending: bool

    def shape_rule(self) -> list[TensorType]:
        (x,), count = self.inputs, self.count
        require(x.rank and 0 <= count <= x.shape[-1], f"cannot take {count} elements")
        return [TensorType(dtype, (*x.shape[:-1], count)) for dtype in (x.dtype, I64)]

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis == self.inputs[0].rank - 1 else same_axis(self, axis)
