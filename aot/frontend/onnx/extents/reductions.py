"""Operators that work along a bounded axis. What lies past the extent is filled with a value that has no effect."""

import math

from aot import ops
from aot.frontend.common.packing import required
from aot.frontend.common.precision import widened
from aot.frontend.common.sizes import entries
from aot.frontend.common.values import AnyTensor, as_extent, backing, extents_of, filled, true_extent, with_extents
from aot.frontend.onnx.extent_rules import element_count, fixed, on_backing, replaced, rule
from aot.frontend.onnx.operators.reductions import REDUCERS, reduced_axes, sum_for_mean, top
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import Value, constant
from aot.ir.expr import call
from aot.ir.types import I64, is_float
from aot.ops.reductions import neutral

_COMBINERS = {"ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min", "ReduceLogSumExp": "max"}


def _reduced(node: OnnxNode, y: Value, x: AnyTensor, axes: list[int]) -> AnyTensor:
    extents = [None if axis in axes else extent for axis, extent in enumerate(extents_of(x))]
    return with_extents(y, [extent for axis, extent in enumerate(extents) if node["keepdims"] or axis not in axes])


@rule(*REDUCERS)
def _reduce(node: OnnxNode, x: AnyTensor, axes: Value | None = None) -> AnyTensor:
    chosen = reduced_axes(node, x.rank, *fixed(node, axes))
    whole = filled(x, neutral(_COMBINERS.get(node.op_type, "add"), x.dtype), chosen)
    if node.op_type != "ReduceMean" or not any(extents_of(x)[axis] for axis in chosen):
        return _reduced(node, on_backing(node, whole, axes)[0], x, chosen)
    total = sum_for_mean(widened(whole), chosen)
    count = element_count(x, chosen)
    mean = ops.compute(lambda amount, n: (amount / n.cast(amount.dtype)).cast(x.dtype), total, count)
    return _reduced(node, mean if node["keepdims"] else without_axes(mean, chosen), x, chosen)


@rule("ArgMax", "ArgMin")
def _arg_extreme(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    axis = node.axis(node["axis"], x.rank)
    (index,) = on_backing(node, filled(x, neutral(node.op_type.lower(), x.dtype), [axis]))
    # The fill wins a tie under select_last_index, and then the last element is as good.
    inside = ops.compute(lambda k, size: call("min", k, call("max", size - 1, 0)), index, true_extent(x, axis))
    return _reduced(node, inside, x, [axis])


@rule("CumSum", "CumProd")
def _cumulate(node: OnnxNode, x: AnyTensor, axis: AnyTensor) -> AnyTensor:
    whole = filled(x, 1 if node.op_type == "CumProd" else 0)
    return with_extents(on_backing(node, whole, *fixed(node, axis))[0], extents_of(x))


@rule("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    axis = node.axis(node["axis"], x.rank)
    whole = filled(x, -math.inf, range(axis, x.rank if node.opset < 13 else axis + 1))
    return with_extents(on_backing(node, whole)[0], extents_of(x))


@rule("LpNormalization")
def _lp_normalization(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    return with_extents(on_backing(node, filled(x, 0))[0], extents_of(x))


@rule("TopK", sized_by_values=True)
def _top_k(node: OnnxNode, x: AnyTensor, k: AnyTensor | None = None) -> list[AnyTensor]:
    axis = node.axis(node["axis"], x.rank)
    ops.require(not k or backing(k).size == 1, "K must be one number")
    (count,) = entries(*fixed(node, k)) if k else [constant(node["k"], I64)]
    # The sort is stable, and takes NaN as the largest value, so the fill comes after every element.
    highest = math.nan if is_float(x.dtype) else neutral("min", x.dtype)
    worst = neutral("max", x.dtype) if node.get("largest", 1) else highest
    bound = min(max(span(count)[1], 0), x.shape[axis])
    fits = ops.compute(lambda n, size: (n >= 0) & (n <= size), count, true_extent(x, axis))
    extents = replaced(extents_of(x), axis, as_extent(count, bound))
    results = top(node, filled(x, worst, [axis]), axis, bound)
    return [with_extents(required(y, fits, "K is more than the axis holds"), extents) for y in results]
