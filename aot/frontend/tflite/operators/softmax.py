"""Operators that normalise each row."""

import math

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels, Multiplier
from aot.frontend.tflite.arithmetic import gemmlowp
from aot.frontend.tflite.arithmetic.curves import on_curve, pieces
from aot.frontend.tflite.arithmetic.shortcuts import tabulate
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import F32, I8, I16, I32

_SUM_BITS = 12
"""The integer bits of a row's sum of exponentials."""
_LONGEST_ROW = 2**_SUM_BITS - 1


def _last_axis(x: Operand) -> int:
    ops.require(x.rank, "it cannot take a scalar")
    return x.rank - 1


@operator("SOFTMAX", "LOG_SOFTMAX")
def _softmax(node: TfliteNode, x: Operand) -> Value:
    beta, real = node["beta"] if node.op_type == "SOFTMAX" else 1, x.real
    scores = real if beta == 1 else ops.compute(lambda score: score * beta, real)
    return ops.softmax(scores, _last_axis(x), log=node.op_type == "LOG_SOFTMAX")


def _distances(x: Operand) -> Value:
    """How many steps each element is below the largest of its row."""
    largest = ops.reduce(x.value, "max", [_last_axis(x)])
    return ops.compute(lambda v, top: top.cast(I32) - v.cast(I32), x.value, largest)


def _to_q5(x: Operand, beta: float) -> Multiplier:
    ops.require(beta >= 0, f"its beta is {beta}")
    return Multiplier.of(min(beta * float(x.scale) * 2**26, gemmlowp.ONE))


def _farthest(to_q5: Multiplier) -> int:
    """Elements that are further below the largest take no part."""
    return min(math.floor(math.ldexp(31, 26 - int(to_q5.exponent))), 255)


def _exponentials(node: TfliteNode, distances: Value, to_q5: Multiplier) -> tuple[Value, Value]:
    """Q0, and each row's sum."""

    def power(distance: Expr) -> Expr:
        return where(distance <= _farthest(to_q5), gemmlowp.exp_of_negative(to_q5.times(-distance), 5), 0)

    table = tabulate(power, np.arange(256, dtype=I32))
    last = 255 if node.scope.options.updatable else min(int(np.count_nonzero(table)), 255)
    powers = ops.gather(constant(table[: last + 1]), ops.compute(lambda d: clamp(d, 0, last), distances))
    terms = ops.compute(lambda p: ((p >> (_SUM_BITS - 1)) + 1) >> 1, powers)
    return powers, ops.reduce(terms, "add", [distances.rank - 1])


@integer_kernel("SOFTMAX")
def _integer_softmax(node: TfliteNode, x: Operand) -> Value | None:
    if x.dtype == I16:
        return _softmax_of_int16(node, x) if x.shape[_last_axis(x)] < 2**16 else None
    if x.shape[_last_axis(x)] > _LONGEST_ROW:
        return None
    ops.require(node.output.dtype in (I8, I16), f"it cannot give {node.output.dtype}")
    levels = Levels.of(node.output.dtype)
    powers, sums = _exponentials(node, _distances(x), _to_q5(x, node["beta"]))
    inverses, shifts = (ops.compute(lambda s, k=k: gemmlowp.reciprocal(s, _SUM_BITS)[k], sums) for k in range(2))

    def share(power: Expr, inverse: Expr, shift: Expr) -> Expr:
        halves = gemmlowp.times(power, inverse) >> (shift + 30 - 8 * levels.dtype.itemsize)
        return call("min", ((halves + 1) >> 1) + levels.low, levels.high).cast(levels.dtype)

    return ops.compute(share, powers, inverses, shifts)


def _softmax_of_int16(node: TfliteNode, x: Operand) -> Value:
    """One curve gives exp from -10 to 0, and another 1 / (1 + x) from 0 to 1."""
    exp = pieces(lambda v: np.exp(v.astype(np.float64)), (10 / 65535, 32767), (2 / 65535, 0))
    inverse = pieces(lambda v: 1 / (1 + v), (1 / 65535, -32768), (2 / 65535, 0))
    multiplier = Multiplier.of(float(x.scale) * node["beta"] / (10 / 65535))
    powers = on_curve(exp, ops.compute(lambda d: multiplier.times(-d, Levels.of(I16, 32767)), _distances(x)))
    sums = ops.reduce(powers, "add", [x.rank - 1])

    def fraction(total: Expr) -> Expr:
        normalized = total << (gemmlowp.leading_zeros(total) - 1)
        return Levels.of(I16).saturated((((normalized >> 13) + 1) >> 1) - (3 << 15))

    def share(power: Expr, factor: Expr, shift: Expr) -> Expr:
        return clamp(((power.cast(I32) * factor.cast(I32) >> shift) + 1) >> 1, 0, 32767).cast(I16)

    shifts = ops.compute(lambda total: 30 - gemmlowp.leading_zeros(total), sums)
    return ops.compute(share, powers, on_curve(inverse, ops.compute(fraction, sums)), shifts)


@integer_kernel("LOG_SOFTMAX")
def _integer_log_softmax(node: TfliteNode, x: Operand) -> Value | None:
    if x.record.type_name != "int8" or x.shape[_last_axis(x)] > _LONGEST_ROW:
        return None
    ops.require(x.scale, "the scale of its input is zero")
    to_q5, distances = _to_q5(x, 1), _distances(x)
    from_q5 = Multiplier.of(math.ldexp(1 / float(to_q5.mantissa), 31 - int(to_q5.exponent)))
    logarithms = ops.compute(
        lambda total: gemmlowp.logarithm(total, _SUM_BITS, 5), _exponentials(node, distances, to_q5)[1]
    )

    def formula(distance: Expr, logarithm: Expr) -> Expr:
        difference = -distance
        least = call("max", from_q5.times(logarithm - 2**31), -_farthest(to_q5) - 1)
        steps = gemmlowp.shift_right(to_q5.times(difference) - logarithm, 22) + 127
        return where(difference > least, Levels.of(I8).saturated(steps), -128)

    return ops.compute(formula, distances, logarithms)


@operator("L2_NORMALIZATION")
def _l2_normalization(node: TfliteNode, x: Operand) -> Value:
    real = x.real
    sums = ops.reduce(ops.compute(lambda v: v * v, real), "add", [_last_axis(x)])
    return ops.scalar("div", real, ops.compute(lambda total: call("max", call("sqrt", total), F32.type(1e-6)), sums))


@integer_kernel("L2_NORMALIZATION")
def _integer_l2_normalization(node: TfliteNode, x: Operand) -> Value | None:
    if x.dtype != I8:
        return None
    sums = ops.reduce(ops.compute(lambda v: x.centered(v) * x.centered(v), x.value), "add", [_last_axis(x)])
    roots, shifts = (ops.compute(lambda total, k=k: gemmlowp.inverse_root(total)[k], sums) for k in range(2))

    def formula(element: Expr, root: Expr, shift: Expr) -> Expr:
        if x.is_unsigned:
            return Levels.of(I8).saturated(gemmlowp.scaled(x.centered(element) << 7, root, -shift))
        return Levels.of(I8).saturated(gemmlowp.scaled(x.centered(element), root, 7 - shift))

    return ops.compute(formula, x.value, roots, shifts)
