"""The one rounding rule: floor(value + 1/2), computed in integers with one final shift.

Each form takes a value in steps of the output, and declines if it could overflow or, before rounding, be more
than `TOLERANCE` steps off for any input.
"""

import math
from dataclasses import dataclass

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import Expr, call
from aot.ir.types import I32, I64, INT32_MAX
from aot.ops.requantize import requantize
from aot.passes.quantization.affine import Affine
from aot.passes.quantization.chains import FloatRange, MapChain, largest_magnitude

TOLERANCE = 2.0**-12
_UPDATABLE_TOLERANCE = 2.0**-6
"""So wide that no likely scales need another form."""
_FLOAT64_NOISE = 2.0**-30
_WIDE_TOLERANCE = 2.0**-9
"""For a 16-bit result. float32 itself is only good to 2^-8 of a step there."""


@dataclass(frozen=True)
class OutputRange:
    """An output's zero point, and the integers that it saturates to."""

    zero_point: int
    low: int
    high: int
    ties_to_even: bool = False
    """For sums that are exact, and so often on a tie that the difference shows."""

    @property
    def tolerance(self) -> float:
        return _WIDE_TOLERANCE if self.high - self.low > 255 else TOLERANCE

    @property
    def reach(self) -> int:
        """How many steps from zero a value is saturated for certain."""
        return max(abs(self.low - self.zero_point), abs(self.high - self.zero_point)) + 1


@dataclass(frozen=True)
class HighProduct:
    """(mulhi(x << left, multiplier) + c) >> right. As c is whole, dropping the low half changes no result."""

    multiplier: Array
    left: int
    right: int

    @staticmethod
    def shifting(factor: Array, left: int, right: int) -> "HighProduct":
        return HighProduct(np.clip(np.rint(np.ldexp(factor, 32 + right - left)), -INT32_MAX, INT32_MAX), left, right)

    @staticmethod
    def nearest(factor: Array, levels: OutputRange) -> "HighProduct":
        """With a left shift only for factors of a quarter and more."""
        right = min(max(_headroom(factor), 1), 29 - abs(levels.zero_point).bit_length())
        return HighProduct.shifting(factor, max(right - _headroom(factor), 0), right)

    @property
    def factor(self) -> Array:
        return np.asarray(np.ldexp(self.multiplier, self.left - self.right - 32))

    def takes(self, bounds: FloatRange) -> bool:
        return bool(max(largest_magnitude(bounds).max(), 1) < 2.0 ** (31 - self.left))

    def addend(
        self, factor: Array, offset: Array, bounds: FloatRange, levels: OutputRange, slack: float = 0
    ) -> Array | None:
        """What to add to x for the result to be x * factor + offset, with at most `slack` more steps of error."""
        middle, spread = _unsaturated(factor, offset, bounds, levels)
        wanted = middle * factor + offset
        addend = np.rint(wanted / np.where(self.factor, self.factor, np.inf) - middle)
        # The model's own bias, which is usually whole, keeps exact ties exact.
        own = np.rint(offset / np.where(factor, factor, np.inf))

        def error(candidate: Array) -> Array:
            return np.asarray(np.abs((middle + candidate) * self.factor - wanted))

        addend = np.where(error(own) <= np.maximum(error(addend), TOLERANCE / 2), own, addend)
        drift = spread * np.abs(self.factor - factor)
        close = drift.max() <= TOLERANCE and (drift + error(addend)).max() <= TOLERANCE + slack
        fits = self.takes((bounds[0] + addend, bounds[1] + addend)) and np.abs(addend).max() <= INT32_MAX
        return addend if close and fits else None

    def product(self, chain: MapChain, x: Expr) -> Expr:
        return call("mulhi", x << self.left if self.left else x, chain.constant(self.multiplier, I32))

    def applied(self, chain: MapChain, x: Expr, levels: OutputRange) -> Expr:
        multiplier = chain.constant(self.multiplier, I32)
        return requantize(
            x,
            multiplier,
            left=self.left,
            right=self.right,
            zero_point=levels.zero_point,
            low=levels.low,
            high=levels.high,
        )


def _headroom(factor: Array) -> int:
    """How far a factor can be shifted left and still be a multiplier, which is less than a half."""
    return -math.frexp(np.abs(factor).max())[1] - 1


def _unsaturated(factor: Array, offset: Array, bounds: FloatRange, levels: OutputRange) -> tuple[Array, Array]:
    """The middle and half the width of the x that matter. Every form is monotonic, so the others saturate."""
    slope = np.where(factor, factor, np.finfo(np.float32).tiny)
    ends = [np.clip((sign * levels.reach - offset) / slope, *bounds) for sign in (-1, 1)]
    return (ends[0] + ends[1]) / 2, np.abs(ends[1] - ends[0]) / 2


def rounded(chain: MapChain, steps: Affine, levels: OutputRange) -> Expr | None:
    """The cheapest integer expression for the rounded value plus the zero point. Only `requantize` saturates it."""
    of_bytes = all(term.dtype.itemsize == 1 for term in steps.factors)
    forms = (
        _sum_of_products(chain, steps, levels, I32) if of_bytes or not chain.updatable else None,
        _high_product(chain, steps, levels),
        _sum_of_high_products(chain, steps, levels),
        _sum_of_products(chain, steps, levels, I64),
    )
    return next((form for form in forms if form is not None), None)


