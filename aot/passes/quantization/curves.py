"""A function of one 16-bit value, whose table would be too large, is a few polynomials in fixed point."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from aot.ir import Array
from aot.ir.expr import Expr, arg, call, literal, where
from aot.ir.types import I16, I32, integer_range
from aot.passes.quantization.fixed_point import OutputRange
from aot.passes.quantization.tables import every_value
from aot.reference import evaluate_expr

_TOLERANCE = 2.0**-6
"""In steps. float32 itself is only good to 2^-8 of a step here."""
_DEGREES = (1, 2, 4, 6)
_MOST_PIECES = 16
_FRACTION_BITS = 10
_SAMPLES = 64
_LOWEST = integer_range(I16)[0]


@dataclass(frozen=True)
class _Piece:
    first: int
    last: int
    middle: int
    stretch: int
    """(x - middle) * stretch spans int32, and is read as a number from -1 to 1."""
    coefficients: Array


def curve(steps: Array, x: Expr, levels: OutputRange) -> Expr | None:
    """The rounded value plus the zero point, before saturation. `steps` has it for each of `every_value`."""
    if np.isnan(steps).any():
        return None
    wanted = np.clip(steps + levels.zero_point, levels.low, levels.high)[np.argsort(every_value(I16))]
    fits = [pieces for degree in _DEGREES if (pieces := _pieces(wanted, degree))]
    for pieces in sorted(fits, key=lambda pieces: len(pieces) * (len(pieces[0].coefficients) + 2)):
        expr = _evaluated(pieces, arg(0, I32))
        given = evaluate_expr(expr, [np.arange(len(wanted), dtype=I32) + _LOWEST]) / 2**_FRACTION_BITS - 0.5
        if np.abs(given - wanted).max() <= _TOLERANCE:
            return expr.substitute([x.cast(I32)]) >> _FRACTION_BITS
    return None


def _pieces(wanted: Array, degree: int) -> list[_Piece] | None:
    """Each is as long as it can be, so that they meet at the function's corners."""
    pieces: list[_Piece] = []
    first = _LOWEST
    while len(pieces) < _MOST_PIECES:
        ends = range(first, _LOWEST + len(wanted))
        count = bisect.bisect(ends, False, key=lambda last: _fitted(wanted, first, last, degree) is None)
        if (piece := _fitted(wanted, first, ends[count - 1], degree)) is None:
            break
        pieces.append(piece)
        if count == len(ends):
            return pieces
        first += count
    return None


def _fitted(wanted: Array, first: int, last: int, degree: int) -> _Piece | None:
    middle = (first + last) // 2
    stretch = 2**31 // (last - middle + 1) - 1
    values = wanted[first - _LOWEST : last - _LOWEST + 1]
    places = np.arange(first - middle, last - middle + 1) * (stretch / 2**31)
    # Samples that crowd at the ends keep the largest error small.
    taken = np.unique(np.rint((1 - np.cos(np.linspace(0, np.pi, _SAMPLES))) / 2 * (last - first)).astype(int))
    coefficients = np.linalg.lstsq(polynomial.polyvander(places[taken], degree), values[taken])[0]
    error = np.abs(polynomial.polyval(places, coefficients) - values).max()
    return _Piece(first, last, middle, stretch, coefficients) if error <= _TOLERANCE * 3 / 4 else None


def _evaluated(pieces: Sequence[_Piece], x: Expr) -> Expr:
    """The value plus a half, with `_FRACTION_BITS`."""

    def chosen(number: Callable[[_Piece], float]) -> Expr:
        result = literal(number(pieces[0]), I32)
        for before, piece in itertools.pairwise(pieces):
            result = result if number(piece) == number(before) else where(x < piece.first, result, number(piece))
        return result

    def coefficient(power: int) -> Expr:
        # Each mulhi by the place also halves, which the coefficients make up for.
        half = 0.5 * (power == 0)
        return chosen(lambda piece: np.rint(np.ldexp(piece.coefficients[power] + half, _FRACTION_BITS + power)))

    place = (x - chosen(lambda piece: piece.middle)) * chosen(lambda piece: piece.stretch)
    total, *lower = map(coefficient, reversed(range(len(pieces[0].coefficients))))
    for term in lower:
        total = call("mulhi", total, place) + term
    return total
