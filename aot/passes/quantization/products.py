"""Convolutions, matrix products and sums of dequantised values become exact integer sums, scaled afterwards."""

import numpy as np

from aot import ops
from aot.ir import Array, Node, Value, constant
from aot.ir.types import F32, I8, I16, I32, U8, integer_range
from aot.passes.quantization.bounds import INT32_MAX, channel_sums, summand_count, value_bounds
from aot.passes.quantization.operands import (
    STEP_TYPES,
    Quantized,
    dequantized,
    elements,
    subexpression,
    window_counts,
)
from aot.passes.rewrite import Uses
from aot.reference import known


def integer_product(node: Node, uses: Uses) -> Value | None:
    if node.op not in ("conv", "matmul", "pool", "reduce") or node["epilogue"] is not None or node.output.static:
        return None
    if any(value.size == 0 for value in node.inputs):
        return None
    if node.op in ("pool", "reduce"):
        return _summed(node) if node["kind"] == "add" else None
    return _scaled_product(node) if node.output.dtype == F32 else _without_subtraction(node)


def _summed(node: Node) -> Value | None:
    x = dequantized(node.inputs[0])
    if x is None or x.integers.dtype not in STEP_TYPES or not (x.is_per_tensor and x.is_known):
        return None
    if summand_count(node) * 256**x.integers.dtype.itemsize > INT32_MAX:
        return None
    counts = window_counts(node) if node.op == "pool" else summand_count(node)
    zero_point = constant(elements(x.zero_point).astype(np.int64) * counts, I32)
    return Quantized(ops.rebuild(node, [x.integers]).output, x.scale, zero_point).real()


def _scaled_product(node: Node) -> Value | None:
    x, weights, bias = dequantized(node.inputs[0]), dequantized(node.inputs[1]), node.inputs[2]
    if x is None or weights is None:
        return None
    if node.op == "conv":
        if not x.is_per_tensor or weights.scale.size != weights.scale.shape[0]:
            return None
        weight_scale = ops.reshape(weights.scale, (-1,))
    elif x.scale.shape[-1] == weights.scale.shape[-2] == 1:
        weight_scale = weights.scale
    else:
        return None
    scale = ops.scalar("mul", x.scale, weight_scale)

    def scaled(total: Value, unit: Value) -> Value:
        return Quantized(total, unit, constant(0, I32)).real()

    if total := _exact_sum(node, x.integers, x.zero_point, weights):
        result = scaled(total, scale)
    elif x.integers.dtype.itemsize == 2:
        # The sums could overflow, so the high and the low bytes each get their own.
        high, low = (_exact_sum(node, byte(x.integers), byte(x.zero_point), weights) for byte in (_high, _low))
        if high is None or low is None:
            return None
        result = ops.scalar("add", scaled(high, ops.compute(lambda unit: unit * 256, scale)), scaled(low, scale))
    else:
        return None
    return result if bias.static and not elements(bias).any() else ops.scalar("add", result, bias)


def _high(x: Value) -> Value:
    return ops.compute(lambda element: (element >> 8).cast(I8 if x.dtype == I16 else U8), x)


def _low(x: Value) -> Value:
    return ops.cast(x, U8)


def _without_subtraction(node: Node) -> Value | None:
    """ConvInteger and MatMulInteger arrive with their zero points subtracted from widened operands."""
    x, weights, bias = node.inputs
    if x.dtype != I16 or not bias.static or elements(bias).any() or node.attrs.get("fill"):
        return None
    return _exact_sum(node, *_before_subtraction(x), Quantized(weights, constant(1, F32), constant(0, weights.dtype)))


def _before_subtraction(x: Value) -> tuple[Value, Value]:
    if (node := x.made_by("map")) and node["expr"].op == "sub":
        left, right = node["expr"].args
        zero_point = subexpression(node, right)
        if left.op == "cast" and left.args[0].dtype in (I8, U8) and zero_point.static and zero_point.size == 1:
            integers = subexpression(node, left.args[0])
            low, high = integer_range(integers.dtype)
            if integers.shape == x.shape and low <= elements(zero_point).item() <= high:
                return integers, zero_point
    return x, constant(0, x.dtype)


def _exact_sum(node: Node, x: Value, zero_point: Value, weights: Quantized) -> Value | None:
    """The node's sums of (x - zero point) * (weight - zero point), unless they could overflow."""
    factors = _centered(weights.integers, weights.zero_point)
    if factors is None or x.dtype not in STEP_TYPES:
        return None
    sums = None if factors.data is None else channel_sums(node, factors.data)
    fill, bias = 0, np.zeros(node.output.shape[-1])
    if sums is not None and len(sums) == 1 and zero_point.static and zero_point.size == 1:
        fill = int(elements(zero_point).item())
        if x.dtype == np.uint16:
            x, fill = ops.compute(lambda element: (element ^ 0x8000).cast(I16), x), fill - 0x8000
        bias = -fill * sums[0]
    elif centered := _centered(x, zero_point):
        x = centered
    else:
        return None
    attrs = {"fill": fill} if node.op == "conv" else {}
    total = ops.rebuild(node, [x, factors, constant(np.zeros(len(bias), I32))], **attrs)
    if (largest_partial_sum(total) + np.abs(bias)).max() > INT32_MAX:
        return None
    return ops.rebuild(total, [x, factors, constant(bias, I32)]).output


def largest_partial_sum(node: Node) -> Array:
    """Per channel and without the bias, in whichever order a kernel adds the products."""
    x, weights = (np.maximum(-low, high) for low, high in map(value_bounds, node.inputs[:2]))
    reach = max(x.max(), abs(node.attrs.get("fill", 0)))
    return np.asarray(channel_sums(node, np.broadcast_to(weights, node.inputs[1].shape)).max(axis=0) * reach)


def _centered(integers: Value, zero_point: Value) -> Value | None:
    """The integers less their zero point, in as few bits as they need, if those are at most 16."""
    data, zero = known(integers), known(zero_point)
    if data is not None and zero is not None:
        difference = data.astype(np.int64) - zero.astype(np.int64)
        return next(
            (constant(difference, dtype) for dtype in (I8, I16) if (difference.astype(dtype) == difference).all()), None
        )
    if integers.dtype in (I8, I16) and zero is not None and not zero.any():
        return integers
    if integers.dtype in (I8, U8):
        return ops.compute(lambda element, middle: element.cast(I16) - middle.cast(I16), integers, zero_point)
    return None
