"""Softmax in fixed point."""

import math

import numpy as np

from aot import ops
from aot.ir import Value, constant
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.types import ACTIVATION_TYPES, F32, I32, I64, U8
from aot.passes.quantization.operands import Quantized, integers_behind
from aot.passes.quantization.tables import every_value, gather_from_table
from aot.reference import elements, evaluate_expr

_HALF_POWER = (0.99999994389, -0.69314313464, 0.24017895628, -0.05529811968, 0.00920918036, -0.00094687703)
"""The polynomial that meets 2 ** -x at the Chebyshev points of [0, 1]. It is within 6e-8."""

_ONE = 30
"""Fraction bits of the exponentials and of their sum's reciprocal."""
_EXPONENT = 23
"""Fraction bits of the exponents."""
_LONGEST_IN_INT32 = 31
_LONGEST = 2**18
_LOW_BITS = 15
_FEWEST_FOR_A_TABLE = 128
"""For fewer elements, a table's kilobyte saves too little time."""
_FINEST_STEP = 2.0**-21
"""Small probabilities are up to 2^-25 off, which would be a good part of any finer step."""


def integer_softmax(node: ops.Softmax, step: float) -> Value | None:
    """The same probabilities to within about 1e-6, as dequantised integers. They will be rounded to `step`."""
    source, axis = integers_behind(node.inputs[0]), node.axis
    count = node.output.shape[axis]
    if node.log or count > _LONGEST or step < _FINEST_STEP:
        return None
    if not (source and source.keeps_order and source.integers.dtype in ACTIVATION_TYPES):
        return None
    rate = elements(source.scale).item() * math.log2(math.e)
    dropped = (count - 1).bit_length() if count <= _LONGEST_IN_INT32 else 0
    powers = _powers(source.integers, axis, rate, dropped)
    if count <= _LONGEST_IN_INT32:
        total = ops.compute(lambda narrow: narrow.cast(I64) << dropped, ops.reduce(powers, "add", [axis]))
    else:
        total = _long_sum(powers, axis)
    reciprocal = ops.compute(lambda whole: _reciprocal(whole, count), total)
    shares = ops.compute(
        lambda power, share: call("mulhi", power << dropped if dropped else power, share), powers, reciprocal
    )
    return Quantized(shares, constant(2.0 ** (32 - 2 * _ONE), F32), constant(0, I32)).real()


def _powers(x: Value, axis: int, rate: float, dropped: int) -> Value:
    """The exponential of each element's distance below the largest. A table and the polynomial give the same bits."""
    top = ops.reduce(x, "max", [axis])
    power = _shifted(_half_power(arg(0, I32), rate), dropped)
    if x.dtype.itemsize > 1 or x.size < _FEWEST_FOR_A_TABLE:
        return ops.compute(lambda element, most: power.substitute([most.cast(I32) - element.cast(I32)]), x, top)
    distances = ops.compute(lambda element, most: (most.cast(I32) - element.cast(I32)).cast(U8), x, top)
    return gather_from_table(evaluate_expr(power, [every_value(U8).astype(I32)]), distances)


def _long_sum(powers: Value, axis: int) -> Value:
    """An int64 from two sums of int32, which vectors can take: of the high bits, and of all bits with wrapping."""
    if powers.shape[axis] > 2 ** (31 - _LOW_BITS):
        return ops.reduce(ops.cast(powers, I64), "add", [axis])
    return ops.compute(
        lambda high, wrapped: (high.cast(I64) << _LOW_BITS) + (wrapped - (high << _LOW_BITS)).cast(I64),
        ops.reduce(ops.compute(lambda power: power >> _LOW_BITS, powers), "add", [axis]),
        ops.reduce(powers, "add", [axis]),
    )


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
    result = ((1 << 30) / ((total >> (_ONE - 10)).cast(I32) + 1)) << (_ONE - 20)
    error = 2.0**-10 + count * 2.0**-20
    while error > 2.0**-24:
        shortfall = (((1 << 2 * _ONE) - total * result.cast(I64)) >> _ONE).cast(I32)
        result = result + ((result.cast(I64) * shortfall.cast(I64)) >> _ONE).cast(I32)
        error *= error
    return result
