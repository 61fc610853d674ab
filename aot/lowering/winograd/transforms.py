"""The transforms along one axis. They evaluate polynomials at 0, at pairs of points +p and -p, and at infinity.

In integers the filter's rows are scaled to whole numbers. Sums then come out times a known factor, modulo 2^32,
and dividing by it is exact as long as the true sum is small enough.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot.ir import Array
from aot.ir.expr import Expr, call
from aot.ir.types import I32

Transform = Callable[[Sequence[Expr]], list[Expr]]


@dataclass(frozen=True)
class WinogradScheme:
    outputs: int
    points: tuple[int, ...]
    """The finite ones. The second is 1, whose product every output takes whole, so that it can carry the bias."""
    forward: Transform
    """Of inputs."""
    backward: Transform
    """Of sums."""
    cycles: int
    """About what the float transforms of one tile and one vector of channels take, on either side."""
    scale: int
    """What makes the filter whole."""

    @property
    def size(self) -> int:
        return self.outputs + 2

    @property
    def spare_bits(self) -> int:
        """The bits that the scale takes from an integer sum, on both axes together."""
        return 2 * ((self.scale & -self.scale).bit_length() - 1)

    def filter(self, *, whole: bool = False) -> Array:
        """The matrix that transforms three weights."""
        rows = [np.array([1, p, p * p]) / math.prod(p - q for q in self.points if q != p) for p in self.points]
        matrix = np.array([*rows, [0, 0, 1 / _LAST_FACTOR[self.outputs] if whole else 1]])
        return np.rint(matrix * self.scale) if whole else matrix

    def unscaled(self, total: Expr) -> Expr:
        """Divides by the scale's odd part with its inverse modulo 2^32, and by the rest with a shift."""
        if total.dtype != I32:
            return total
        odd = self.scale**2 >> self.spare_bits
        return (total * np.uint32(pow(odd, -1, 2**32)).view(I32) if odd > 1 else total) >> self.spare_bits


_LAST_FACTOR = {2: 1, 4: 4}
"""The part of the scale that is left for the sums at infinity, whose weights would not fit int16 otherwise."""


def _plus(x: Expr, factor: int, y: Expr) -> Expr:
    """`x + factor * y`, where the factor is a power of two or the negative of one."""
    if x.dtype != I32:
        return call("fma", y, factor, x)
    scaled = y << (abs(factor).bit_length() - 1)
    return x + scaled if factor > 0 else x - scaled


def _forward_2(d: Sequence[Expr]) -> list[Expr]:
    return [d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]]


def _backward_2(m: Sequence[Expr]) -> list[Expr]:
    return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]


def _forward_4(d: Sequence[Expr]) -> list[Expr]:
    even_1, odd_1, even_2, odd_2 = _plus(d[4], -4, d[2]), _plus(d[3], -4, d[1]), d[4] - d[2], d[3] - d[1]
    pairs = [even_1 + odd_1, even_1 - odd_1, _plus(even_2, 2, odd_2), _plus(even_2, -2, odd_2)]
    return [_plus(even_2, 4, d[0] - d[2]), *pairs, _plus(d[5] - d[3], -4, odd_2)]


def _backward_4(m: Sequence[Expr]) -> list[Expr]:
    even_1, odd_1, even_2, odd_2 = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    last = _plus(odd_1, 8, odd_2)
    last = _plus(last, _LAST_FACTOR[4], m[5]) if last.dtype == I32 else last + m[5]
    return [m[0] + even_1 + even_2, _plus(odd_1, 2, odd_2), _plus(even_1, 4, even_2), last]


SCHEMES = (
    WinogradScheme(2, (0, 1, -1), _forward_2, _backward_2, cycles=32, scale=2),
    WinogradScheme(4, (0, 1, -1, 2, -2), _forward_4, _backward_4, cycles=90, scale=24),
)
