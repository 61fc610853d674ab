"""Moves the elements of bounded tensors, and checks their extents at run time."""

import math
from collections.abc import Sequence

from aot import ops
from aot.frontend.common.layouts import cut_or_padded
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import (
    AnyTensor,
    as_extent,
    backing,
    by_axis,
    extents_of,
    positions,
    true_extent,
    with_extents,
)
from aot.intervals import assume, element_intervals, span
from aot.ir import Value, constant
from aot.ir.expr import where
from aot.ir.strided import Strided
from aot.ir.types import I32, I64


def counting(length: int) -> Value:
    return positions((length,), 0, I32)


def required(value: Value, condition: Value, problem: str) -> Value:
    """The value. Unless the condition holds, the run fails as for an index out of range.

    A condition on the ranged dimensions alone is checked before the run starts.
    """
    if symbols().is_given(condition):
        symbols().require(condition, problem)
        return value
    surely, maybe = span(condition)
    ops.require(maybe, problem)
    if surely:
        return value
    index = ops.compute(lambda holds: (~holds).cast(I32), ops.reshape(condition, ()))
    checked = ops.gather(ops.reshape(value, (1, *value.shape)), index)
    if (bounds := element_intervals(value)) and not bounds.is_exact:
        assume(checked, bounds.low, bounds.high)
    return checked


def with_capacity(x: Value, axis: int, size: int) -> Value:
    """Cut or padded to a size along an axis. What was cut from a tensor of that size is that tensor again."""
    if (view := x.made_by(ops.View)) and x.shape[axis] < size:
        (whole,) = view.inputs
        if (
            whole.rank == x.rank
            and whole.shape[axis] == size
            and view.layout == Strided.dense(whole.shape).sliced(axis, 0, x.shape[axis])
        ):
            return whole
    return cut_or_padded(x, axis, size)


def varying_axes(a: AnyTensor, b: AnyTensor) -> list[int]:
    """The axes that need an extent in a tensor that is to hold either of two."""
    axes = zip(a.shape, b.shape, extents_of(a), extents_of(b), strict=True)
    return [axis for axis, (n, m, first, second) in enumerate(axes) if n != m or first or second]


def with_backing_shape(x: AnyTensor, shape: Sequence[int], axes: Sequence[int]) -> AnyTensor:
    """The same tensor, backed by one of `shape`, with extents on these axes. The run fails if it does not fit."""
    y, extents = backing(x), list(extents_of(x))
    for axis in axes:
        size, bound = true_extent(x, axis), shape[axis]
        if bound < x.shape[axis]:
            size = required(size, ops.scalar("le", size, constant(bound, I64)), "the tensor outgrows its bound")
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


def rearranged(x: AnyTensor, shape: Sequence[int], extents: Sequence[Value | None]) -> Value:
    """A backing tensor of `shape` whose corner has the elements of `x` in the same order."""
    elements = ops.pack(backing(x), by_axis(extents_of(x)))
    if any(extents):
        return ops.unpack(elements, shape, by_axis(extents))
    # The count is fixed, and an extent of it keeps the rest of the packed elements from being read.
    count = math.prod(shape)
    return ops.reshape(ops.unpack(elements, (count,), {0: constant(count, I64)}), shape)
