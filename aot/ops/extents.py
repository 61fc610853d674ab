"""Primitives that take sizes at run time: `corner`, `pack`, `unpack` and `insert`.

An extent is an int64 scalar, and counts as the nearest size that its axis can have.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aot.ir import Node, Shape, TensorType, Value
from aot.ir.types import I64
from aot.ops.axes import Along, AxisMap, same_axis
from aot.ops.core import Primitive, require

EXTENT = TensorType(I64, ())

Extents = Mapping[int, Value]
"""By axis."""


def _split(extents: Extents) -> tuple[list[Value], tuple[int, ...]]:
    axes = tuple(sorted(extents))
    return [extents[axis] for axis in axes], axes


@dataclass(frozen=True, eq=False)
class WithExtents(Primitive):
    """Its last operands are the extents of some axes of its result."""

    axes: tuple[int, ...]

    @property
    def extents(self) -> dict[int, Value]:
        return dict(zip(self.axes, self.inputs[-len(self.axes) :], strict=True))

    def checked(self, result: TensorType) -> TensorType:
        require(self.axes and set(self.axes) <= set(range(len(result.shape))), f"{list(self.axes)} are not its axes")
        require(all(extent.type == EXTENT for extent in self.extents.values()), "an extent must be an int64 scalar")
        return result

    @property
    def is_packed(self) -> bool:
        """Whether the corner is the first elements of the result, whatever its extents."""
        return all(size == 1 for size in self.output.shape[: max(self.axes)]) and len(self.axes) == 1


def corner(x: Value, extents: Extents, fill: Value) -> Value:
    """`x` within the extents, and the scalar `fill` past them. Lowering computes no more of `x` than that corner."""
    sizes, axes = _split(extents)
    return Corner((x, fill, *sizes), axes).output if axes else x


@dataclass(frozen=True, eq=False)
class Corner(WithExtents):
    op = "corner"

    def shape_rule(self) -> TensorType:
        x, fill = self.inputs[:2]
        require(fill.type == TensorType(x.dtype, ()), "the fill must be a scalar of the operand's type")
        return self.checked(x.type)

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis in self.axes else {0: Along(axis)}

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        sizes, axes = _split({sources.index(axis): size for axis, size in zip(self.axes, inputs[2:], strict=True)})
        return Corner((*inputs[:2], *sizes), axes)


def pack(x: Value, extents: Extents) -> Value:
    """A tensor of the same shape that starts with the corner's elements, in row-major order.

    The rest is unspecified, so it is only for an output or an `unpack`.
    """
    sizes, axes = _split(extents)
    return Pack((x, *sizes), axes).output if axes else x


@dataclass(frozen=True, eq=False)
class Pack(WithExtents):
    op = "pack"

    def shape_rule(self) -> TensorType:
        return self.checked(self.inputs[0].type)


def unpack(x: Value, shape: Sequence[int], extents: Extents) -> Value:
    """Zeros with a corner that holds the first elements of `x`. It reads no others, and too few fail the run."""
    sizes, axes = _split(extents)
    return Unpack((x, *sizes), axes, tuple(shape)).output


@dataclass(frozen=True, eq=False)
class Unpack(WithExtents):
    op = "unpack"
    checks_indices = True
    shape: Shape

    def shape_rule(self) -> TensorType:
        return self.checked(TensorType(self.inputs[0].dtype, self.shape))


def insert(x: Value, update: Value, axis: int, offset: Value, count: Value) -> Value:
    """`x`, with the first `count` entries of `update` from `offset` on, as far as they fit."""
    return Insert((x, update, offset, count), axis).output


@dataclass(frozen=True, eq=False)
class Insert(Primitive):
    op = "insert"
    axis: int

    def shape_rule(self) -> TensorType:
        (x, update, offset, count), axis = self.inputs, self.axis
        others = {(each.dtype, each.rank, each.shape[:axis], each.shape[axis + 1 :]) for each in (x, update)}
        require(0 <= axis < x.rank and len(others) == 1, f"the operands differ in type, or in shape off axis {axis}")
        require(offset.type == count.type == EXTENT, "the offset and the count must be int64 scalars")
        return x.type

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis == self.axis else same_axis(self, axis)


EXTENT_MOVEMENTS = (Corner, Pack, Unpack, Insert)
