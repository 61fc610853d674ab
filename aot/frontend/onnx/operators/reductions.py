"""Reductions, running totals and TopK."""

import math
from collections.abc import Callable, Sequence

from aot import ops
from aot.frontend.common.layouts import flipped
from aot.frontend.common.precision import widened
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value
from aot.ir.expr import call, where
from aot.ir.types import BOOL, F64, I64, U8, is_float, is_integer


def _real(x: Value) -> Value:
    return x if is_float(x.dtype) else ops.cast(x, F64)


def _sum(x: Value, axes: Sequence[int]) -> Value:
    return ops.reduce(x, "add", axes) if axes else x


def _sum_of_squares(x: Value, axes: Sequence[int]) -> Value:
    return _sum(ops.compute(lambda element: element * element, x), axes)


def sum_for_mean(x: Value, axes: Sequence[int]) -> Value:
    """A mean fits the type where the sum may not, so integers that could overflow are summed in 64 bits."""
    if is_integer(x.dtype) and x.dtype.itemsize < 8:
        count = math.prod(x.shape[axis] for axis in axes)
        x = x if count * 256**x.dtype.itemsize < 2**31 else ops.cast(x, I64)
    return _sum(x, axes)


def _mean(x: Value, axes: Sequence[int]) -> Value:
    count = math.prod(x.shape[axis] for axis in axes)
    return ops.compute(
        lambda total: total * (1 / count) if count and is_float(x.dtype) else total / count, sum_for_mean(x, axes)
    )


def _reducer(kind: str) -> Callable[[Value, Sequence[int]], Value]:
    return lambda x, axes: ops.reduce(ops.cast(x, U8) if x.dtype == BOOL and x.size else x, kind, axes) if axes else x


def _log_sum_exp(x: Value, axes: Sequence[int]) -> Value:
    real = _real(x)
    shift = ops.compute(lambda top: where(call("abs", top) < math.inf, top, 0), _reducer("max")(real, axes))
    total = _sum(ops.compute(lambda element, by: call("exp", element - by), real, shift), axes)
    return ops.compute(lambda element, by: call("log", element) + by, total, shift)


REDUCERS: dict[str, Callable[[Value, Sequence[int]], Value]] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceProd": _reducer("mul"),
    "ReduceMax": _reducer("max"),
    "ReduceMin": _reducer("min"),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda x, axes: _sum(ops.scalar("abs", x), axes),
    "ReduceL2": lambda x, axes: ops.scalar("sqrt", _sum_of_squares(_real(x), axes)),
    "ReduceLogSum": lambda x, axes: ops.scalar("log", _sum(_real(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


def reduced_axes(node: OnnxNode, rank: int, axes: Value | None) -> list[int]:
    listed = node.listed("axes", axes) or (() if node.get("noop_with_empty_axes") else range(rank))
    return sorted({node.axis(axis, rank) for axis in listed})


@operator(*REDUCERS)
def _reduce(node: OnnxNode, x: Value, axes: Value | None = None) -> Value:
    chosen = reduced_axes(node, x.rank, axes)
    result = ops.cast(REDUCERS[node.op_type](widened(x), chosen), x.dtype)
    return result if node["keepdims"] else without_axes(result, chosen)


@operator("ArgMax", "ArgMin")
def _arg_extreme(node: OnnxNode, x: Value) -> Value:
    axis, kind = node.axis(node["axis"], x.rank), node.op_type.lower()
    if node.get("select_last_index"):
        index = ops.compute(lambda k: x.shape[axis] - 1 - k, ops.reduce(flipped(x, axis), kind, [axis]))
    else:
        index = ops.reduce(x, kind, [axis])
    return index if node["keepdims"] else without_axes(index, [axis])


@operator("CumSum", "CumProd")
def _cumulate(node: OnnxNode, x: Value, axis_input: Value) -> Value:
    listed = node.integer(axis_input, "the axis")
    axis, kind = node.axis(listed, x.rank), "add" if node.op_type == "CumSum" else "mul"
    y = flipped(x, axis, node["reverse"])
    if node["exclusive"] and x.size:
        y = ops.pad(ops.slice_axis(y, axis, 0, -1), [(k == axis, 0) for k in range(x.rank)], int(kind == "mul"))
    return flipped(ops.cumulate(y, kind, axis), axis, node["reverse"])


def top(node: OnnxNode, x: Value, axis: int, count: int) -> list[Value]:
    results = ops.sort(ops.move_axis(x, axis, -1), count, descending=bool(node.get("largest", 1)))
    return [ops.move_axis(result, -1, axis) for result in results]


@operator("TopK")
def _top_k(node: OnnxNode, x: Value, k: Value | None = None) -> list[Value]:
    count = node.integer(k, "K") if k else node["k"]
    return top(node, x, node.axis(node["axis"], x.rank), count)
