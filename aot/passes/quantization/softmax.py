"""Softmax in fixed point, without tables."""

import math

import numpy as np

from aot import ops
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, literal
from aot.ir.types import F32, I32, I64
from aot.passes.quantization.operands import STEP_TYPES, Quantized, dequantized, elements

_HALF_POWER = (0.99999994389, -0.69314313464, 0.24017895628, -0.05529811968, 0.00920918036, -0.00094687703)
"""The polynomial that meets 2 ** -x at the Chebyshev points of [0, 1]. It is within 6e-8."""

_ONE = 30
"""Fraction bits of the exponentials and of their sum's reciprocal."""
_EXPONENT = 23
"""Fraction bits of the exponents."""
_LONGEST_IN_INT32 = 31
_LONGEST = 2**18
_FINEST_STEP = 2.0**-21
"""Small probabilities are up to 2^-25 off, which would be a good part of any finer step."""


def integer_softmax(node: ops.Softmax, step: float) -> Value | None:
    """The same probabilities to within about 1e-6, as dequantised integers. They will be rounded to `step`."""
    source, axis = dequantized(node.inputs[0]), node.axis
    count = node.output.shape[axis]
    if node.log or count > _LONGEST or step < _FINEST_STEP:
        return None
    if not (source and source.keeps_order and source.integers.dtype in STEP_TYPES):
        return None
    x, rate = source.integers, elements(source.scale).item() * math.log2(math.e)
    dtype, dropped = (I32, (count - 1).bit_length()) if count <= _LONGEST_IN_INT32 else (I64, 0)
    powers = ops.compute(
        lambda element, top: _shifted(_half_power(top.cast(I32) - element.cast(I32), rate), dropped).cast(dtype),
        x,
        ops.reduce(x, "max", [axis]),
    )
    reciprocal = ops.compute(
        lambda total: _reciprocal(total.cast(I64) << dropped, count), ops.reduce(powers, "add", [axis])
    )
    shares = ops.compute(lambda power, share: call("mulhi", power.cast(I32) << dropped, share), powers, reciprocal)
    return Quantized(shares, constant(2.0 ** (32 - 2 * _ONE), F32), constant(0, I32)).real()


def _shifted(x: Expr, bits: int) -> Expr:
    return (x + (1 << (bits - 1))) >> bits if bits else x


def _half_power(distance: Expr, rate: float) -> Expr:
    """2 ** (-distance * rate), which is just under one at most."""
    rate = min(rate, _ONE + 1)
    farthest = min(math.ceil((_ONE + 1) / rate), 0xFFFF)
    left = 31 - farthest.bit_length()
    multiplier = round(math.ldexp(rate, _EXPONENT + 32 - left))
    exponent = call("mulhi", call("min", distance, farthest) << left, multiplier)
    fraction = (exponent & ((1 << _EXPONENT) - 1)) << (31 - _EXPONENT)
    # Each mulhi by the fraction also halves, which the coefficients make up for.
    *lower, highest = np.rint(np.ldexp(_HALF_POWER, _ONE + np.arange(len(_HALF_POWER))))
    power = literal(highest, I32)
    for coefficient in reversed(lower):
        power = call("mulhi", power, fraction) + coefficient
    return power >> (exponent >> _EXPONENT)


def _reciprocal(total: Expr, count: int) -> Expr:
    """Of a number from 1 to `count`: a 32-bit division for the first bits, then Newton's method."""
    result = (((1 << 30) / ((total >> (_ONE - 10)).cast(I32) + 1)) << (_ONE - 20)).cast(I64)
    error = 2.0**-10 + count * 2.0**-20
    while error > 2.0**-24:
        result = result + ((result * (((1 << 2 * _ONE) - total * result) >> _ONE)) >> _ONE)
        error *= error
    return result.cast(I32)
