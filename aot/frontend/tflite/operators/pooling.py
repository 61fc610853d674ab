"""Pools and reductions."""

import math

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels, Multiplier, compute_in_epilogue
from aot.frontend.common.layouts import flipped
from aot.frontend.tflite.fused import activated, activated_levels, sliding_windows
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import I8, I32, is_float
from aot.ir.window import Window


def _windows(node: TfliteNode, x: Operand) -> list[Window]:
    return sliding_windows(node, x.value, (node["filter_height"], node["filter_width"]))


def _counts(x: Operand, windows: list[Window]) -> Array:
    """How many elements each window holds, padding aside."""

    def along(window: Window, size: int) -> Array:
        starts = np.arange(window.outputs(size)) * window.stride - window.before
        counts = (starts + window.size).clip(0, size) - starts.clip(0, size)
        return np.asarray(counts if np.ptp(counts) else counts[:1])

    return np.outer(*map(along, windows, x.shape[1:]))[:, :, None]


def _clamped(x: Value, levels: Levels) -> Value:
    if levels == Levels.of(x.dtype, levels.zero_point):
        return x
    return ops.compute(lambda element: clamp(element, levels.low, levels.high), x)


@operator("MAX_POOL_2D")
def _max_pool(node: TfliteNode, x: Operand) -> Value:
    largest = ops.pool(x.value, "max", _windows(node, x))
    return _clamped(largest, activated_levels(node)) if x.is_quantized else activated(node, largest)


def _averaged(node: TfliteNode, x: Operand, terms: Value) -> Value:
    windows = _windows(node, x)
    sums = ops.pool(terms, "add", windows)
    return ops.scalar("div", sums, constant(_counts(x, windows), sums.dtype))


@operator("AVERAGE_POOL_2D")
def _average_pool(node: TfliteNode, x: Operand) -> Value:
    return activated(node, _averaged(node, x, x.real))


@integer_kernel("AVERAGE_POOL_2D")
def _integer_average_pool(node: TfliteNode, x: Operand) -> Value:
    windows, levels = _windows(node, x), activated_levels(node)

    def mean(total: Expr, count: Expr) -> Expr:
        if x.is_unsigned:
            return levels.saturated((total + 128 * count + (count >> 1)) / count - 128)
        return levels.saturated(where(total > 0, total + (count >> 1), total - (count >> 1)) / count)

    return compute_in_epilogue(ops.pool(x.value, "add", windows), mean, _counts(x, windows))


@operator("L2_POOL_2D")
def _l2_pool(node: TfliteNode, x: Operand) -> Value:
    return activated(node, ops.scalar("sqrt", _averaged(node, x, ops.compute(lambda v: v * v, x.real))))


def _axes(node: TfliteNode, x: Operand, axes: Operand) -> list[int]:
    """They may repeat, and a scalar ignores them."""
    return sorted({node.axis(axis, x.rank) for axis in node.integers(axes.value, "the axes") if x.rank})


def _kept(node: TfliteNode, y: Value, axes: list[int]) -> Value:
    return y if node.get("keep_dims") else ops.reshape(y, [n for axis, n in enumerate(y.shape) if axis not in axes])


_EXTREMES = {"REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_ANY": "max", "REDUCE_ALL": "min"}


@operator(*_EXTREMES)
def _extreme(node: TfliteNode, x: Operand, axes: Operand) -> Value:
    chosen = _axes(node, x, axes)
    return _kept(node, ops.reduce(x.value, _EXTREMES[node.op_type], chosen), chosen)


@operator("SUM", "MEAN", "REDUCE_PROD")
def _accumulate(node: TfliteNode, x: Operand, axes: Operand) -> Value:
    chosen, real = _axes(node, x, axes), x.real
    y = ops.reduce(real, "mul" if node.op_type == "REDUCE_PROD" else "add", chosen)
    if node.op_type == "MEAN":
        y = ops.scalar("div", y, constant(math.prod(x.shape[axis] for axis in chosen), y.dtype))
    return _kept(node, ops.cast(y, real.dtype), chosen)


@integer_kernel("SUM", "MEAN")
def _integer_sum(node: TfliteNode, x: Operand, axes: Operand) -> Value:
    chosen, output = _axes(node, x, axes), node.output
    count = math.prod(x.shape[axis] for axis in chosen)
    multiplier = Multiplier.of(np.divide(float(x.scale), float(output.scale)))
    if node.op_type == "MEAN" and count:
        shift = min(count.bit_length() - 1, 31 + int(multiplier.exponent))
        multiplier = Multiplier((multiplier.mantissa << shift) // count, multiplier.exponent - shift)
    sums = ops.reduce(x.value, "add", chosen)
    y = compute_in_epilogue(sums, lambda total: multiplier.times(total - x.zero_point * count, output.levels))
    return _kept(node, y, chosen)


@operator("ARG_MAX", "ARG_MIN")
def _arg_extreme(node: TfliteNode, x: Operand, axis: Operand) -> Value:
    chosen = node.axis(node.integer(axis.value, "the axis"), x.rank)
    positions = ops.reduce(x.value, "argmax" if node.op_type == "ARG_MAX" else "argmin", [chosen])
    return _kept(node, ops.cast(positions, node.output.dtype), [chosen])


def _running_sums(node: TfliteNode, x: Value, axis: Operand) -> Value:
    chosen, backwards = node.axis(node.integer(axis.value, "the axis"), x.rank), bool(node.get("reverse"))
    x = flipped(x, chosen, backwards)
    if node.get("exclusive") and x.size:
        x = ops.pad(ops.slice_axis(x, chosen, 0, -1), [(int(k == chosen), 0) for k in range(x.rank)])
    return flipped(ops.cumulate(x, "add", chosen), chosen, backwards)


@operator("CUMSUM")
def _cumsum(node: TfliteNode, x: Operand, axis: Operand) -> Value:
    return _running_sums(node, x.real, axis)


@integer_kernel("CUMSUM")
def _integer_cumsum(node: TfliteNode, x: Operand, axis: Operand) -> Value | None:
    if x.dtype != I8:
        return None
    multiplier = Multiplier.of(np.divide(float(x.scale), 2**19 * float(node.output.scale)))
    sums = _running_sums(node, ops.compute(x.centered, x.value), axis)
    # TensorFlow Lite Micro starts each sum from a stored 0, not from the zero point.
    return ops.compute(lambda total: multiplier.times((total - x.zero_point) << 19, node.output.levels), sums)


@operator("TOPK_V2")
def _top_k(node: TfliteNode, x: Operand, count: Operand) -> list[Value]:
    values, positions = ops.sort(x.value, node.integer(count.value, "k"), descending=True)
    return [values, ops.cast(positions, node.outputs[-1].dtype if node.outputs else I32)]


@operator("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(node: TfliteNode, x: Operand) -> Value:
    real = x.real
    ops.require(is_float(real.dtype) and real.rank and real.size, f"it cannot take {real.type}")
    radius = min(node["radius"], real.shape[-1])
    squares = ops.reshape(ops.compute(lambda v: v * v, real), (-1, real.shape[-1], 1))
    sums = ops.reshape(ops.pool(squares, "add", [Window(2 * radius + 1, 1, 1, radius, radius)]), real.shape)
    return ops.compute(lambda v, s: v * call("pow", s * node["alpha"] + node["bias"], -node["beta"]), real, sums)
