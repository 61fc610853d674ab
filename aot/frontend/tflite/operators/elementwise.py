"""Arithmetic, comparisons and logic."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Multiplier
from aot.frontend.tflite.arithmetic import gemmlowp
from aot.frontend.tflite.arithmetic.shortcuts import elementwise
from aot.frontend.tflite.fused import activated, activated_levels
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Value
from aot.ir.expr import Expr, call, literal, where
from aot.ir.types import I8, I32, is_float


def _floor_div(a: Expr, b: Expr) -> Expr:
    return call("floor", a / b) if is_float(a.dtype) else (a - call("mod", a, b)) / b


def _atan2(y: Expr, x: Expr) -> Expr:
    def has_sign(number: Expr) -> Expr:
        return (number < 0) | (1 / number < 0)

    angle = where(call("eq", y, 0), y, call("atan", y / x))
    return where(has_sign(x), where(has_sign(y), angle - np.pi, angle + np.pi), angle)


_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a - b,
    "MUL": lambda a, b: a * b,
    "DIV": lambda a, b: a / b,
    "POW": lambda a, b: call("pow", a, b),
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": lambda a, b: call("mod", a, b),
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) * (a - b),
    "ATAN2": _atan2,
    "LOGICAL_AND": lambda a, b: a & b,
    "LOGICAL_OR": lambda a, b: a | b,
    "BITWISE_XOR": lambda a, b: a ^ b,
    "RIGHT_SHIFT": lambda a, b: a >> call("max", b, 0),
}

_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "EQUAL": lambda a, b: call("eq", a, b),
    "NOT_EQUAL": lambda a, b: ~call("eq", a, b),
    "LESS": lambda a, b: a < b,
    "LESS_EQUAL": lambda a, b: a <= b,
    "GREATER": lambda a, b: a > b,
    "GREATER_EQUAL": lambda a, b: a >= b,
}


@operator(*_BINARY, *_COMPARISONS)
def _binary(node: TfliteNode, a: Operand, b: Operand) -> Value:
    return activated(node, ops.compute((_BINARY | _COMPARISONS)[node.op_type], a.real, b.real))


@operator("MAXIMUM", "MINIMUM")
def _extreme(node: TfliteNode, a: Operand, b: Operand) -> Value:
    return ops.scalar("max" if node.op_type == "MAXIMUM" else "min", a.value, b.value)


@operator("ADD_N")
def _add_n(node: TfliteNode, first: Operand, *others: Operand) -> Value:
    return reduce(lambda a, b: ops.scalar("add", a, b), (x.real for x in others), first.real)


@operator("SELECT", "SELECT_V2")
def _select(node: TfliteNode, condition: Operand, a: Operand, b: Operand) -> Value:
    flags = condition.value
    if node.op_type == "SELECT" and flags.rank == 1:  # it chooses whole rows
        flags = ops.reshape(flags, (flags.size, *[1] * (a.rank - 1)))
    return ops.scalar("where", flags, a.value, b.value)


def _check_alike(*operands: Operand) -> None:
    ops.require(len({x.record.type_name for x in operands}) == 1, "its inputs differ in type")


def _aligned(node: TfliteNode, x: Operand, bits: int, step: np.floating[Any]) -> Callable[[Expr], Expr]:
    """Brings an operand to a scale of `step / 2 ** bits`. The multiplier is derived in the type of `step`."""
    ops.require(step, "the scales of its inputs are zero")
    multiplier = Multiplier.of(x.scale / step)
    if x.scale == step / 2 and bits and not node.scope.options.updatable:
        return lambda element: x.centered(element) << (bits - 1)
    return lambda element: multiplier.times(x.centered(element) << bits)


@integer_kernel("ADD", "SUB")
def _integer_add(node: TfliteNode, a: Operand, b: Operand) -> Value:
    _check_alike(a, b)
    levels, scale = activated_levels(node), float(node.output.scale)
    precision = np.float32 if node.op_type == "SUB" and not a.is_unsigned else np.float64
    bits, step = 20 if a.dtype == I8 else 15, precision(2 * max(a.scale, b.scale))
    left, right = _aligned(node, a, bits, step), _aligned(node, b, bits, step)
    multiplier = Multiplier.of(step / (2**bits * scale))
    slopes = float(a.scale) / scale, float(b.scale) / scale * (1 if node.op_type == "ADD" else -1)
    combined = _BINARY[node.op_type]
    return elementwise(
        node, lambda x, y: multiplier.times(combined(left(x), right(y)), levels), a, b, slopes=slopes, levels=levels
    )


@integer_kernel("ADD_N")
def _integer_add_n(node: TfliteNode, first: Operand, *others: Operand) -> Value:
    """Every input is taken to have the first one's scale and zero point.

    TensorFlow Lite Micro starts the sum from a stored 0, not from the zero point.
    """
    _check_alike(first, *others)
    multiplier = Multiplier.of(np.divide(float(first.scale), 2**19 * float(node.output.scale)))
    total = reduce(
        lambda a, b: ops.scalar("add", a, b), (ops.compute(first.centered, x.value) for x in (first, *others))
    )
    return ops.compute(lambda steps: multiplier.times((steps - first.zero_point) << 19, node.output.levels), total)


@integer_kernel("MUL")
def _integer_mul(node: TfliteNode, a: Operand, b: Operand) -> Value:
    _check_alike(a, b)
    levels = activated_levels(node)
    multiplier = Multiplier.of(float(a.scale) * float(b.scale) / float(node.output.scale))
    return elementwise(node, lambda x, y: multiplier.times(a.centered(x) * b.centered(y), levels), a, b, levels=levels)


@integer_kernel("DIV")
def _integer_div(node: TfliteNode, a: Operand, b: Operand) -> Value:
    _check_alike(a, b)
    levels = activated_levels(node)
    multiplier = Multiplier.of(a.scale / (b.scale * node.output.scale))

    def formula(x: Expr, y: Expr) -> Expr:
        dividend, divisor = a.centered(x) * call("sign", b.centered(y)), call("abs", b.centered(y))
        inverse, shift = gemmlowp.reciprocal(call("max", divisor, 1), 31)
        headroom = gemmlowp.leading_zeros(where(dividend < 0, ~dividend, dividend)) - 1
        quotient = gemmlowp.times(dividend << headroom, inverse)
        mantissa = literal(multiplier.mantissa, I32)
        steps = gemmlowp.scaled(quotient, mantissa, int(multiplier.exponent) - shift - headroom)
        return levels.saturated(steps + levels.zero_point)

    return elementwise(node, formula, a, b, levels=levels)


@integer_kernel("SQUARED_DIFFERENCE")
def _integer_squared_difference(node: TfliteNode, a: Operand, b: Operand) -> Value:
    _check_alike(a, b)
    levels = activated_levels(node)
    bits, step = 7 if a.dtype == I8 else 0, 2 * np.float64(max(a.scale, b.scale))
    left, right = _aligned(node, a, bits, step), _aligned(node, b, bits, step)
    multiplier = Multiplier.of(step * step / (4**bits * float(node.output.scale)))
    squared = _BINARY[node.op_type]
    return elementwise(node, lambda x, y: multiplier.times(squared(left(x), right(y)), levels), a, b, levels=levels)


@integer_kernel(*_COMPARISONS)
def _integer_comparison(node: TfliteNode, a: Operand, b: Operand) -> Value:
    """In 256ths, and so numbers that are nearer than that may count as equal."""
    _check_alike(a, b)
    compared = _COMPARISONS[node.op_type]
    if a.dtype != I8:
        return ops.compute(compared, a.value, b.value)
    left, right = (_aligned(node, x, 8, np.float64(1)) for x in (a, b))
    return ops.compute(lambda x, y: compared(left(x), right(y)), a.value, b.value)
