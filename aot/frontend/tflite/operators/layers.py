"""Convolutions and matrix products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Multiplier
from aot.frontend.common.integer_layers import in_64_bits, rounded_once, rounded_twice, scaled_in_64_bits
from aot.frontend.common.transposed import transposed_conv
from aot.frontend.tflite.fused import activated, activated_levels, declared_windows, is_padded, sliding_windows
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Array, Value, constant
from aot.ir.expr import dequantize
from aot.ir.types import F32, I8, I16, I32, I64, is_float
from aot.rounding import ceil_div

_LayerBuilder = Callable[[TfliteNode, Value, Value, Value | None], Value]
"""From the input, the weights and the bias, as the file lays them out."""


def _conv(node: TfliteNode, x: Value, weights: Value, bias: Value | None) -> Value:
    ops.require(weights.rank == 4 and weights.size, f"its weights are {weights.type}, and must have four axes")
    windows = sliding_windows(node, x, weights.shape[1:3])
    return ops.conv(x, weights, bias, windows, x.shape[-1] // weights.shape[-1])


def _depthwise(node: TfliteNode, x: Value, weights: Value, bias: Value | None) -> Value:
    ops.require(
        weights.rank == 4 and weights.shape[0] == 1, f"its weights are {weights.type}, not [1, rows, columns, N]"
    )
    return _conv(node, x, ops.transpose(weights, (3, 1, 2, 0)), bias)


def _conv_3d(node: TfliteNode, x: Value, weights: Value, bias: Value | None) -> Value:
    ops.require(weights.rank == 5, f"its weights are {weights.type}, and must have five axes")
    return ops.conv(x, ops.move_axis(weights, 4, 0), bias, sliding_windows(node, x, weights.shape[:3]))


def _fully_connected(node: TfliteNode, x: Value, weights: Value, bias: Value | None) -> Value:
    ops.require(weights.rank == 2 and weights.size, f"its weights are {weights.type}, and must be a matrix")
    ops.require(not node.get("weights_format"), "its weights are shuffled; convert the model again")
    rows = x if node.get("keep_num_dims") and x.rank > 1 else ops.reshape(x, (-1, weights.shape[1]))
    return ops.matmul(rows, ops.transpose(weights, (1, 0)), bias)


def _batch_matmul(node: TfliteNode, x: Value, weights: Value, bias: Value | None) -> Value:
    ops.require(min(x.rank, weights.rank) >= 2, f"cannot multiply {x.type} by {weights.type} as matrices")
    left, right = (ops.move_axis(m, -1, -2) if node.get(flag) else m for m, flag in ((x, "adj_x"), (weights, "adj_y")))
    return ops.matmul(left, right, bias)


_PRODUCTS: dict[str, _LayerBuilder] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "CONV_3D": _conv_3d,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
}


def real_weights(x: Operand, weights: Operand) -> Value:
    if is_float(x.dtype) and weights.is_quantized and weights.is_unsigned:  # TensorFlow 1 stored int8 under that name
        return ops.compute(dequantize, ops.cast(weights.stored, I8), constant(weights.scales), constant(0, I8))
    return weights.real


def _real_bias(x: Operand, weights: Operand, bias: Operand | None) -> Value | None:
    if bias is None or not x.is_quantized:
        return ops.reshape(bias.real, (-1,)) if bias else None
    integers, steps = ops.reshape(bias.value, (-1,)), constant(x.scale * weights.scales.reshape(-1))
    if bias.dtype == I32:
        return ops.compute(dequantize, integers, steps, constant(0, I32))
    return ops.compute(lambda integer, step: integer.cast(F32) * step, integers, steps)


@operator(*_PRODUCTS)
def _layer(node: TfliteNode, x: Operand, weights: Operand, bias: Operand | None = None) -> Value:
    return activated(
        node, _PRODUCTS[node.op_type](node, x.real, real_weights(x, weights), _real_bias(x, weights, bias))
    )


@dataclass(frozen=True)
class _Rounding:
    """What turns a layer's sums into its output."""

    node: TfliteNode
    x: Operand
    weights: Operand
    bias: Operand | None

    @property
    def is_wide(self) -> bool:
        """Whether TensorFlow Lite Micro sums in 64 bits."""
        has_narrow_bias = self.bias and self.bias.dtype == I32 and self.node.op_type in ("CONV_2D", "FULLY_CONNECTED")
        return self.x.dtype == I16 and not has_narrow_bias

    def multiplier(self, channels: int, repeats: int = 1) -> Multiplier:
        scales = self.weights.scales.reshape(-1)
        ops.require(scales.size in (1, channels), f"its weights have {scales.size} scales for {channels} channels")
        is_matrix = self.node.op_type in ("FULLY_CONNECTED", "BATCH_MATMUL")
        in_float32 = scales.size == 1 and (is_matrix or self.x.is_unsigned)
        steps = self.x.scale * scales.astype(F32 if in_float32 else np.float64)
        factors = steps.astype(np.float64) / float(self.node.output.scale)
        return Multiplier.of(np.tile(factors, repeats) if factors.size > 1 else factors)

    def addends(self, channels: int) -> Value:
        dtype = I64 if self.is_wide else I32
        if self.bias is None:
            return constant(np.zeros(channels, dtype))
        fits = self.bias.dtype in (I32, dtype) and self.bias.value.size == channels
        ops.require(fits, f"its bias is {self.bias.value.type}, and must be {channels} of {dtype}")
        return ops.cast(ops.reshape(self.bias.value, (channels,)), dtype)

    @property
    def is_prepared(self) -> bool:
        """Whether the zero points can all go into the bias at compile time."""
        is_constant = self.weights.value.static and (self.bias is None or self.bias.value.static)
        return (
            is_constant and not self.weights.zero_points.any() and bool(self.x.value.size and self.weights.value.size)
        )

    def of(self, sums: Value, repeats: int = 1) -> Value:
        """`sums` are those of the stored integers, and have the channels `repeats` times over."""
        layer = sums.node
        assert isinstance(layer, ops.Product)
        channels, levels = sums.shape[-1] // repeats, activated_levels(self.node)
        bias: Array = np.tile(self.node.constant(self.addends(channels), "the bias"), repeats)
        if self.is_wide:
            return rounded_once(layer, bias, self.multiplier(channels, repeats), levels)
        return rounded_twice(layer, self.x.zero_point, bias, self.multiplier(channels, repeats), levels)


