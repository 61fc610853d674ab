"""Functions of one element."""

import math
from collections.abc import Callable

import numpy as np

from aot import ops
from aot.frontend.common import gates
from aot.frontend.common.fixed_point import Levels, Multiplier, round_away
from aot.frontend.tflite import fused
from aot.frontend.tflite.arithmetic import gemmlowp
from aot.frontend.tflite.arithmetic.shortcuts import EVERY_BYTE, byte_table, elementwise, tabulate
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Array, Value
from aot.ir.expr import Expr, call, clamp, literal, where
from aot.ir.types import F32, I8, I16, I32, is_float

_RECTIFIERS = {"RELU": fused.RELU, "RELU6": fused.RELU6, "RELU_N1_TO_1": fused.RELU_N1_TO_1, "RELU_0_TO_1": (0, 1)}
_SCALARS = {name: name.lower() for name in ("ABS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "SQRT", "EXP", "LOG")}
_SCALARS |= {"SIN": "sin", "COS": "cos", "TANH": "tanh", "LOGISTIC": "sigmoid", "LOGICAL_NOT": "not"}


def _gelu(x: Expr, node: TfliteNode) -> Expr:
    if node.get("approximate"):
        return x * 0.5 * (1 + call("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)))
    return x * 0.5 * (1 + call("erf", x * math.sqrt(0.5)))


_FORMULAS: dict[str, Callable[[Expr, TfliteNode], Expr]] = {
    "SQUARE": lambda x, _: x * x,
    "RSQRT": lambda x, _: 1 / call("sqrt", x),
    "ELU": lambda x, _: where(x < 0, call("expm1", x), x),
    "GELU": _gelu,
    "LEAKY_RELU": lambda x, node: where(x < 0, x * node.get("alpha"), x),
    "HARD_SWISH": lambda x, _: x * clamp(x + 3, 0, 6) / 6,
}


@operator(*_RECTIFIERS)
def _rectifier(node: TfliteNode, x: Operand) -> Value:
    return ops.compute(lambda element: fused.clamped(element, *_RECTIFIERS[node.op_type]), x.real)


@operator(*_SCALARS)
def _scalar(node: TfliteNode, x: Operand) -> Value:
    return ops.scalar(_SCALARS[node.op_type], x.real)


@operator(*_FORMULAS)
def _formula(node: TfliteNode, x: Operand) -> Value:
    real = x.real
    ops.require(is_float(real.dtype) or node.op_type == "SQUARE", f"it cannot take {real.dtype}")
    return ops.compute(lambda element: _FORMULAS[node.op_type](element, node), real)


@operator("PRELU")
def _prelu(node: TfliteNode, x: Operand, slope: Operand) -> Value:
    return ops.compute(lambda element, alpha: where(element < 0, element * alpha, element), x.real, slope.real)


@integer_kernel(*_RECTIFIERS)
def _integer_rectifier(node: TfliteNode, x: Operand) -> Value:
    levels, slope = fused.levels_between(node.output, *_RECTIFIERS[node.op_type]), x.scale / node.output.scale
    if node.op_type == "RELU6" and not x.is_unsigned:  # TensorFlow Lite Micro does not rescale it
        levels = fused.levels_between(x, *fused.RELU6)
        return ops.compute(lambda element: clamp(element, levels.low, levels.high), x.value)
    multiplier = Multiplier.of(slope)
    return elementwise(node, lambda v: multiplier.times(x.centered(v), levels), x, slopes=[float(slope)], levels=levels)


@integer_kernel("LEAKY_RELU")
def _integer_leaky_relu(node: TfliteNode, x: Operand) -> Value:
    scale, levels = node.output.scale, node.output.levels
    above, below = Multiplier.of(x.scale / scale), Multiplier.of(x.scale * F32.type(node.get("alpha")) / scale)

    def formula(element: Expr) -> Expr:
        steps = x.centered(element)
        return where(steps < 0, below.times(steps, levels), above.times(steps, levels))

    return elementwise(node, formula, x, levels=levels)


@integer_kernel("PRELU")
def _integer_prelu(node: TfliteNode, x: Operand, slope: Operand) -> Value:
    factor, levels = np.divide(float(x.scale), float(node.output.scale)), node.output.levels
    above = Multiplier.of(factor)
    below = Multiplier.of(np.divide(float(x.scale) * float(slope.scale), float(node.output.scale)))

    def formula(element: Expr, alpha: Expr) -> Expr:
        steps = x.centered(element)
        return where(steps < 0, below.times(steps * slope.centered(alpha), levels), above.times(steps, levels))

    return elementwise(node, formula, x, slope, levels=levels)


@integer_kernel("ABS")
def _integer_abs(node: TfliteNode, x: Operand) -> Value:
    multiplier, levels = Multiplier.of(x.scale / node.output.scale), node.output.levels
    return elementwise(node, lambda v: multiplier.times(call("abs", x.centered(v)), levels), x, levels=levels)


@integer_kernel("RSQRT")
def _integer_rsqrt(node: TfliteNode, x: Operand) -> Value:
    """A negative number stops TensorFlow Lite Micro, and here counts as zero."""
    multiplier, levels = Multiplier.of(np.divide(1, float(np.sqrt(x.scale) * node.output.scale))), node.output.levels
    lowered = Multiplier(multiplier.mantissa, np.maximum(multiplier.exponent - 20, -31))

    def formula(element: Expr) -> Expr:
        root, shift = gemmlowp.inverse_root(x.centered(element))
        inverse = gemmlowp.scaled(literal(1, I32), root, 20 - shift)
        return where(x.centered(element) <= 0, levels.high, lowered.times(inverse, levels))

    return elementwise(node, formula, x, levels=levels)


def _from_floats(node: TfliteNode, x: Operand, function: Callable[[Array], Array]) -> Value:
    """A table that TensorFlow Lite fills in float32."""
    levels = fused.levels_between(node.output, -math.inf, math.inf)
    real = x.scale * (EVERY_BYTE.astype(F32) - x.zero_point)
    steps = round_away(function(real.astype(np.float64)).astype(F32) * (1 / node.output.scale)) + levels.zero_point
    return byte_table(node, np.nan_to_num(steps).clip(levels.low, levels.high).astype(levels.dtype), x.value)


@integer_kernel("ELU")
def _integer_elu(node: TfliteNode, x: Operand) -> Value | None:
    return _from_floats(node, x, lambda v: np.where(v < 0, np.exp(v).astype(F32) - 1, v)) if x.dtype == I8 else None


def _position(x: Operand, *, exact_shifts: tuple[int, ...]) -> gates.Position:
    """Scales near 2 ** -12, times a power of two that is among `exact_shifts`, count as just that."""
    ops.require(x.scale and not x.zero_point, "an int16 input must have a scale, and the zero point 0")
    power = math.log2(x.scale) + 12
    if abs(power - round(power)) < 1e-3 and round(power) in exact_shifts:
        return lambda element: gates.from_q12(element) << round(power) if round(power) else gates.from_q12(element)
    factor, shift = float(x.scale) / gates.UNIT, 0
    while factor <= 32767 / 2 and shift <= 30:
        factor, shift = factor * 2, shift + 1
    return lambda element: (element.cast(I32) * min(int(factor), 2**16 - 1) + (1 << shift >> 1)) >> shift


@integer_kernel("LOGISTIC", "TANH")
def _integer_sigmoid(node: TfliteNode, x: Operand) -> Value:
    is_tanh = node.op_type == "TANH"
    if x.dtype == I16 and is_tanh:
        return gates.tanh(x.value, _position(x, exact_shifts=(0, 1)))
    if x.dtype == I16:
        return gates.sigmoid(x.value, _position(x, exact_shifts=(0,)))
    if x.is_unsigned:
        return _from_floats(node, x, np.tanh if is_tanh else lambda v: 1 / (1 + np.exp(-v).astype(F32)))
    to_q4 = Multiplier.of(min(float(x.scale), 15) * 2**27)
    radius, levels = math.floor(math.ldexp(15, 27 - int(to_q4.exponent))), Levels.of(I8)

    def formula(element: Expr) -> Expr:
        steps = x.centered(element)
        if is_tanh:
            inside = gemmlowp.shift_right(gemmlowp.tanh(to_q4.times(steps), 4), 24)
        else:
            inside = gemmlowp.shift_right(gemmlowp.logistic(to_q4.times(steps), 4), 23) - 128
        return where(steps <= -radius, levels.low, where(steps >= radius, levels.high, levels.saturated(inside)))

    return byte_table(node, tabulate(formula, EVERY_BYTE), x.value)


@integer_kernel("HARD_SWISH")
def _integer_hard_swish(node: TfliteNode, x: Operand) -> Value | None:
    """In 16-bit arithmetic, with 15 fraction bits."""
    if x.dtype != I8:
        return None
    fine_scale, levels = x.scale / 128, node.output.levels
    to_output, to_gate = Multiplier.of(fine_scale / node.output.scale), Multiplier.of(fine_scale / F32.type(3 / 32768))
    ops.require(to_output.exponent <= 0, "the scale of its output is too fine")

    def times(number: Expr, multiplier: Multiplier) -> Expr:
        return (number * min((int(multiplier.mantissa) + 2**15) >> 16, 2**15 - 1) + 2**14) >> 15

    def shifted(number: Expr, bits: int) -> Expr:
        return clamp(number << min(bits, 16), -32768, 32767) if bits >= 0 else gemmlowp.shift_right(number, -bits)

    def formula(element: Expr) -> Expr:
        fine, exponent = x.centered(element) << 7, int(to_gate.exponent)
        gate = shifted(times(shifted(fine, max(exponent - 1, 0)), to_gate), min(exponent, 1))
        product = ((gate + 2**15) >> 1) * times(fine, to_output) / 2**15
        return levels.saturated(shifted(product, int(to_output.exponent)) + levels.zero_point)

    return byte_table(node, tabulate(formula, EVERY_BYTE), x.value)
