"""Conversions between types."""

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Multiplier, round_away
from aot.frontend.common.interface.quantization import quantize_away
from aot.frontend.tflite.arithmetic.shortcuts import elementwise
from aot.frontend.tflite.constants import element_type
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, dequantize, quantize
from aot.ir.types import F32, I8, I16, I32, is_float, is_integer


def _stored_grid(node: TfliteNode, tensor: Operand | None = None) -> tuple[Value, Value]:
    """The scale and zero point for the type that the file declares, which is what a port has."""
    declared = tensor or node.output
    ops.require(declared.dtype in (I8, I16, I32), f"{declared.record.name!r} cannot be {declared.record.type_name}")
    zero_points = declared.zero_points.astype(I32) + 128 * declared.is_unsigned
    return constant(declared.scales), constant(zero_points, element_type(declared.record))


@operator("QUANTIZE")
def _quantize(node: TfliteNode, x: Operand) -> Value:
    scale, zero_point = _stored_grid(node)
    ops.require(node.output.scales.all(), "the scale of its output is zero")
    if x.dtype == I32:
        return _requantize(node, x)
    if x.is_quantized and node.output.is_quantized:
        return x.real
    ops.require(is_float(x.real.dtype), f"its input is {x.value.type}, and has no scale")
    formula = quantize_away if node.scope.options.rounding != "once" else quantize
    return ops.compute(formula, ops.cast(x.real, F32), scale, zero_point)


@integer_kernel("QUANTIZE")
def _requantize(node: TfliteNode, x: Operand) -> Value:
    ops.require(node.output.dtype in (I8, I16, I32), f"it cannot give {node.output.dtype}")
    slope, levels = np.divide(float(x.scale), float(node.output.scale)), node.output.levels
    multiplier = Multiplier.of(slope)
    return elementwise(node, lambda v: multiplier.times(x.centered(v), levels), x, slopes=[slope], levels=levels)


@operator("DEQUANTIZE")
def _dequantize(node: TfliteNode, x: Operand) -> Value:
    return ops.cast(x.value, F32) if is_float(x.dtype) else ops.compute(dequantize, x.stored, *_stored_grid(node, x))


@operator("FAKE_QUANT")
def _fake_quant(node: TfliteNode, x: Operand) -> Value:
    """Its range is moved so that zero is one of the levels."""
    low, high, bits = F32.type(node["min"]), F32.type(node["max"]), node["num_bits"]
    ops.require(low < high and 2 <= bits <= 16 and x.dtype == F32, f"it cannot take {low} to {high} in {bits} bits")
    first, last = int(node["narrow_range"]), 2**bits - 1
    step = (high - low) / (last - first)
    zero_point = F32.type(np.clip(round_away(first - low / step), first, last))
    bottom, top, inverse = float((first - zero_point) * step), float((last - zero_point) * step), float(1 / step)

    def formula(element: Expr) -> Expr:
        return call("floor", (clamp(element, bottom, top) - bottom) * inverse + 0.5) * float(step) + bottom

    return ops.compute(formula, x.value)


@operator("CAST")
def _cast(node: TfliteNode, x: Operand) -> Value:
    return ops.cast(x.stored, element_type(node.output.record))


@operator("BITCAST", limits="between types of one size")
def _bitcast(node: TfliteNode, x: Operand) -> Value:
    stored, dtype = x.stored, element_type(node.output.record)
    is_number = all(is_float(each) or is_integer(each) for each in (stored.dtype, dtype))
    ops.require(is_number and stored.dtype.itemsize == dtype.itemsize, f"it cannot turn {stored.dtype} into {dtype}")
    unsigned = np.dtype(f"u{dtype.itemsize}")

    def reinterpreted(element: Expr) -> Expr:
        bits = call("bitcast", element, dtype=unsigned) if is_float(element.dtype) else element.cast(unsigned)
        return call("bitcast", bits, dtype=dtype) if is_float(dtype) else bits.cast(dtype)

    return ops.compute(reinterpreted, stored)


@operator("DENSIFY")
def _densify(node: TfliteNode, x: Operand) -> Value:
    return x.value