def _tolerance(chain: MapChain) -> float:
    return _UPDATABLE_TOLERANCE if chain.updatable else TOLERANCE


def _high_product(chain: MapChain, steps: Affine, levels: OutputRange) -> Expr | None:
    if len(steps.factors) != 1:
        return None
    ((term, factor),) = steps.factors.items()
    form = HighProduct.nearest(factor, levels)
    addend = form.addend(factor, steps.offset, chain.bounds(term), levels)
    if addend is None or term.dtype == I64:
        return None
    x = term.cast(I32) + chain.constant(addend, I32) if addend.any() or chain.updatable else term.cast(I32)
    return form.applied(chain, x, levels)


def _sum_of_high_products(chain: MapChain, steps: Affine, levels: OutputRange) -> Expr | None:
    """(mulhi(a << La, Ma) + mulhi(b << Lb, Mb) + ... + c) >> s, for any offset and for 16-bit operands."""
    bounds = {term: chain.bounds(term) for term in steps.factors}
    offset = steps.offset + levels.zero_point + 0.5
    right = min(fraction_bits(steps, bounds, offset, I32), most_product_bits(steps, bounds))
    if right < 0 or not bounds or any(term.dtype == I64 for term in bounds):
        return None
    # Each product loses up to one unit, of which the addend gives half back. Only the last loss is harmless.
    addend = np.rint(np.ldexp(offset, right) + (len(bounds) - 1) / 2)
    error = np.abs(np.ldexp(addend - (len(bounds) - 1) / 2, -right) - offset) + (len(bounds) - 1) / 2 * 2.0**-right
    total = chain.constant(addend, I32)
    for term, factor in steps.factors.items():
        form = HighProduct.shifting(factor, spare_bits(bounds[term]), right)
        error = error + largest_magnitude(bounds[term]) * np.abs(form.factor - factor)
        total = form.product(chain, term.cast(I32)) + total
    return total >> right if error.max() <= max(_tolerance(chain), levels.tolerance) else None


def spare_bits(bounds: FloatRange) -> int:
    """How far an int32 can be shifted left."""
    return max(31 - math.frexp(max(largest_magnitude(bounds).max(), 1))[1], 0)


def most_product_bits(steps: Affine, bounds: dict[Expr, FloatRange]) -> int:
    """The fraction bits that a high product can give each term."""
    return min((spare_bits(bounds[term]) + _headroom(factor) for term, factor in steps.factors.items()), default=0)


def fraction_bits(steps: Affine, bounds: dict[Expr, FloatRange], offset: Array, dtype: DType) -> int:
    """How many a sum has room for."""
    largest = np.abs(offset) + sum(
        np.maximum(largest_magnitude(bounds[t]), 1) * np.abs(f) for t, f in steps.factors.items()
    )
    return 8 * dtype.itemsize - 1 - math.frexp(np.max(largest) + 1)[1]


def _sum_of_products(chain: MapChain, steps: Affine, levels: OutputRange, dtype: DType) -> Expr | None:
    """(a * Ma + b * Mb + ... + c) >> s"""
    bounds = {term: chain.bounds(term) for term in steps.factors}
    offset = steps.offset + levels.zero_point + 0.5
    most = fraction_bits(steps, bounds, offset, dtype)
    if most < 0 or any(term.dtype.itemsize > dtype.itemsize for term in bounds):
        return None
    multipliers = {term: np.rint(np.ldexp(factor, most)) for term, factor in steps.factors.items()}
    misses = {term: factor - np.ldexp(multipliers[term], -most) for term, factor in steps.factors.items()}
    exact = offset + sum(miss * (bounds[term][0] + bounds[term][1]) / 2 for term, miss in misses.items())
    addend = np.floor(np.ldexp(exact, most) + 0.5)
    drift = sum(np.abs(miss) * (bounds[term][1] - bounds[term][0]) / 2 for term, miss in misses.items())
    if np.max(drift + np.abs(np.ldexp(addend, -most) - exact)) > max(_tolerance(chain), levels.tolerance):
        return None
    if chain.updatable:
        products = (term.cast(dtype) * chain.constant(multiplier, dtype) for term, multiplier in multipliers.items())
        return sum(products, chain.constant(addend, dtype)) >> most
    # Whole factors need no shift, and a factor of one no product.
    common = math.gcd(1 << most, *(int(np.gcd.reduce(m.astype(I64), None)) for m in multipliers.values()))
    spare = common.bit_length() - 1
    total = None
    for term, multiplier in multipliers.items():
        scaled = multiplier.astype(I64) >> spare
        product = term.cast(dtype) if (scaled == 1).all() else term.cast(dtype) * chain.constant(scaled, dtype)
        total = product if total is None else total + product
    addend = addend.astype(I64) >> spare
    if total is None:
        return chain.constant(addend, dtype)
    total = total + chain.constant(addend, dtype) if addend.any() else total
    if most <= spare:
        return total
    shift = most - spare
    is_exact = np.max(drift + np.abs(np.ldexp(addend, -shift) - exact)) < _FLOAT64_NOISE
    if levels.ties_to_even and is_exact:
        # A tie that has gone up to an odd step goes back down.
        step = total >> shift
        total = total - ((~step if levels.zero_point % 2 else step) & 1)
    return total >> shift
