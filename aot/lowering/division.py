"""Quantises with two multiplications in place of a division, where every result is the same."""

from functools import lru_cache

import numpy as np

from aot.ir import Array
from aot.ir.types import F32, F64

_NEIGHBOURS = 4
"""Either form is within two floats of the true quotient, so only inputs this near a tie could round differently."""


@lru_cache(maxsize=256)
def split_reciprocal(scale: float, largest: int) -> tuple[np.float32, np.float32] | None:
    """`high` and `low`, such that `fma(x, high, x * low)` rounds to the integer that `x / scale` does, up to `largest`.

    Both are positive, so that an infinity stays one.
    """
    if not 2.0**-60 < scale < 2.0**60:
        return None
    high = np.float32(1 / scale)
    if float(high) * scale >= 1:
        high = np.nextafter(high, np.float32(0))
    low = np.float32((1 - float(high) * scale) / scale)
    ties = ((np.arange(largest) + 0.5) * scale).astype(F32)
    x = (ties.view(np.int32)[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1, dtype=np.int32)).view(F32)
    wanted = np.rint(x / np.float32(scale))
    return (high, low) if all((np.rint(sums) == wanted).all() for sums in _fused_sums(x, high, low)) else None


def _fused_sums(x: Array, high: np.float32, low: np.float32) -> list[Array]:
    """Two bounds on the fused result, as the sum in float64 has been rounded already."""
    total = x.astype(F64) * float(high) + (x * low).astype(F64)
    return [np.nextafter(total, towards).astype(F32) for towards in (-np.inf, np.inf)]
