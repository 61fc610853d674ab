"""Slices, gathers and scatters of bounded tensors. Indices are checked against extents, not against bounds.

An operand is filled past its extents even where that is never read, as it tells lowering to compute no more of it.
"""

from aot import ops
from aot.frontend.common.packing import counting, required, with_backing_shape
from aot.frontend.common.sizes import constant_difference, entries, size_from, varying
from aot.frontend.common.values import (
    AnyTensor,
    as_extent,
    backing,
    describe,
    extents_of,
    filled,
    true_extent,
    true_shape,
    with_extents,
)
from aot.frontend.onnx.extent_rules import fixed, on_backing, refusal, replaced, rule
from aot.frontend.onnx.extents.agreement import agreeing
from aot.frontend.onnx.operators.slicing import slice_axes, sliced
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import I32, I64

_NOWHERE = 2**31 - 1
"""Out of range for every axis."""


def _checked(indices: AnyTensor, sizes: Value, unused: Value | int = 0) -> Value:
    """Indices from the start of axes of these true sizes, with `unused` past their own extents."""

    def resolved(given: Expr, size: Expr) -> Expr:
        index = where(given.cast(I64) < 0, given.cast(I64) + size, given.cast(I64))
        return where((index >= 0) & (index < size), index, _NOWHERE).cast(I32)

    return filled(with_extents(ops.compute(resolved, backing(indices), sizes), extents_of(indices)), unused)


@rule("Gather")
def _gather(node: OnnxNode, x: AnyTensor, indices: AnyTensor) -> AnyTensor:
    axis = node.axis(node["axis"], x.rank)
    extents = extents_of(x)
    safe = _checked(indices, true_extent(x, axis)) if extents[axis] else filled(indices, 0)
    (y,) = on_backing(node, filled(x, 0, [axis]), safe)
    return with_extents(y, [*extents[:axis], *extents_of(indices), *extents[axis + 1 :]])


def _within(x: AnyTensor, indices: AnyTensor, axis: int) -> tuple[AnyTensor, Value]:
    """Element indices cut to the bounds of `x`, and the size of their axis. The run fails if they overhang another."""
    problem = f"indices of {describe(indices)} do not fit {describe(x)}"
    ops.require(indices.rank == x.rank, problem)
    size = true_extent(x, axis)
    for other in range(x.rank):
        used, available = true_extent(indices, other), true_extent(x, other)
        if other != axis and used is not available:
            size = required(size, ops.scalar("le", used, available), problem)
    longer = [other for other in range(x.rank) if other != axis and indices.shape[other] > x.shape[other]]
    return with_backing_shape(indices, [(x if k in longer else indices).shape[k] for k in range(x.rank)], longer), size


@rule("GatherElements")
def _gather_elements(node: OnnxNode, x: AnyTensor, indices: AnyTensor) -> AnyTensor:
    indices, size = _within(x, indices, node.axis(node["axis"], x.rank))
    return with_extents(on_backing(node, filled(x, 0), _checked(indices, size))[0], extents_of(indices))


def _check_coordinates(node: OnnxNode, indices: AnyTensor) -> None:
    """The last axis of these indices runs along the axes of the data, so its size must be fixed."""
    ops.require(indices.rank, "the indices cannot be a scalar")
    if extents_of(indices)[-1]:
        raise refusal(node, [indices])


@rule("GatherND")
def _gather_nd(node: OnnxNode, x: AnyTensor, indices: AnyTensor) -> AnyTensor:
    batch = node.get("batch_dims", 0)
    _check_coordinates(node, indices)
    ops.require(0 <= batch < min(x.rank, indices.rank), f"batch_dims is {batch}, and must be less than both ranks")
    for axis in range(batch):
        x, indices = agreeing([x, indices], [axis, axis])
    depth = batch + indices.shape[-1]
    (y,) = on_backing(node, filled(x, 0), _checked(indices, ops.slice_axis(true_shape(x), 0, batch, depth)))
    return with_extents(y, [*extents_of(indices)[:-1], *extents_of(x)[depth:]])


