"""The fixed-point functions that TensorFlow Lite takes from gemmlowp, on int32.

Qn has n integer bits and 31 - n fraction bits. A product of Qa and Qb is Q(a + b).
"""

import math

from aot.ir.expr import Expr, call, literal, where
from aot.ir.types import I32
from aot.ops.requantize import rounded_shift

ONE = 2**31 - 1
"""The nearest that Q0 comes."""


def fixed_point(number: float, integer_bits: int = 0) -> Expr:
    return literal(round(number * 2 ** (31 - integer_bits)), I32)


def times(a: Expr, b: Expr) -> Expr:
    return call("mulq31", a, b)


def shift_right(x: Expr, bits: Expr | int) -> Expr:
    """To the nearest, with ties away from zero."""
    return rounded_shift(x, bits if isinstance(bits, Expr) else literal(bits, I32))


def shift_left(x: Expr, bits: int) -> Expr:
    """Saturates."""
    most = ONE >> bits
    return where(x > most, ONE, call("max", x, -most - 1) << bits)


def leading_zeros(x: Expr) -> Expr:
    return call("clz", x)


def exp_of_negative(x: Expr, integer_bits: int) -> Expr:
    """Q0. A Taylor series covers the last quarter, and each higher bit is a constant factor."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    rest = (x & (quarter - 1)) - quarter
    offset = shift_left(rest, integer_bits) + fixed_point(1 / 8)
    square = times(offset, offset)
    cube, fourth = times(square, offset), times(square, square)
    series = offset + shift_right(times(shift_right(fourth, 2) + cube, fixed_point(1 / 3)) + square, 1)
    result = fixed_point(math.exp(-1 / 8)) + times(fixed_point(math.exp(-1 / 8)), series)
    for power in range(-2, min(integer_bits, 5)):
        has_bit = ((rest - x) & (1 << (fraction_bits + power))) > 0
        result = where(has_bit, times(result, fixed_point(math.exp(-(2.0**power)))), result)
    return where(call("eq", x, 0), ONE, result)


def _two_over_one_plus(x: Expr) -> Expr:
    """Q2, of a Q0 that is not negative, by Newton's method."""
    half = (x >> 1) + 2**30
    result = fixed_point(48 / 17, 2) + times(half, fixed_point(-32 / 17, 2))
    for _ in range(3):
        result = result + (times(result, fixed_point(1, 2) - times(half, result)) << 2)
    return result


def one_over_one_plus(x: Expr) -> Expr:
    return shift_left(_two_over_one_plus(x), 1)


def reciprocal(x: Expr, integer_bits: int) -> tuple[Expr, Expr]:
    """Of a positive number: a Q0, and how far to shift that right."""
    zeros = leading_zeros(x)
    return one_over_one_plus((x << zeros) & ONE), integer_bits - zeros


def logistic(x: Expr, integer_bits: int) -> Expr:
    upper = one_over_one_plus(exp_of_negative(-call("abs", x), integer_bits))
    return where(x > 0, upper, where(x < 0, ONE - upper, fixed_point(1 / 2)))


def tanh(x: Expr, integer_bits: int) -> Expr:
    power = exp_of_negative(-call("abs", x), integer_bits + 1)
    return call("sign", x) * shift_left(_two_over_one_plus(power) - fixed_point(1, 2), 2)


def inverse_root(x: Expr) -> tuple[Expr, Expr]:
    """Of a whole number: a Q0, and how far to shift that right."""
    pairs = ((leading_zeros(x) - 1) >> 1) - 1
    scaled = where(pairs < 0, x >> 2, x << 2 * pairs)
    half, root = shift_right(scaled >> 1, 1), fixed_point(1, 3)
    for _ in range(5):
        cube = shift_left(times(times(root, root), root), 6)
        root = shift_left(times(fixed_point(3 / 2, 3), root) - times(half, cube), 3)
    root, shift = times(root, fixed_point(math.sqrt(1 / 2))), 11 - pairs
    return where(x <= 1, ONE, root << call("max", -shift, 0)), where(x <= 1, 0, call("max", shift, 0))


def scaled(x: Expr, mantissa: Expr, exponent: Expr) -> Expr:
    """`Multiplier.times`, for a multiplier that comes at run time."""
    return shift_right(times(x << call("max", exponent, 0), mantissa), call("min", call("max", -exponent, 0), 31))


def logarithm(x: Expr, integer_bits: int, result_bits: int) -> Expr:
    """Of a number from 1 up. Whole and half powers of two bring it near 2 ** -0.25, for a rational function."""
    bits, fourth_root = result_bits + 1, 2**0.25

    def power(shift: Expr, change: float) -> Expr:
        return shift_left(integer_bits - shift, 31 - bits) + fixed_point(change, bits)

    shift, other_shift = leading_zeros(x) - 1, leading_zeros(times(x, fixed_point(2**-0.5))) - 1
    first = shift_left(times(x << shift, fixed_point(2**-0.5)), 1)
    near = call("min", first, where(other_shift > shift, ONE, x << other_shift))
    powers = call("max", power(shift + 1, 1 / 4), power(other_shift, -1 / 4))
    middle = fixed_point(1 / fourth_root)
    mean, difference = (near >> 1) + (middle >> 1) + ((near | middle) & 1), (near - middle) * 2
    square = times(difference, difference)
    numerator = times(difference, near) + times(times(difference, square), fixed_point(11 / 240 * fourth_root))
    factor = fixed_point(2 / fourth_root - fourth_root) + difference + times(fixed_point(fourth_root / 20), square)
    denominator = times(mean, factor) + times(fixed_point(fourth_root / 4), difference)
    fraction = times(shift_right(numerator, bits), one_over_one_plus(denominator))
    return shift_left(times(powers, fixed_point(math.log(2))) + fraction, 1)
