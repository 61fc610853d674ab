"""Makes a site's grid from the extremes that were seen there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aot.ir import Array
from aot.ir.expr import Expr
from aot.ir.types import F32, I8, I16
from aot.quantizer.fitting.statistics import Fold
from aot.quantizer.grids import Grid
from aot.quantizer.sites import Site
from aot.quantizer.structure.channels import Channels
from aot.reference import evaluate_expr

LEAST_WIDE_COVERAGE = 1.5
"""The least coverage of a 16-bit grid."""
_LEAST_SHARE = 1 / 8
_LEAST_WIDE_SHARE = 2**-14
"""Features in their own units may differ this much."""
_CROWD = 24
"""With this many values within 1% of an extreme, the tensor counts as clamped there."""


@dataclass(frozen=True)
class RangeChoice:
    exponent: float
    """A channel's scale is its share of the range to this power. The full share would overfit."""
    coverage: float
    """How much of the range that was seen the grid spans."""


@dataclass(frozen=True)
class Extremes:
    low: Array
    high: Array
    """Of each channel. They take in zero."""
    has_floor: bool
    has_ceiling: bool
    """Whether many values crowd at that end, as they do at a clamp. 8 bits neither clip nor pass such an end."""

    @staticmethod
    def of(folds: Sequence[Fold], groups: Array) -> Extremes:
        lowest = np.concatenate([fold.lowest for fold in folds], axis=1)
        highest = np.concatenate([fold.highest for fold in folds], axis=1)
        low, high = -_by_group(-lowest.min(axis=1), groups), _by_group(highest.max(axis=1), groups)
        return Extremes(low, high, _is_crowded(-lowest), _is_crowded(highest))

    @property
    def shares(self) -> Array:
        peaks = np.maximum(-self.low, self.high)
        return np.asarray(peaks / peaks.max()) if peaks.any() else np.ones(peaks.size)

    def factors(self, exponent: float, least: float = _LEAST_SHARE) -> Array:
        return np.asarray(np.where(self.shares > 0, np.maximum(self.shares**exponent, least), 1))


def _by_group(sizes: Array, groups: Array) -> Array:
    largest = np.zeros(groups.size)
    np.maximum.at(largest, groups, sizes)
    return np.asarray(largest[groups])


def _is_crowded(highest: Array) -> bool:
    return bool(np.count_nonzero(highest >= highest.max() * 0.99) >= _CROWD)


def narrow_grid(site: Site, extremes: Extremes, channels: Channels, choice: RangeChoice) -> Grid:
    factors = extremes.factors(choice.exponent)
    low, high = float((extremes.low / factors).min()), float((extremes.high / factors).max())
    peak = max(-low, high)
    low = low if extremes.has_floor else -_covered(-low, peak, choice.coverage)
    high = high if extremes.has_ceiling else _covered(high, peak, choice.coverage)
    low, high = _where_it_varies(site.function, low, high)
    if high - low < 1e-12:
        return Grid(I8, np.array(1 / 127, F32))
    if site.is_symmetric:
        return Grid(I8, _scale(max(-low, high) / 127, factors, channels))
    step = (high - low) / 255
    return Grid(I8, _scale(step, factors, channels), round(-low / step) - 128)


def _covered(end: float, peak: float, coverage: float) -> float:
    """One end may be the nearer by luck, so it gets as much room to spare as the other, up to its own size."""
    return end * coverage if coverage <= 1 else end + min((coverage - 1) * peak, end)


def wide_grid(site: Site, extremes: Extremes, channels: Channels, choice: RangeChoice) -> Grid:
    """Symmetric. Except at a port, its step is a power of two, so that rescaling is a shift."""
    factors = extremes.factors(choice.exponent, _LEAST_WIDE_SHARE) if channels.layers else _spacious_factors(extremes)
    low, high = float((extremes.low / factors).min()), float((extremes.high / factors).max())
    low, high = _where_it_varies(site.function, low * choice.coverage, high * choice.coverage)
    peak = max(-low, high) if high - low > 1e-12 else 1.0
    reach = peak if site.is_port else 2.0 ** math.ceil(math.log2(peak))
    return Grid(I16, _scale(reach / 2**15, factors, channels))


def _scale(step: float, factors: Array, channels: Channels) -> Array:
    return np.asarray(factors.reshape(channels.shape) * step if (factors < 1).any() else step, F32)


def _spacious_factors(extremes: Extremes) -> Array:
    """Powers of two with ample room, and only if most channels are far smaller than the largest."""
    factors = np.clip(np.exp2(np.ceil(np.log2(np.maximum(extremes.shares, 1e-9) * 4))), 1 / 64, 1)
    return np.asarray(factors) if np.median(factors) <= 1 / 8 else np.ones(factors.size)


def _where_it_varies(function: Expr | None, low: float, high: float) -> tuple[float, float]:
    """The range without the ends at which the function is flat."""
    if function is None:
        return low, high
    x = np.linspace(low, high, 2**12, dtype=F32)
    y = evaluate_expr(function, [x])
    if not np.isfinite(y).all():
        return low, high
    tolerance = np.ptp(y) * 2**-11
    first = int(np.argmax(np.abs(y - y[0]) > tolerance))
    last = int(np.argmax(np.abs(y - y[-1])[::-1] > tolerance))
    return min(float(x[max(first - 1, 0)]), 0), max(float(x[-max(last, 1)]), 0)
