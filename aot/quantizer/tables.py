"""A function of a 16-bit value is a table, with straight lines between its entries."""

import numpy as np

from aot import ops
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, clamp
from aot.ir.types import F32, I16, I32, integer_range
from aot.quantizer.grids import Grid
from aot.reference import evaluate_expr

_INDEX_BITS = (7, 8, 10)
_TOLERANCE = 16
"""Of an entry's 2^16 units."""


def interpolated(function: Expr, x: Value, source: Grid, result: Grid, *, finest: bool = False) -> Value:
    """The integers of `result` for the function of the int16 `x`. The `finest` table's size depends on no scale."""
    spare = 16 - 8 * result.dtype.itemsize

    def entries(bits: int) -> Array:
        real = (np.linspace(-(2**15), 2**15, 2**bits + 1) - source.zero_point) * source.scale
        steps = np.nan_to_num(evaluate_expr(function, [real.astype(F32)]) / result.scale.astype(float))
        return np.asarray(np.clip(steps + result.zero_point, *integer_range(result.dtype)) * 2**spare)

    def bulges(bits: int) -> Array:
        """How far the middle of each line is from the curve."""
        fine = entries(bits + 1)
        return np.asarray(fine[1::2] - (fine[:-1:2] + fine[2::2]) / 2)

    bits = next(
        (bits for bits in _INDEX_BITS if not finest and np.abs(bulges(bits)).max() <= _TOLERANCE), _INDEX_BITS[-1]
    )
    # Each entry moves toward the curve between it and its neighbours, which halves the largest error.
    sag = np.pad(bulges(bits), 1)
    shift = np.where(sag[:-1] * sag[1:] > 0, np.where(np.abs(sag[:-1]) < np.abs(sag[1:]), sag[:-1], sag[1:]), 0) / 2
    low, high = (end << spare for end in integer_range(result.dtype))
    table = constant(np.rint(np.clip(entries(bits) + shift, low, high)), I16)
    fraction_bits = 16 - bits

    half = 1 << (bits - 1)
    # The clamp changes nothing, but lets later passes see that the index is in range.
    segment = ops.compute(lambda q: clamp(q.cast(I32) >> fraction_bits, -half, half - 1) + half, x)
    entries_at_ends = [ops.gather(table, segment), ops.gather(table, ops.compute(lambda index: index + 1, segment))]

    def between(first: Expr, second: Expr, q: Expr) -> Expr:
        rise = (second.cast(I32) - first.cast(I32)) * (q.cast(I32) & ((1 << fraction_bits) - 1))
        height = first.cast(I32) + ((rise + (1 << (fraction_bits - 1))) >> fraction_bits)
        return ((height + (1 << spare >> 1)) >> spare).cast(result.dtype)

    return ops.compute(between, *entries_at_ends, x)


def table_error(function: Expr, x: Array, entries: int, *, interpolate: bool) -> float:
    """About how far a table over the range of `x` is from the function, over the spread of its results."""
    x = x.reshape(-1)[:: max(x.size >> 16, 1)]
    knots = np.linspace(min(x.min(), 0), max(x.max(), 0), entries + 1, dtype=F32)
    exact = evaluate_expr(function, [x]).astype(float)
    table = np.clip(np.nan_to_num(evaluate_expr(function, [knots])), exact.min(), exact.max())
    if not interpolate:
        x = knots[np.rint(np.interp(x, knots, np.arange(knots.size))).astype(int)]
    return float(np.sqrt(np.mean((np.interp(x, knots, table) - exact) ** 2)) / (exact.std() or np.inf))
