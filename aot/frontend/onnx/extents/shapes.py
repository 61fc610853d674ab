"""Operators that rearrange a bounded tensor, or make one from sizes that are known only at run time."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.packing import counting, required, with_capacity
from aot.frontend.common.precision import widened
from aot.frontend.common.sizes import (
    constant_difference,
    entries,
    product,
    product_without_ones,
    size_from,
    varying,
    with_bound,
)
from aot.frontend.common.symbols import simplified
from aot.frontend.common.values import (
    AnyTensor,
    as_extent,
    backing,
    bounded,
    describe,
    extents_of,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import element_count, fixed, on_backing, refusal, replaced, rule
from aot.frontend.onnx.extents.agreement import agreeing, broadcast_together
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp
from aot.ir.types import F32, I32, I64, is_float


@rule("Size")
def _size(node: OnnxNode, x: AnyTensor) -> Value:
    return element_count(x, range(x.rank))


@rule("Unsqueeze")
def _unsqueeze(node: OnnxNode, x: AnyTensor, axes: Value | None = None) -> AnyTensor:
    (y,) = on_backing(node, x, *fixed(node, axes))
    added = node.axes(node.listed("axes", axes) or [], y.rank)
    extents = iter(extents_of(x))
    return with_extents(y, [None if axis in added else next(extents) for axis in range(y.rank)])


@rule("Squeeze")
def _squeeze(node: OnnxNode, x: AnyTensor, axes: Value | None = None) -> AnyTensor:
    chosen = node.axes(node.listed("axes", *fixed(node, axes)) or [], x.rank)
    y = backing(x)
    if not chosen:
        raise node.error("without axes, the rank of its result would depend on the data; name the axes to remove")
    for axis in chosen:
        if extent := extents_of(x)[axis]:
            single = ops.compute(lambda size: call("eq", size, 1), extent)
            y = required(ops.slice_axis(y, axis, 0, 1), single, f"axis {axis} is never of size 1")
    return with_extents(without_axes(y, chosen), [e for axis, e in enumerate(extents_of(x)) if axis not in chosen])


@rule("DepthToSpace", "SpaceToDepth")
def _blocks(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    block = node["blocksize"]
    y, extents = backing(x), list(extents_of(x))
    ops.require(x.rank == 4 and block > 0, f"blocks of {block} do not fit {describe(x)}")
    if extents[1]:
        raise refusal(node, [x])
    for axis in (2, 3):
        if (extent := extents[axis]) and node.op_type == "DepthToSpace":
            extents[axis] = product([extent, constant(block, I64)])
        elif extent:
            y = ops.slice_axis(y, axis, 0, y.shape[axis] // block * block)
            divides = ops.compute(lambda n: call("eq", call("mod", n, block), 0), extent)
            y = required(y, divides, f"axis {axis} never makes blocks of {block}")
            extents[axis] = size_from(lambda n: n / block, extent)
    return with_extents(on_backing(node, y)[0], extents)


def _full(node: OnnxNode, element: Value, sizes: Sequence[Value]) -> AnyTensor:
    axes = [with_bound(node, size, "the shape", node.options.max_extent) for size in sizes]
    extents = [varying(size) and as_extent(size, bound) for size, bound in axes]
    return with_extents(ops.broadcast(element, [bound for _, bound in axes]), extents)


@rule("ConstantOfShape", sized_by_values=True)
def _constant_of_shape(node: OnnxNode, shape: AnyTensor) -> AnyTensor:
    return _full(node, constant(node.get("value", np.zeros(1, F32)).reshape(())), entries(*fixed(node, shape)))


@rule("Expand", sized_by_values=True)
def _expand(node: OnnxNode, x: AnyTensor, shape: AnyTensor) -> AnyTensor:
    (x, target), extents = broadcast_together([x, _full(node, constant(False), entries(*fixed(node, shape)))])
    return with_extents(ops.broadcast(backing(x), ops.broadcast_shape(x.shape, target.shape)), extents)


@rule("Tile", sized_by_values=True)
def _tile(node: OnnxNode, x: AnyTensor, repeats: Value) -> AnyTensor:
    limited = [_repeat_count(node, times) for times in entries(*fixed(node, repeats))]
    given = [times for times, _ in limited]
    counts = [bound for _, bound in limited]
    ops.require(len(counts) == x.rank and min(counts) >= 0, f"cannot repeat {describe(x)} by {counts}")
    y, extents = backing(x), list(extents_of(x))
    for axis, (extent, count) in enumerate(zip(extents_of(x), counts, strict=True)):
        if extent and count != 1:
            y, counts[axis] = _repeated(y, axis, extent, count), 1
        if extent or varying(given[axis]):
            extents[axis] = product_without_ones([true_extent(x, axis), given[axis]])
    return with_extents(on_backing(node, y, constant(counts, I64))[0], extents)


def _repeat_count(node: OnnxNode, times: Value) -> tuple[Value, int]:
    """An entry of Tile's `repeats`, and its bound. --max-extent bounds only one that the model does not."""
    least, most = span(times)
    if least == most:
        return times, most
    if least < 0:
        times = required(times, ops.compute(lambda n: n >= 0, times), "repeats is negative")
    times, bound = with_bound(node, times, "repeats", node.options.max_extent if most > limits.TABLE_ELEMENTS else None)
    return as_extent(times, bound), bound


