"""Operators that rearrange a bounded tensor, or make one from sizes that are known only at run time."""

import math
from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common.packing import counting, packed, required, unpacked
from aot.frontend.common.sizes import distance, entries, largest, product, varying
from aot.frontend.common.values import (
    Tensor,
    as_extent,
    bounded,
    describe,
    extents_of,
    filled,
    room,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import agreeing, fixed, on_room, replaced, rule
from aot.frontend.onnx.extents.uniform import broadcast_together
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import Value, constant
from aot.ir.expr import call, where
from aot.ir.types import F32, I32, I64, is_float


def _sizes_of(x: Tensor) -> list[Value]:
    return [true_extent(x, axis) for axis in range(x.rank)]


@rule("Size")
def _size(node: OnnxNode, x: Tensor) -> Value:
    return product(_sizes_of(x))


@rule("Unsqueeze")
def _unsqueeze(node: OnnxNode, x: Tensor, axes: Value | None = None) -> Tensor:
    (y,) = on_room(node, x, *fixed(node, axes))
    added, extents = node.axes(node.listed("axes", axes) or [], y.rank), iter(extents_of(x))
    return with_extents(y, [None if axis in added else next(extents) for axis in range(y.rank)])


@rule("Squeeze")
def _squeeze(node: OnnxNode, x: Tensor, axes: Value | None = None) -> Tensor:
    chosen, y = node.axes(node.listed("axes", *fixed(node, axes)) or [], x.rank), room(x)
    if not chosen:
        raise node.error("without axes, the rank of its result would depend on the data; name the axes to remove")
    for axis in chosen:
        if extent := extents_of(x)[axis]:
            single = ops.compute(lambda size: call("eq", size, 1), extent)
            y = required(ops.slice_axis(y, axis, 0, 1), single, f"axis {axis} is never of size 1")
    return with_extents(without_axes(y, chosen), [e for axis, e in enumerate(extents_of(x)) if axis not in chosen])


def _rearranged(node: OnnxNode, x: Tensor, sizes: Sequence[Value]) -> Tensor:
    total, extents = room(x).size, list(map(varying, sizes))
    shape = [min(span(size)[1], total) if total and varying(size) else span(size)[1] for size in sizes]
    old, new = ([axis for axis, extent in enumerate(each) if extent] for each in (extents_of(x), extents))
    if total and len(old) == len(new) == 1 and (rows := math.prod(x.shape[: old[0]])) == math.prod(shape[: new[0]]):
        # Each row starts with its elements before and after, so nothing moves.
        length, each = total // rows, math.prod(shape[new[0] + 1 :])
        shape[new[0]] = min(shape[new[0]], length // max(each, 1))
        y = ops.reshape(ops.slice_axis(ops.reshape(room(x), (rows, length)), 1, 0, shape[new[0]] * each), shape)
    else:
        y = unpacked(packed(x), shape, extents)
    return with_extents(y, [extent and as_extent(extent, bound) for extent, bound in zip(extents, shape, strict=True)])


@rule("Flatten")
def _flatten(node: OnnxNode, x: Tensor) -> Tensor:
    axis = x.rank if node["axis"] == x.rank else node.axis(node["axis"], x.rank)
    return _rearranged(node, x, [_tidy_product(sizes) for sizes in (_sizes_of(x)[:axis], _sizes_of(x)[axis:])])


def _tidy_product(sizes: Sequence[Value]) -> Value:
    """An extent stays the same value, so that tensors which share it are seen to agree."""
    return product([size for size in sizes if span(size) != (1, 1)])


@rule("Reshape")
def _reshape(node: OnnxNode, x: Tensor, shape: Value) -> Tensor:
    own, sizes = _sizes_of(x), entries(*fixed(node, shape))
    for axis, size in enumerate(sizes):
        least, most = span(size)
        if least < 0 and (least, most) != (-1, -1):
            raise node.not_constant(size, "the shape")
        if least == 0 and axis < x.rank and not node.get("allowzero") and size is not own[axis]:
            copied = ops.compute(lambda given, kept: where(call("eq", given, 0), kept, given), size, own[axis])
            sizes[axis] = copied if most else own[axis]
    open_axes = [axis for axis, size in enumerate(sizes) if span(size)[0] < 0]
    ops.require(len(open_axes) < 2, "the shape has more than one -1")
    given = [size for axis, size in enumerate(sizes) if axis not in open_axes]
    for size in list(given):
        if size in own:
            own.remove(size)
            given.remove(size)
    total, part = product(own), product(given)
    fits = ops.scalar("eq", total, part)
    if open_axes:
        fixed_total = math.prod(span(size)[1] for size in own if not varying(size))
        if not varying(part) and span(part)[1] and fixed_total % span(part)[1] == 0:
            rest = [*filter(varying, own), constant(fixed_total // span(part)[1], I64)]
            sizes[open_axes[0]], fits = _tidy_product(rest), constant(True)
        else:
            sizes[open_axes[0]] = ops.compute(lambda a, b: a / call("max", b, 1), total, part)
            fits = ops.scalar("eq", ops.scalar("mul", sizes[open_axes[0]], part), total)
    y = _rearranged(node, x, sizes)
    return with_extents(required(room(y), fits, "the shape never fits the input"), extents_of(y))


def _uniform(node: OnnxNode, element: Value, sizes: Sequence[Value]) -> Tensor:
    shape = [largest(node, size, "the shape") for size in sizes]
    extents = [varying(size) and as_extent(size, bound) for size, bound in zip(sizes, shape, strict=True)]
    return with_extents(ops.broadcast(element, shape), extents)


@rule("ConstantOfShape", sized_by_values=True)
def _constant_of_shape(node: OnnxNode, shape: Tensor) -> Tensor:
    return _uniform(node, constant(node.get("value", np.zeros(1, F32)).reshape(())), entries(*fixed(node, shape)))


@rule("Expand", sized_by_values=True)
def _expand(node: OnnxNode, x: Tensor, shape: Tensor) -> Tensor:
    (x, target), extents = broadcast_together([x, _uniform(node, constant(False), entries(*fixed(node, shape)))])
    return with_extents(ops.broadcast(room(x), ops.broadcast_shape(x.shape, target.shape)), extents)


@rule("Tile")
def _tile(node: OnnxNode, x: Tensor, repeats: Value) -> Tensor:
    counts = node.integers(fixed(node, repeats)[0], "repeats")
    ops.require(len(counts) == x.rank and min(counts) >= 0, f"cannot repeat {describe(x)} by {counts}")
    y, extents = room(x), list(extents_of(x))
    for axis, (extent, count) in enumerate(zip(extents_of(x), counts, strict=True)):
        if extent and count != 1:
            sources = ops.scalar("fmod", counting(x.shape[axis] * count), ops.cast(extent, I32))
            y, extents[axis] = ops.gather(y, sources, axis), product([extent, constant(count, I64)])
    rest = constant([1 if extent else count for extent, count in zip(extents, counts, strict=True)], I64)
    return with_extents(on_room(node, y, rest)[0], extents)


@rule("Range", sized_by_values=True)
def _range(node: OnnxNode, *operands: Tensor) -> Tensor:
    start, limit, delta = fixed(node, *operands)
    if is_float(start.dtype):
        return on_room(node, *operands)[0]
    (step,), (first,), (last,) = node.integers(delta, "delta"), entries(start), entries(limit)
    ops.require(step, "delta is 0")
    known = distance(start, limit)
    length = ops.scalar("sub", last, first) if known is None else constant(known, I64)
    count = ops.compute(lambda n: (call("max", n * (1 if step > 0 else -1), 0) + (abs(step) - 1)) / abs(step), length)
    steps = counting(largest(node, count, "the length of the range"))
    return bounded(ops.compute(lambda k, base: (k.cast(I64) * step + base).cast(start.dtype), steps, first), 0, count)


@rule("Concat")
def _concat(node: OnnxNode, *given: Tensor) -> Tensor:
    parts = [part for part in given if part.shape != (0,)]
    axis = node.axis(node["axis"], parts[0].rank)
    for other in range(parts[0].rank):
        parts = parts if other == axis else agreeing(parts, [other] * len(parts))
    whole, extents = ops.concat([room(part) for part in parts], axis), extents_of(parts[0])
    if not any(extents_of(part)[axis] for part in parts):
        return with_extents(whole, extents)
    sources = steps = counting(whole.shape[axis])
    end = constant(0, I64)
    for position, part in enumerate(parts, 1):
        end = ops.scalar("add", end, true_extent(part, axis))
        if (extent := extents_of(part)[axis]) and position < len(parts):  # what follows moves up, into the gap
            gap = ops.compute(lambda bound, used: (bound - used).cast(I32), constant(part.shape[axis], I64), extent)
            sources = ops.compute(lambda k, s, e, g: where(k >= e.cast(I32), s + g, s), steps, sources, end, gap)
    if sources is not steps:
        whole = ops.gather(whole, ops.compute(lambda k: call("min", k, steps.size - 1), sources), axis)
    return with_extents(whole, replaced(extents, axis, end))


@rule("Pad", sized_by_values=True)
def _pad(
    node: OnnxNode, x: Tensor, pads: Value | None = None, fill: Value | None = None, axes: Value | None = None
) -> Tensor:
    fixed(node, pads, fill, axes)
    if node["mode"] != "constant" or not any(extents_of(x)):
        return on_room(node, *fixed(node, x), pads, fill, axes)[0]
    chosen = node.axes(node.integers(axes, "axes"), x.rank) if axes else range(x.rank)
    amounts = entries(pads or constant(node["pads"], I64))
    ops.require(len(amounts) == 2 * len(chosen), f"pads must have {2 * len(chosen)} entries")
    filler = ops.reshape(fill, ()) if fill and fill.size else constant(node.get("value", 0), x.dtype)
    y, extents = filled(x, filler), list(extents_of(x))
    for axis, first, last in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        (before,) = node.integers(first, "the padding before an axis")
        if before or span(last) != (0, 0):
            size = ops.compute(lambda a, b, c: a + b + c, first, true_extent(x, axis), last)
            bound = largest(node, size, "pads")
            y = ops.slice_axis(y, axis, max(-before, 0), None)
            y = ops.pad(y, [(max(before, 0), bound) if k == axis else (0, 0) for k in range(x.rank)], filler)
            y, extents[axis] = ops.slice_axis(y, axis, 0, bound), as_extent(size, bound)
    return with_extents(y, extents)
