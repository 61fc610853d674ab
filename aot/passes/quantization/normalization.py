"""Layer and RMS normalisation in fixed point.

With n elements in a row, their sum S and their sum of squares Q, the result is (x - S / n) * n / sqrt(V), where
V = n * Q - S * S + epsilon * n * n. Each row gets an integer gain and offset, and each element one multiply-add.
"""

import math
from dataclasses import dataclass

from aot import ops
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, literal
from aot.ir.types import F32, I8, I16, I32, I64
from aot.passes.quantization.operands import Quantized, integers_behind
from aot.reference import elements

_LONGEST_FOR_ONE_GAIN = 4096
_ROOT_BITS = 29
"""Fraction bits of an inverse square root."""
_FIRST_GUESS = (2.6707, -3.2850, 1.6385)
"""A parabola that is within 2.5% of 1 / sqrt(m), for m from a quarter to one."""


def integer_normalization(real: Value) -> Quantized | None:
    """The result of a `normalize` of dequantised integers, as finely scaled int32."""
    node = real.made_by(ops.Normalize)
    source = integers_behind(node.inputs[0]) if node and node.epilogue is None else None
    if not node or not source or not source.keeps_order or source.integers.dtype not in (I8, I16):
        return None
    x = source.integers
    count = math.prod(x.shape[axis] for axis in node.axes)
    zero_point = None if node.center else int(elements(source.zero_point).item())
    row = _Row(count, 8 * x.dtype.itemsize, node.epsilon / elements(source.scale).item() ** 2, zero_point)
    if count < 2 or not 0 < row.epsilon < 2.0**62 or row.variance_bits < 0:
        return None
    with ops.standing_for(node.origin):
        result, unit = _normalized(x, node.axes, row)
    return Quantized(result, constant(unit, F32), constant(0, I32)).holding(result)


@dataclass(frozen=True)
class _Row:
    count: int
    bits: int
    epsilon: float
    """In squared steps of the input."""
    zero_point: int | None
    """What RMS normalisation subtracts in place of the mean."""

    @property
    def variance_bits(self) -> int:
        """The fraction bits of V, an even number."""
        return (62 - math.frexp(self.count**2 * (4**self.bits + self.epsilon))[1]) // 2 * 2

    @property
    def gain_shift(self) -> int:
        """Keeps results, which can reach sqrt(n) deviations, below 2^30."""
        return math.ceil(31 - (self.variance_bits + math.log2(self.count)) / 2)

    @property
    def unit(self) -> float:
        """What a result of 1 stands for, with the `gain`."""
        return float(self.count * 2.0 ** (self.variance_bits / 2 + self.gain_shift - _ROOT_BITS - 31.5))

    def variance(self, total: Expr, squares: Expr) -> Expr:
        """V. Only a constant row, whose result is zero with any gain, is below the floor of n - 1."""
        n, total, squares = self.count, total.cast(I64), squares.cast(I64)
        if self.zero_point is None:
            exact = squares * n - total * total
        else:
            exact = (squares - total * (2 * self.zero_point) + n * self.zero_point**2) * n
        epsilon = round(math.ldexp(self.epsilon * n * n, self.variance_bits))
        return call("max", (exact << self.variance_bits) + epsilon, (n - 1) << self.variance_bits)

    def gain(self, variance: Expr) -> Expr:
        shift = self.gain_shift - _spare_pairs(variance)
        return (_inverse_root(variance, steps=2) + (literal(1, I32) << shift >> 1)) >> shift

    def power_of_two_gain(self, variance: Expr) -> Expr:
        """Twice the `gain`, without the inverse root's mantissa."""
        return literal(1, I32) << (_spare_pairs(variance) + (_ROOT_BITS + 1 - self.gain_shift))

    def offset(self, total: Expr, gain: Expr) -> Expr:
        """Minus the mean or the zero point, times the gain."""
        if self.zero_point is not None:
            return gain * -self.zero_point
        whole = total / self.count
        fraction = ((total - whole * self.count).cast(I64) * round(2**62 / self.count) >> 31).cast(I32)
        return -(whole * gain + ((fraction.cast(I64) * gain.cast(I64) + 2**30) >> 31).cast(I32))


def _normalized(x: Value, axes: tuple[int, ...], row: _Row) -> tuple[Value, float]:
    """The integers, and their scale."""
    wide = I32 if row.count * 4 ** (row.bits - 1) < 2**31 else I64
    total = ops.reduce(x, "add", axes)
    squares = ops.reduce(ops.compute(lambda each: (each.cast(I32) * each.cast(I32)).cast(wide), x), "add", axes)
    variance = ops.compute(row.variance, total, squares)
    one_gain = row.bits == 8 and row.count <= _LONGEST_FOR_ONE_GAIN
    gain = ops.compute(row.gain if one_gain else row.power_of_two_gain, variance)
    offset = ops.compute(row.offset, total, gain)
    # The product may wrap, but the sum is in range.
    centered = ops.compute(lambda each, factor, addend: each.cast(I32) * factor + addend, x, gain, offset)
    if one_gain:
        return centered, row.unit
    # A whole number is too coarse a gain here, so its mantissa follows. Doubled, that must stay below 2^31.
    mantissa = ops.compute(lambda v: call("min", _inverse_root(v, steps=3), 2**30 - 1) << 1, variance)
    return ops.scalar("mulhi", centered, mantissa), row.unit * 2


def _spare_pairs(x: Expr) -> Expr:
    """How many pairs of bits a positive int64 can be shifted left."""
    return (call("clz", x).cast(I32) - 1) >> 1


def _inverse_root(x: Expr, steps: int) -> Expr:
    """Of the mantissa of a positive int64, taken from a quarter to one. Each step of Newton's doubles its bits."""
    mantissa = (x << (_spare_pairs(x) * 2).cast(I64) >> 32).cast(I32)
    a, b, c = (round(math.ldexp(number, _ROOT_BITS - 1 + power)) for power, number in enumerate(_FIRST_GUESS))
    root = (call("mulhi", call("mulhi", mantissa, c) + b, mantissa) + a) << 1
    for _ in range(steps):
        nearly_one = call("mulhi", call("mulhi", mantissa, root) << 2, root)
        root = root + call("mulhi", root, (2**27 - nearly_one) << 4)
    return root
