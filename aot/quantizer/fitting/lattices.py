"""Pixels and readings of a converter were integers once. A grid with their spacing rounds nothing away."""

import numpy as np

from aot.ir import Array
from aot.ir.types import F32, I8
from aot.quantizer.grids import Grid

_FEWEST_LEVELS = 96
"""With fewer, the samples may not show the whole range."""
_NEAR_TIE = 0.45


def lattice_grid(levels: Array | None) -> Grid | None:
    """The 8-bit grid that these sorted values lie on, up to one offset for all."""
    if levels is None or levels.size < _FEWEST_LEVELS:
        return None
    distances = levels.astype(np.float64) - levels[0]
    step = distances[-1] / np.rint(distances[-1] / np.diff(distances).min())
    if np.abs(distances / step - np.rint(distances / step)).max() > 0.01:
        return None
    first = round(levels[0] / step)
    low, high = min(first, 0), max(first + round(distances[-1] / step), 0)
    spare = 255 - (high - low)
    if spare < 0:
        return None
    # The levels that were not seen lie beyond an end that is not zero.
    if low == 0:
        below = 0
    elif high == 0:
        below = spare
    else:
        below = spare // 2
    offset = levels[0] / step - first
    return Grid(I8, np.array(step, F32), below - low - 128, float(offset * step) if abs(offset) > _NEAR_TIE else 0.0)
