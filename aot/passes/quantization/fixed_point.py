"""The one rounding rule: floor(value + 1/2), computed in integers with one final shift.

Each form takes a value in steps of the output, and declines if it could overflow or, before rounding, be more
than `TOLERANCE` steps off for any input.
"""

import math
from dataclasses import dataclass

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import Expr, call
from aot.ir.types import I32, I64
from aot.passes.quantization.affine import Affine
from aot.passes.quantization.bounds import INT32_MAX, Bounds, magnitude
from aot.passes.quantization.region import Region

TOLERANCE = 2.0**-12


@dataclass(frozen=True)
class HighProduct:
    """(mulhi(x << left, multiplier) + c) >> right. As c is whole, dropping the low half changes no result."""

    multiplier: Array
    left: int
    right: int
    zero_point: int

    @staticmethod
    def nearest(factor: Array, zero_point: int) -> "HighProduct":
        headroom = -math.frexp(np.abs(factor).max())[1] - 1
        right = min(max(headroom, 1), 29 - abs(zero_point).bit_length())
        left = max(right - headroom, 0)
        multiplier = np.clip(np.rint(np.ldexp(factor, 32 + right - left)), -INT32_MAX, INT32_MAX)
        return HighProduct(multiplier, left, right, zero_point)

    @property
    def factor(self) -> Array:
        return np.asarray(np.ldexp(self.multiplier, self.left - self.right - 32))

    def addend(self, factor: Array, offset: Array, bounds: Bounds, slack: float = 0) -> Array | None:
        """What to add to x for the result to be x * factor + offset, with at most `slack` more steps of error."""
        middle, spread = (bounds[0] + bounds[1]) / 2, (bounds[1] - bounds[0]) / 2
        wanted = middle * factor + offset
        addend = np.rint(wanted / np.where(self.factor, self.factor, np.inf) - middle)
        # The model's own bias, which is usually whole, keeps exact ties exact.
        own = np.rint(offset / np.where(factor, factor, np.inf))

        def error(candidate: Array) -> Array:
            return np.asarray(np.abs((middle + candidate) * self.factor - wanted))

        addend = np.where(error(own) <= np.maximum(error(addend), TOLERANCE / 2), own, addend)
        drift = spread * np.abs(self.factor - factor)
        largest = magnitude((bounds[0] + addend, bounds[1] + addend)).max()
        close = drift.max() <= TOLERANCE and (drift + error(addend)).max() <= TOLERANCE + slack
        return addend if close and max(largest, np.abs(addend).max(), 1) < 2.0 ** (31 - self.left) else None

    def applied(self, region: Region, x: Expr) -> Expr:
        high = call("mulhi", x << self.left if self.left else x, region.constant(self.multiplier, I32))
        return (high + ((2 * self.zero_point + 1) << (self.right - 1))) >> self.right


def rounded(region: Region, steps: Affine, zero_point: int) -> Expr | None:
    """The cheapest integer expression for the rounded value plus the zero point, before saturation."""
    for form in (_sum_of_products(region, steps, zero_point, I32), _high_product(region, steps, zero_point)):
        if form is not None:
            return form
    return _sum_of_products(region, steps, zero_point, I64)


def _high_product(region: Region, steps: Affine, zero_point: int) -> Expr | None:
    if len(steps.factors) != 1:
        return None
    ((term, factor),) = steps.factors.items()
    form = HighProduct.nearest(factor, zero_point)
    addend = form.addend(factor, steps.offset, region.bounds(term))
    if addend is None or term.dtype == I64:
        return None
    return form.applied(region, term.cast(I32) + region.constant(addend, I32) if addend.any() else term.cast(I32))


def _sum_of_products(region: Region, steps: Affine, zero_point: int, dtype: DType) -> Expr | None:
    """(a * Ma + b * Mb + ... + c) >> s"""
    bounds = {term: region.bounds(term) for term in steps.factors}
    offset = steps.offset + zero_point + 0.5
    largest = np.abs(offset) + sum(np.maximum(magnitude(bounds[t]), 1) * np.abs(f) for t, f in steps.factors.items())
    most = 8 * dtype.itemsize - 1 - math.frexp(np.max(largest) + 1)[1]
    if most < 0 or any(term.dtype.itemsize > dtype.itemsize for term in bounds):
        return None
    multipliers = {term: np.rint(np.ldexp(factor, most)) for term, factor in steps.factors.items()}
    misses = {term: factor - np.ldexp(multipliers[term], -most) for term, factor in steps.factors.items()}
    exact = offset + sum(miss * (bounds[term][0] + bounds[term][1]) / 2 for term, miss in misses.items())
    addend = np.floor(np.ldexp(exact, most) + 0.5)
    drift = sum(np.abs(miss) * (bounds[term][1] - bounds[term][0]) / 2 for term, miss in misses.items())
    if np.max(drift + np.abs(np.ldexp(addend, -most) - exact)) > TOLERANCE:
        return None
    # Whole factors need no shift, and a factor of one no product.
    common = np.bitwise_or.reduce(
        [np.bitwise_or.reduce(m.astype(I64), None) for m in multipliers.values()] + [1 << most]
    )
    spare = (int(common) & -int(common)).bit_length() - 1
    total = None
    for term, multiplier in multipliers.items():
        scaled = multiplier.astype(I64) >> spare
        product = term.cast(dtype) if (scaled == 1).all() else term.cast(dtype) * region.constant(scaled, dtype)
        total = product if total is None else total + product
    addend = addend.astype(I64) >> spare
    if total is None:
        return region.constant(addend, dtype)
    total = total + region.constant(addend, dtype) if addend.any() else total
    return total >> (most - spare) if most > spare else total
