"""NonZero, Compress and Unique, whose results have room for every element."""

import math

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.packing import counting, rearranged, selected
from aot.frontend.common.precision import widened
from aot.frontend.common.sizes import product
from aot.frontend.common.values import (
    AnyTensor,
    as_extent,
    backing,
    bounded,
    extents_of,
    filled,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import refusal, replaced
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import BOOL, I32, I64, U8, dense_strides


def _as_rows(node: OnnxNode, x: AnyTensor) -> tuple[AnyTensor, int]:
    """The tensor and the axis to work on. Without the attribute, those of the flattened tensor."""
    if node.get("axis") is not None:
        return x, node.axis(node["axis"], x.rank)
    if not any(extents_of(x)):
        return ops.reshape(backing(x), (backing(x).size,)), 0
    count = as_extent(product([true_extent(x, axis) for axis in range(x.rank)]), backing(x).size)
    return bounded(rearranged(x, (backing(x).size,), [count]), 0, count), 0


def _taken(x: AnyTensor, axis: int, indices: Value, count: Value) -> AnyTensor:
    y = ops.gather(filled(x, 0, [axis]), indices, axis)
    return with_extents(y, replaced(extents_of(x), axis, as_extent(count, indices.size)))


@operator("NonZero", structured=True)
def _non_zero(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    whole = widened(filled(x, 0))
    found, count = selected(ops.reshape(ops.compute(lambda element: ~call("eq", element, 0), whole), (whole.size,)))
    strides, sizes = (ops.reshape(constant(each, I32), (x.rank, 1)) for each in (dense_strides(x.shape), x.shape))
    return bounded(ops.compute(lambda k, s, n: call("fmod", k / s, n).cast(I64), found, strides, sizes), 1, count)


@operator("Compress", structured=True)
def _compress(node: OnnxNode, x: AnyTensor, condition: AnyTensor) -> AnyTensor:
    rows, axis = _as_rows(node, x)
    ops.require(condition.rank == 1, "the condition must have one axis")
    flags = ops.slice_axis(filled(condition, False), 0, 0, rows.shape[axis])
    if extent := extents_of(rows)[axis]:
        flags = filled(bounded(flags, 0, extent), False)
    return _taken(rows, axis, *selected(flags))


def _differ(a: Expr, b: Expr) -> Expr:
    return ~(call("eq", a, b) | (~call("eq", a, a) & ~call("eq", b, b)))


def _at(indices: Value, updates: Value, combine: str | None = None) -> Value:
    return ops.scatter(ops.broadcast(constant(0, I32), indices.shape), indices, updates, combine)


def _sorted_order(keys: list[Value]) -> Value:
    """By the first key, then the second, and so on."""
    order = counting(keys[0].size)
    for key in reversed(keys):
        order = ops.gather(order, ops.sort(ops.gather(key, order), key.size)[1])
    return order


@operator("Unique", structured=True)
def _unique(node: OnnxNode, x: AnyTensor) -> list[AnyTensor]:
    source, axis = _as_rows(node, x)
    size, extent = source.shape[axis], extents_of(source)[axis]
    if any(replaced(extents_of(source), axis, None)):
        raise refusal(node, [source])
    if not size:
        return [source, *[ops.cast(counting(0), I64)] * 3]
    moved = ops.move_axis(ops.cast(backing(source), U8) if x.dtype == BOOL else widened(backing(source)), axis, 0)
    width = math.prod(moved.shape[1:])
    limits.check(width, limits.UNROLLED_TRIPS, f"{node.label}: the number of elements in each slice")
    rows = ops.reshape(moved, (size, width))
    used = ops.compute(lambda k, n: k.cast(I64) < n, counting(size), true_extent(source, axis))
    columns = [ops.reshape(ops.slice_axis(rows, 1, k, k + 1), (size,)) for k in range(width)]
    unused = [ops.compute(lambda flag: (~flag).cast(U8), used)] if extent or not columns else []
    order = _sorted_order([*unused, *columns])

    ranked = ops.gather(rows, order)
    pairs = ops.slice_axis(ranked, 0, 1, None), ops.slice_axis(ranked, 0, 0, -1)
    changes = ops.reduce(ops.compute(lambda a, b: _differ(a, b).cast(U8), *pairs), "max", [1])
    starts = ops.scalar("and", ops.cast(ops.pad(ops.reshape(changes, (size - 1,)), [(1, 0)], 1), BOOL), used)
    groups = ops.compute(lambda rank: call("max", rank - 1, 0), ops.cumulate(ops.cast(starts, I32), "add", 0))
    leaders, count = selected(starts)
    first, inverse, counts = ops.gather(order, leaders), _at(order, groups), _at(groups, ops.cast(used, I32), "add")
    if not node["sorted"]:
        by_first = ops.sort(ops.compute(lambda k, f, n: where(k < n, f, size), counting(size), first, count), size)[1]
        first, counts = ops.gather(first, by_first), ops.gather(counts, by_first)
        inverse = ops.gather(_at(by_first, counting(size)), inverse)
    count = as_extent(count, size)
    return [
        _taken(source, axis, first, count),
        bounded(ops.cast(first, I64), 0, count),
        with_extents(ops.cast(inverse, I64), [extent]),
        bounded(ops.cast(counts, I64), 0, count),
    ]
