"""Operators that rearrange a bounded tensor, or make one from sizes that are known only at run time."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.packing import counting, rearranged, required, with_capacity
from aot.frontend.common.precision import widened
from aot.frontend.common.sizes import constant_difference, entries, product, size_from, varying, with_bound
from aot.frontend.common.symbols import simplified, symbols
from aot.frontend.common.values import (
    AnyTensor,
    Bounded,
    as_extent,
    backing,
    bounded,
    by_axis,
    describe,
    extents_of,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import agreeing, fixed, on_backing, refusal, replaced, rule
from aot.frontend.onnx.extents.uniform import broadcast_together
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import TensorType, Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import F32, I32, I64, is_float

_MISFIT = "the shape never fits the input"


def _sizes_of(x: AnyTensor) -> list[Value]:
    return [true_extent(x, axis) for axis in range(x.rank)]


@rule("Size")
def _size(node: OnnxNode, x: AnyTensor) -> Value:
    return product(_sizes_of(x))


@rule("Unsqueeze")
def _unsqueeze(node: OnnxNode, x: AnyTensor, axes: Value | None = None) -> AnyTensor:
    (y,) = on_backing(node, x, *fixed(node, axes))
    added, extents = node.axes(node.listed("axes", axes) or [], y.rank), iter(extents_of(x))
    return with_extents(y, [None if axis in added else next(extents) for axis in range(y.rank)])


@rule("Squeeze")
def _squeeze(node: OnnxNode, x: AnyTensor, axes: Value | None = None) -> AnyTensor:
    chosen, y = node.axes(node.listed("axes", *fixed(node, axes)) or [], x.rank), backing(x)
    if not chosen:
        raise node.error("without axes, the rank of its result would depend on the data; name the axes to remove")
    for axis in chosen:
        if extent := extents_of(x)[axis]:
            single = ops.compute(lambda size: call("eq", size, 1), extent)
            y = required(ops.slice_axis(y, axis, 0, 1), single, f"axis {axis} is never of size 1")
    return with_extents(without_axes(y, chosen), [e for axis, e in enumerate(extents_of(x)) if axis not in chosen])


def _runs(shape: Sequence[int], extents: Sequence[Value | None]) -> list[tuple[int, int]]:
    """Each axis that has an extent, with the product of the fixed axes that follow it."""
    axes = list(by_axis(extents))
    return [
        (axis, math.prod(shape[axis + 1 : stop])) for axis, stop in zip(axes, [*axes[1:], len(shape)], strict=False)
    ]


def _regrouped(x: AnyTensor, shape: list[int], extents: Sequence[Value | None]) -> Value | None:
    """The backing tensor in another shape, if each run of axes starts with the same elements before and after."""
    old, new = _runs(x.shape, extents_of(x)), _runs(shape, extents)
    if not backing(x).size or not old or len(old) != len(new) or 0 in shape:
        return None
    if (rows := math.prod(x.shape[: old[0][0]])) != math.prod(shape[: new[0][0]]):
        return None
    for (before, each), (after, wanted) in zip(old[:-1], new, strict=False):
        counts = (
            product([true_extent(x, before), constant(each, I64)]),
            product([by_axis(extents)[after], constant(wanted, I64)]),
        )
        if not symbols().are_equal(*counts):
            return None
    y, shape = ops.reshape(backing(x), (rows, *(x.shape[axis] * each for axis, each in old))), list(shape)
    for position, (axis, each) in enumerate(new, 1):
        shape[axis] = min(shape[axis], y.shape[position] // each)
        y = ops.slice_axis(y, position, 0, shape[axis] * each)
    return ops.reshape(y, shape)


def _rearranged(node: OnnxNode, x: AnyTensor, sizes: Sequence[Value]) -> AnyTensor:
    sizes = list(map(simplified, sizes))
    total, extents = backing(x).size, list(map(varying, sizes))
    shape = [min(span(size)[1], total) if total and varying(size) else span(size)[1] for size in sizes]
    y = _regrouped(x, shape, extents)
    if y is None:
        limits.check_size(TensorType(x.dtype, tuple(shape)), node.label)
        y = rearranged(x, shape, extents)
    return with_extents(
        y, [extent and as_extent(extent, bound) for extent, bound in zip(extents, y.shape, strict=True)]
    )


@rule("Flatten")
def _flatten(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    axis = x.rank if node["axis"] == x.rank else node.axis(node["axis"], x.rank)
    return _rearranged(node, x, [_tidy_product(sizes) for sizes in (_sizes_of(x)[:axis], _sizes_of(x)[axis:])])


def _tidy_product(sizes: Sequence[Value]) -> Value:
    """An extent stays the same value, so that tensors which share it are seen to agree."""
    return product([size for size in sizes if span(size) != (1, 1)])


@rule("Reshape", sized_by_values=True)
def _reshape(node: OnnxNode, x: AnyTensor, shape: Value) -> AnyTensor:
    own, sizes = _sizes_of(x), entries(*fixed(node, shape))
    for axis, size in enumerate(sizes):
        if varying(size) and span(size)[0] < 0 and symbols().is_given(size):
            symbols().require(ops.compute(lambda n: n >= 0, size), _MISFIT)
            size = sizes[axis] = simplified(size)
        least, most = span(size)
        if (least < 0 and (least, most) != (-1, -1)) or not (isinstance(x, Bounded) or symbols().is_given(size)):
            raise node.not_constant(size, "the shape")
        if least == 0 and axis < x.rank and not node.get("allowzero") and size is not own[axis]:
            copied = size_from(lambda given, kept: where(call("eq", given, 0), kept, given), size, own[axis])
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
    if symbols().is_given(fits):  # what the sizes must satisfy may simplify them
        symbols().require(fits, _MISFIT)
    y = _rearranged(node, x, sizes)
    return with_extents(required(backing(y), fits, _MISFIT), extents_of(y))


@rule("DepthToSpace", "SpaceToDepth")
def _blocks(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    block, y, extents = node["blocksize"], backing(x), list(extents_of(x))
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


def _uniform(node: OnnxNode, element: Value, sizes: Sequence[Value]) -> AnyTensor:
    axes = [with_bound(node, size, "the shape", node.options.max_extent) for size in sizes]
    extents = [varying(size) and as_extent(size, bound) for size, bound in axes]
    return with_extents(ops.broadcast(element, [bound for _, bound in axes]), extents)


@rule("ConstantOfShape", sized_by_values=True)
def _constant_of_shape(node: OnnxNode, shape: AnyTensor) -> AnyTensor:
    return _uniform(node, constant(node.get("value", np.zeros(1, F32)).reshape(())), entries(*fixed(node, shape)))


@rule("Expand", sized_by_values=True)
def _expand(node: OnnxNode, x: AnyTensor, shape: AnyTensor) -> AnyTensor:
    (x, target), extents = broadcast_together([x, _uniform(node, constant(False), entries(*fixed(node, shape)))])
    return with_extents(ops.broadcast(backing(x), ops.broadcast_shape(x.shape, target.shape)), extents)


@rule("Tile", sized_by_values=True)
def _tile(node: OnnxNode, x: AnyTensor, repeats: Value) -> AnyTensor:
    given = entries(*fixed(node, repeats))
    for times in given:
        if varying(times) and span(times)[0] < 0:
            raise node.not_constant(times, "repeats")
    counts = [with_bound(node, count, "repeats", None)[1] if varying(count) else span(count)[0] for count in given]
    ops.require(len(counts) == x.rank and min(counts) >= 0, f"cannot repeat {describe(x)} by {counts}")
    y, extents = backing(x), list(extents_of(x))
    for axis, (extent, count) in enumerate(zip(extents_of(x), counts, strict=True)):
        if extent and count != 1:
            y, counts[axis] = _repeated(y, axis, extent, count), 1
        if extent or varying(given[axis]):
            extents[axis] = _tidy_product([true_extent(x, axis), given[axis]])
    rest = constant(counts, I64)
    return with_extents(on_backing(node, y, rest)[0], extents)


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
    parts = [part for part in given if part.shape != (0,)]
    axis = node.axis(node["axis"], parts[0].rank)
    for other in range(parts[0].rank):
        parts = parts if other == axis else agreeing(parts, [other] * len(parts))
    ends = list(accumulate((true_extent(part, axis) for part in parts), lambda a, b: size_from(Expr.__add__, a, b)))
    # The parts up to the first that has an extent are at fixed places.
    placed = next((k + 1 for k, part in enumerate(parts) if extents_of(part)[axis]), None)
    whole, extents = (
        backing(parts[0]) if placed == 1 else ops.concat(list(map(backing, parts[:placed])), axis),
        extents_of(parts[0]),
    )
    if placed is None:
        return with_extents(whole, extents)
    bound = min(sum(part.shape[axis] for part in parts), span(ends[-1])[1])
    whole = with_capacity(whole, axis, max(bound, whole.shape[axis]))
    for part, start in zip(parts[placed:], ends[placed - 1 :], strict=False):
        whole = ops.insert(whole, backing(part), axis, start, true_extent(part, axis))
    return with_extents(whole, replaced(extents, axis, ends[-1]))