def _scattered(node: OnnxNode, x: AnyTensor, axis: int, indices: Value, updates: AnyTensor) -> AnyTensor:
    """Updates past the extents go to one more entry on the axis, which is then dropped."""
    spare = ops.pad(filled(x, 0), [(0, other == axis) for other in range(x.rank)])
    (y,) = on_backing(node, spare, indices, filled(updates, 0))
    return with_extents(ops.slice_axis(y, axis, 0, -1), extents_of(x))


@rule("ScatterElements", "Scatter")
def _scatter_elements(node: OnnxNode, x: AnyTensor, indices: AnyTensor, updates: AnyTensor) -> AnyTensor:
    axis = node.axis(node["axis"], x.rank)
    indices, size = _within(x, indices, axis)
    ops.require(updates.rank == indices.rank, f"{describe(updates)} does not fit the indices {describe(indices)}")
    for other in range(indices.rank):
        indices, updates = agreeing([indices, updates], [other, other])
    return _scattered(node, x, axis, _checked(indices, size, x.shape[axis]), updates)


@rule("ScatterND")
def _scatter_nd(node: OnnxNode, x: AnyTensor, indices: AnyTensor, updates: AnyTensor) -> AnyTensor:
    _check_coordinates(node, indices)
    depth, leading = indices.shape[-1], indices.rank - 1
    fits = 0 < depth <= x.rank and updates.rank == leading + x.rank - depth
    ops.require(fits, f"{describe(indices)} and {describe(updates)} do not fit {describe(x)}")
    for axis in range(leading):
        indices, updates = agreeing([indices, updates], [axis, axis])
    for axis in range(depth, x.rank):
        x, updates = agreeing([x, updates], [axis, axis - depth + leading])
    spare = constant([x.shape[0], *[0] * (depth - 1)], I32)
    return _scattered(node, x, 0, _checked(indices, ops.slice_axis(true_shape(x), 0, 0, depth), spare), updates)


@rule("Slice", sized_by_values=True)
def _slice(node: OnnxNode, x: AnyTensor, *operands: AnyTensor | None) -> AnyTensor:
    starts, ends, axes, steps = [*fixed(node, *operands), None, None, None, None][:4]
    first, last = entries(starts or constant(node["starts"], I64)), entries(ends or constant(node["ends"], I64))
    chosen = slice_axes(node, x.rank, len(first), axes, steps)
    for (axis, step), start, stop in node.rows("starts and ends", chosen, first, last):
        if not x.shape[axis]:
            continue
        if extents_of(x)[axis] or varying(start) or varying(stop):
            x = _slice_axis(x, axis, start, stop, max(min(step, x.shape[axis]), -x.shape[axis]))
        else:
            x = with_extents(sliced(backing(x), axis, span(start)[0], span(stop)[0], step), extents_of(x))
    return x


def _slice_axis(x: AnyTensor, axis: int, start: Value, stop: Value, step: int) -> AnyTensor:
    size = true_extent(x, axis)
    last = x.shape[axis] - 1

    def clamped(index: Value, least: int) -> Value:
        return size_from(lambda k, n: clamp(where(k < 0, k + n, k), least, n - int(step < 0)), index, size)

    begin = clamped(start, 0)
    end = clamped(stop, -1 if step < 0 else 0)
    length = ops.scalar("sub", end, begin) if step > 0 else ops.scalar("sub", begin, end)
    earliest, latest = span(start)
    width = constant_difference(start, stop)
    if width is not None and width >= 0 and step > 0:  # as in x[k : k + 8], whose bound is 8
        is_inside = earliest >= 0 and latest + width <= span(size)[0]
        length = constant(width, I64) if is_inside else ops.compute(lambda n: call("min", n, width), length)
    count = size_from(lambda n: (call("max", n, 0) + (abs(step) - 1)) / abs(step), length)
    bound = min(span(count)[1], last // abs(step) + 1)
    if earliest == latest >= 0 and step > 0:
        y = ops.slice_axis(backing(x), axis, earliest, earliest + bound * step, step)
    else:
        sources = ops.compute(lambda k, base: clamp(k * step + base.cast(I32), 0, last), counting(bound), begin)
        y = ops.gather(filled(x, 0, [axis]), sources, axis)
    return with_extents(y, replaced(extents_of(x), axis, as_extent(count, y.shape[axis])))
