"""The transforms along one axis. They evaluate polynomials at 0, at pairs of points +p and -p, and at infinity."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot.ir import Array
from aot.ir.expr import Expr, call

Transform = Callable[[Sequence[Expr]], list[Expr]]


@dataclass(frozen=True)
class Scheme:
    outputs: int
    points: tuple[int, ...]
    """The finite ones. The second is 1, whose product every output takes whole, so that it can carry the bias."""
    forward: Transform
    """Of inputs."""
    backward: Transform
    """Of sums."""
    cycles: int
    """About what all the transforms of one tile and one vector of channels take, on either side."""

    @property
    def size(self) -> int:
        return self.outputs + 2

    @property
    def filter(self) -> Array:
        """The matrix that transforms three weights."""
        rows = [np.array([1, p, p * p]) / math.prod(p - q for q in self.points if q != p) for p in self.points]
        return np.array([*rows, [0, 0, 1]])


def _plus(x: Expr, factor: int, y: Expr) -> Expr:
    return call("fma", y, factor, x)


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
    return [m[0] + even_1 + even_2, _plus(odd_1, 2, odd_2), _plus(even_1, 4, even_2), _plus(odd_1, 8, odd_2) + m[5]]


SCHEMES = (
    Scheme(2, (0, 1, -1), _forward_2, _backward_2, 32),
    Scheme(4, (0, 1, -1, 2, -2), _forward_4, _backward_4, 90),
)
