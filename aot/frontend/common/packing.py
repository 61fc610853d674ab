"""Moves the elements of bounded tensors, and checks their extents at run time."""

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.values import Tensor, as_extent, extents_of, positions, room, true_extent, with_extents
from aot.intervals import assume, element_intervals, span
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, literal, where
from aot.ir.types import I32, I64, dense_strides


def counting(length: int) -> Value:
    return positions((length,), 0, I32)


def required(value: Value, condition: Value, problem: str) -> Value:
    """The value. Unless the condition holds, the run fails as for an index out of range."""
    surely, maybe = span(condition)
    ops.require(maybe, problem)
    if surely:
        return value
    index = ops.compute(lambda holds: (~holds).cast(I32), ops.reshape(condition, ()))
    checked = ops.gather(ops.reshape(value, (1, *value.shape)), index)
    if (bounds := element_intervals(value)) and not bounds.is_exact:
        assume(checked, bounds.low, bounds.high)
    return checked


def varying_axes(a: Tensor, b: Tensor) -> list[int]:
    """The axes that need an extent in a tensor that is to hold either of two."""
    axes = zip(a.shape, b.shape, extents_of(a), extents_of(b), strict=True)
    return [axis for axis, (n, m, first, second) in enumerate(axes) if n != m or first or second]


def in_room(x: Tensor, shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    """The same tensor in a room of `shape`, with extents on these axes. The run fails if it does not fit."""
    y, extents = room(x), list(extents_of(x))
    for axis in axes:
        size, bound = true_extent(x, axis), shape[axis]
        if bound < x.shape[axis]:
            size = required(size, ops.scalar("le", size, constant(bound, I64)), "the tensor outgrows its room")
        y, extents[axis] = ops.slice_axis(y, axis, 0, bound), as_extent(size, bound)
    amounts = [(0, bound - size) for bound, size in zip(shape, y.shape, strict=True)]
    return with_extents(ops.pad(y, amounts) if y.shape != tuple(shape) else y, extents)


def selected(mask: Value) -> tuple[Value, Value]:
    """The positions at which a list of flags is set, followed by zeros, and how many they are."""
    size = mask.size
    if not size:
        return counting(0), constant(0, I32)
    ranks = ops.cumulate(ops.cast(mask, I32), "add", 0)
    slots = ops.compute(lambda flag, rank: where(flag, rank - 1, size), mask, ranks)
    found = ops.scatter(ops.broadcast(constant(0, I32), (size + 1,)), slots, counting(size))
    return ops.slice_axis(found, 0, 0, size), ops.reshape(ops.slice_axis(ranks, 0, -1, None), ())


def _is_packed(shape: Sequence[int], extents: Sequence[Value | None]) -> bool:
    return all(max(shape[:axis], default=1) == 1 for axis, extent in enumerate(extents) if extent) or 0 in shape


def packed(x: Tensor) -> Value:
    """A list that starts with the elements of `x` in row-major order."""
    flat = ops.reshape(room(x), (room(x).size,))
    if _is_packed(x.shape, extents_of(x)):
        return flat
    limits.check(flat.size, limits.TABLE_ELEMENTS, "the room of a tensor whose extent depends on the data")

    def source(position: Expr, *sizes: Expr) -> Expr:
        total = literal(0, I32)
        for size, stride in reversed(list(zip(sizes, dense_strides(x.shape), strict=True))):
            total, position = total + call("fmod", position, size.cast(I32)) * stride, position / size.cast(I32)
        return total

    return ops.gather(flat, ops.compute(source, counting(flat.size), *(true_extent(x, k) for k in range(x.rank))))


def unpacked(flat: Value, shape: Sequence[int], extents: Sequence[Value | None]) -> Value:
    """A room of `shape` whose leading corner holds the start of a list."""
    size = int(np.prod(shape, dtype=object))
    limits.check(size, limits.TABLE_ELEMENTS, "the room of a tensor whose extent depends on the data")
    if _is_packed(shape, extents) and size <= flat.size:
        return ops.reshape(ops.slice_axis(flat, 0, 0, size), shape)
    index = constant(0, I32)
    for axis, (bound, extent) in enumerate(zip(shape, extents, strict=True)):
        operands = index, extent or constant(bound, I32), positions(shape, axis, I32)
        index = ops.compute(lambda outer, length, position: outer * length.cast(I32) + position, *operands)
    return ops.gather(flat, ops.compute(lambda k: call("min", k, flat.size - 1), index))
