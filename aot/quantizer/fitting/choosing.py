"""Chooses how much a site's grid clips, and how far its channels' scales may differ."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from aot.ir import Node
from aot.quantizer.fitting.estimates import Estimates
from aot.quantizer.fitting.lattices import lattice_grid
from aot.quantizer.fitting.ranges import LEAST_WIDE_COVERAGE, Extremes, RangeChoice, narrow_grid, wide_grid
from aot.quantizer.fitting.statistics import Distribution
from aot.quantizer.grids import Grid
from aot.quantizer.sites import Site
from aot.quantizer.structure.channels import Channels

_EXPONENTS = (0.0, 0.25, 0.5, 0.75)
_COVERAGES = (1.2, 1.1, 1.0, 0.93, 0.86, 0.8, 0.7, 0.6)
_FEW_VALUES = 2000
"""With fewer, other samples are sure to pass the extremes, and so the grid has room to spare."""
_FEW_ROWS = 100
"""With fewer, only a gain in the outputs can justify a scale for each channel."""
_NEEDED_GAIN = 0.9
"""Scales per channel must bring the error down to this."""
_ALTERNATIVES = tuple(
    RangeChoice(exponent, coverage) for exponent in (0.0, 0.5, 0.75) for coverage in (0.6, 0.8, 1.0, 1.3)
)


class Chooser:
    """For one site at one width. A choice is always fitted to one fold and judged on the other."""

    def __init__(
        self, site: Site, wide: bool, seen: Distribution, channels: Channels, bits: Mapping[Node, int]
    ) -> None:
        self._site, self._wide, self._seen, self._channels = site, wide, seen, channels
        self._extremes = [Extremes.of([fold], channels.groups) for fold in seen.folds]
        self._has_channels = np.unique(channels.groups).size > 1 and (bool(channels.layers) or not wide)
        self.estimates = Estimates(site, seen, channels, bits)
        self.choice = self._least_error()

    @cached_property
    def _given(self) -> Grid | None:
        site = self._site
        may_be_pixels = not (self._wide or site.is_symmetric) and site.function is None
        return site.fixed or (lattice_grid(self._seen.levels) if may_be_pixels else None)

    @property
    def grid(self) -> Grid:
        return self._given or self._grid(Extremes.of(self._seen.folds, self._channels.groups), self.choice)

    @property
    def alternatives(self) -> list[RangeChoice]:
        """A few that are far apart."""
        if self._given or self._wide:
            return []
        return [choice for choice in _ALTERNATIVES if self._has_channels or not choice.exponent]

    def fitted_to_each_fold(self, choice: RangeChoice) -> list[Grid]:
        return [self._grid(extremes, choice) for extremes in self._extremes]

    def _grid(self, extremes: Extremes, choice: RangeChoice) -> Grid:
        return (wide_grid if self._wide else narrow_grid)(self._site, extremes, self._channels, choice)

    def _least_error(self) -> RangeChoice:
        folds = self._seen.folds
        rows = sum(fold.count for fold in folds)
        has_few = rows * self._channels.groups.size < _FEW_VALUES
        coverages: tuple[float, ...] = (1.35, 1.2) if has_few else _COVERAGES
        if self._wide:
            coverages = (LEAST_WIDE_COVERAGE,)
        exponents: tuple[float, ...] = (0.0,)
        if self._has_channels and (self._wide or rows >= _FEW_ROWS):
            exponents = (*_EXPONENTS, 1.0) if self._wide else _EXPONENTS
        if self._given or not all(fold.count for fold in folds) or len(coverages) == len(exponents) == 1:
            return RangeChoice(0.0, coverages[0])
        if self._wide:
            coverages = (LEAST_WIDE_COVERAGE, 2 * LEAST_WIDE_COVERAGE, 4 * LEAST_WIDE_COVERAGE)
        errors = {}
        for exponent in exponents:
            in_weights = sum(map(self.estimates.in_weights, self.fitted_to_each_fold(RangeChoice(exponent, 1))))
            for coverage in coverages:
                grids = self.fitted_to_each_fold(RangeChoice(exponent, coverage))
                error = in_weights + sum(map(self.estimates.in_tensor, grids, folds[::-1]))
                errors[RangeChoice(exponent, coverage)] = error if exponent else error * _NEEDED_GAIN
        return min(errors, key=errors.__getitem__)
