"""Values that are known to within some error."""

from __future__ import annotations

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from aot.ir import Array, DType
from aot.ir.types import is_float

EXACTLY = np.zeros(())


@dataclass(frozen=True)
class Accuracy:
    """What is expected of an implementation's floats."""

    margin: float = 1
    """Multiplies each error that a careful implementation can reach."""
    tails: float = 0
    """The absolute error of sigmoid, tanh and erf, for runtimes that approximate them by a rational function."""
    either_tie: bool = False
    """Whether an exact quotient has an error too, so that a quantiser may round its ties either way."""
    storage: float = 0
    """The relative error with which a runtime keeps each node's floats. Only runs with noise allow for it."""

    def error(self, dtype: DType, size: Array, roundings: float | Array = 1) -> Array:
        """Of so many roundings of numbers of that size. Some CPUs flush subnormals to zero."""
        info = ml_dtypes.finfo(dtype)
        flushed = 4 * float(info.tiny) * (size != 0)
        return np.asarray(self.margin * (float(info.eps) / 2 * roundings * size + flushed))


@dataclass(frozen=True)
class Estimate:
    value: Array
    error: Array
    """In float64, and zero for integers. Infinite where nothing can be said, not even whether it is NaN."""

    @property
    def is_exact(self) -> bool:
        return not self.error.any()

    def bounds(self) -> Bounds:
        if self.is_exact:
            return Bounds(self.value, self.value, self.value)
        value, known = self.value, np.isfinite(self.error)
        low = np.where(known, value - self.error, -np.inf).astype(value.dtype)
        high = np.where(known, value + self.error, np.inf).astype(value.dtype)
        return Bounds(value, low, high)


@dataclass(frozen=True)
class Bounds:
    """The reference's result, and the range of the results that are right too. All have the result's type."""

    expected: Array
    low: Array
    high: Array

    def hold(self, actual: Array) -> Array:
        """For each element."""
        inside = (self.low <= actual) & (actual <= self.high)
        if is_float(actual.dtype) and not inside.all():
            unbounded = (self.low == -np.inf) & (self.high == np.inf)
            inside |= np.isnan(actual) & (np.isnan(self.expected) | unbounded)
        return np.asarray(inside)

    def joined(self, other: Bounds) -> Bounds:
        low = np.where(other.low < self.low, other.low, self.low)
        high = np.where(other.high > self.high, other.high, self.high)
        if is_float(low.dtype):
            undecided = np.isnan(self.low) != np.isnan(other.low)
            low[undecided] = -np.inf
            high[undecided] = np.inf
        return Bounds(self.expected, low, high)


def magnitude(array: Array) -> Array:
    return np.asarray(np.abs(array.astype(np.float64)))


def distance(a: Array, b: Array) -> Array:
    """In float64. It is zero between NaNs, infinite between NaN and a number, and at least 1 between integers."""
    same = (a == b) | ((a != a) & (b != b))
    apart = np.abs(a.astype(np.float64) - b.astype(np.float64))
    apart = np.where(np.isnan(apart), np.inf, apart)
    return np.where(same, 0, apart if is_float(a.dtype) else np.maximum(apart, 1))
