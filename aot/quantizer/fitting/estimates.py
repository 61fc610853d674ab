"""Estimates the squared error that a site's grid causes in the results of its readers."""

from collections.abc import Mapping

import numpy as np

from aot.ir import Array, Node
from aot.ir.types import F32, integer_range
from aot.quantizer.fitting.statistics import Distribution, Fold
from aot.quantizer.grids import Grid
from aot.quantizer.matrices import as_matrices, input_channels
from aot.quantizer.sites import Site
from aot.quantizer.structure.channels import Channels
from aot.reference import elements, evaluate_expr

_FEEDBACK_GAIN = 0.5
"""About what error feedback leaves of the error in the weights."""


class Estimates:
    def __init__(self, site: Site, seen: Distribution, channels: Channels, bits: Mapping[Node, int]) -> None:
        """`bits` are those of each layer's weights."""
        self._function, self._shape = site.function, channels.shape
        count = max(sum(fold.count for fold in seen.folds), 1)
        mean = sum(fold.total for fold in seen.folds) / count
        self._variance = np.maximum(sum(fold.squares for fold in seen.folds) / count - mean**2, 0)
        self._gains = np.zeros(channels.groups.size)
        self._layers = []
        for node, index in channels.layers.items():
            weights, columns = np.abs(as_matrices(node, elements(node.inputs[1]))), index[input_channels(node)]
            np.add.at(self._gains, columns, np.square(weights).sum(axis=1))
            self._layers.append((weights, columns, 2 ** (bits[node] - 1) - 1))
        if channels.has_other_readers or not channels.layers:
            self._gains += self._gains.mean() or 1

    def _steps(self, grid: Grid) -> Array:
        return np.broadcast_to(grid.scale, self._shape).reshape(-1)

    def in_tensor(self, grid: Grid, fold: Fold) -> float:
        """From rounding and clipping the fold's values."""
        steps, tails = self._steps(grid), np.concatenate([fold.lowest, fold.highest], axis=1)
        low, high = ((end - grid.zero_point) * steps[:, None] for end in integer_range(grid.dtype))
        clipped = np.clip(tails, low, high)
        if self._function is not None:
            tails, clipped = (evaluate_expr(self._function, [x]) for x in (tails, clipped))
            curve = evaluate_expr(self._function, [np.linspace(low.min(), high.max(), 256, dtype=F32)])
            steps = steps * np.nan_to_num(np.ptp(curve) / (high.max() - low.min()))
        error = fold.nonzero * np.square(steps, dtype=float) / 12
        return float(self._gains @ (error + np.nan_to_num(np.square(tails - clipped)).sum(axis=1)) / fold.count)

    def in_weights(self, grid: Grid) -> float:
        """The layers' weights take the channels' scales, which makes them easier or harder to round."""
        total, factors = 0.0, self._steps(grid) / grid.scale.max()
        for weights, columns, levels in self._layers:
            steps = (weights * factors[columns][:, None]).max(axis=2) / levels
            total += np.square(steps).sum(axis=1) @ (self._variance / factors**2)[columns].sum(axis=1) / 12
        return total * _FEEDBACK_GAIN