def _repeated(x: Value, axis: int, extent: Value, times: int) -> Value:
    last = max(x.shape[axis] - 1, 0)
    sources = ops.compute(
        lambda k, n: clamp(call("fmod", k, n.cast(I32)), 0, last), counting(x.shape[axis] * times), extent
    )
    return ops.gather(ops.corner(x, {axis: extent}, constant(0, x.dtype)), sources, axis)


@rule("Range", sized_by_values=True)
def _range(node: OnnxNode, *operands: AnyTensor) -> AnyTensor:
    start, limit, delta = fixed(node, *operands)
    if is_float(start.dtype):
        return _real_range(node, start, limit, delta)
    (step,), (first,), (last,) = node.integers(delta, "delta"), entries(start), entries(limit)
    ops.require(step, "delta is 0")
    known = constant_difference(start, limit)
    length = ops.scalar("sub", last, first) if known is None else constant(known, I64)
    count = ops.compute(lambda n: (call("max", n * (1 if step > 0 else -1), 0) + (abs(step) - 1)) / abs(step), length)
    count, bound = with_bound(node, simplified(count), "the length of the range", node.options.max_extent)
    values = ops.compute(lambda k, base: (k.cast(I64) * step + base).cast(start.dtype), counting(bound), first)
    return bounded(values, 0, count)


def _real_range(node: OnnxNode, *operands: Value) -> AnyTensor:
    start, limit, delta = (ops.reshape(widened(each), ()) for each in operands)
    count = size_from(lambda a, b, step: call("max", call("ceil", (b - a) / step).cast(I64), 0), start, limit, delta)
    count, bound = with_bound(node, count, "the length of the range", node.options.max_extent)
    values = ops.compute(lambda k, base, step: base + k.cast(base.dtype) * step, counting(bound), start, delta)
    return bounded(ops.cast(values, operands[0].dtype), 0, count)


@rule("Concat")
def _concat(node: OnnxNode, *given: AnyTensor) -> AnyTensor:
    parts = [part for part in given if part.shape != (0,)]  # as exporters start a list
    axis = node.axis(node["axis"], parts[0].rank)
    ops.require(len({part.rank for part in parts}) == 1, f"{', '.join(map(describe, parts))} differ in rank")
    for other in range(parts[0].rank):
        if other != axis:
            parts = agreeing(parts, [other] * len(parts))
    ends = list(accumulate((true_extent(part, axis) for part in parts), lambda a, b: size_from(Expr.__add__, a, b)))
    # The parts up to the first that has an extent are at fixed places.
    placed = next((k + 1 for k, part in enumerate(parts) if extents_of(part)[axis]), None)
    whole = backing(parts[0]) if placed == 1 else ops.concat(list(map(backing, parts[:placed])), axis)
    extents = extents_of(parts[0])
    if placed is None:
        return with_extents(whole, extents)
    bound = min(sum(part.shape[axis] for part in parts), span(ends[-1])[1])
    whole = with_capacity(whole, axis, max(bound, whole.shape[axis]))
    for part, start in zip(parts[placed:], ends[placed - 1 :], strict=False):
        whole = ops.insert(whole, backing(part), axis, start, true_extent(part, axis))
    return with_extents(whole, replaced(extents, axis, ends[-1]))