def _check_integers(x: Operand, weights: Operand) -> None:
    ops.require(weights.is_quantized, f"its input is quantised, and its weights are {weights.value.type}")
    ops.require(x.dtype == I8 or not x.zero_point, "an int16 input must have the zero point 0")


def _centered(x: Operand) -> Value:
    """In the form from which `rewrite_quantization` takes the zero point out again."""
    if x.dtype == I16:
        return x.value
    return ops.compute(lambda element, zero: element.cast(I16) - zero.cast(I16), x.value, constant(x.zero_point, I8))


@integer_kernel("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL")
def _integer_layer(node: TfliteNode, x: Operand, weights: Operand, bias: Operand | None = None) -> Value:
    _check_integers(x, weights)
    product, rounding = _PRODUCTS[node.op_type], _Rounding(node, x, weights, bias)
    is_batched = node.op_type == "BATCH_MATMUL" and max(weights.shape[:-2], default=1) > 1
    if rounding.is_prepared and not is_batched:
        return rounding.of(product(node, x.value, weights.value, None))
    sums = product(node, _centered(x), _centered(weights), None)
    channels, levels = sums.shape[-1], activated_levels(node)
    multiplier, addends = rounding.multiplier(channels), rounding.addends(channels)
    if rounding.is_wide:
        assert isinstance(sums.node, ops.Product)
        return scaled_in_64_bits(in_64_bits(sums.node), addends, multiplier, levels)
    return multiplier.applied(ops.scalar("add", sums, addends) if bias else sums, levels)


def _spans(node: TfliteNode, shape: Operand, x: Operand, weights: Operand) -> Sequence[range]:
    """The rows and columns of the whole transposed convolution that are the output."""
    sizes = node.integers(shape.value, "the output's shape")
    fits = len(sizes) == x.rank == weights.rank == 4 and x.shape[3] == weights.shape[3]
    ops.require(
        fits and x.value.size and weights.value.size, f"its weights, {weights.value.type}, do not fit its input"
    )
    spans = []
    for window, size, inputs in zip(declared_windows(node, weights.shape[1:3]), sizes[1:], x.shape[1:], strict=False):
        steps = ceil_div(size if is_padded(node) else size - window.size + 1, window.stride)
        ops.require(size > 0 and steps == inputs, f"an output of {sizes} does not fit the input, {x.value.type}")
        before = max((steps - 1) * window.stride + window.size - size, 0) // 2
        spans.append(range(before, before + size))
    return spans


@operator("TRANSPOSE_CONV")
def _transpose_conv(
    node: TfliteNode, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Value:
    spans, windows = _spans(node, shape, x, weights), declared_windows(node, weights.shape[1:3])
    kernels, addends = ops.move_axis(real_weights(x, weights), 3, 0), _real_bias(x, weights, bias)
    return activated(node, transposed_conv(node, x.real, kernels, addends, windows, spans, at_once=x.is_quantized))


@integer_kernel("TRANSPOSE_CONV")
def _integer_transpose_conv(
    node: TfliteNode, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Value | None:
    _check_integers(x, weights)
    spans, windows = _spans(node, shape, x, weights), declared_windows(node, weights.shape[1:3])
    rounding = _Rounding(node, x, weights, bias)
    if not rounding.is_prepared:
        return None
    return transposed_conv(
        node,
        x.value,
        ops.move_axis(weights.value, 3, 0),
        None,
        windows,
        spans,
        at_once=any(window.stride > window.size for window in windows),
        fill=x.zero_point,
        finish=lambda sums: rounding.of(sums, sums.shape[-1] // weights.shape[0]),
    )
