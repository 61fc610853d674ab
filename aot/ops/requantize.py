"""Requantisation: the scalar operation that scales an int32 accumulator to the steps of an output."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from aot.ir.expr import Expr, call, clamp, literal, where
from aot.ir.types import I32, I64


class Rounding(Enum):
    """Each value is the name of an operation."""

    ONCE = "requantize"
    """The multiplier has 32 fraction bits. The result is the nearest step, and a tie goes up. `right` is at least 1."""
    TWICE = "requantize_twice"
    """TensorFlow Lite's. A multiplier of 31 fraction bits rounds ties up, and then the shift rounds them from zero."""


REQUANTIZATIONS = frozenset(rounding.value for rounding in Rounding)


@dataclass(frozen=True)
class Requantize:
    """`clamp(round(((accumulator << left) * multiplier) >> right) + zero_point, low, high)`, all in int32."""

    rounding: Rounding
    accumulator: Expr
    multiplier: Expr
    left: Expr
    right: Expr
    zero_point: Expr
    low: Expr
    high: Expr

    @staticmethod
    def of(term: Expr) -> Requantize | None:
        return Requantize(Rounding(term.op), *term.args) if term.op in REQUANTIZATIONS else None

    def expansion(self) -> Expr:
        """The same value from plainer operations."""
        shifted = self.accumulator if self.left is literal(0, I32) else self.accumulator << self.left
        if self.rounding is Rounding.ONCE:
            return clamp(self._rounded_once(shifted), self.low, self.high)
        return clamp(self._rounded_twice(shifted), self.low.cast(I64), self.high.cast(I64)).cast(I32)

    def _rounded_once(self, shifted: Expr) -> Expr:
        if self.zero_point.op == self.right.op == "literal":
            addend = literal(rounding_addend(int(self.zero_point.value), int(self.right.value)), I32)
        else:
            addend = (2 * self.zero_point + 1) << (self.right - 1)
        return (call("mulhi", shifted, self.multiplier) + addend) >> self.right

    def _rounded_twice(self, shifted: Expr) -> Expr:
        product = (shifted.cast(I64) * self.multiplier.cast(I64) + 2**30) >> 31
        right = self.right.cast(I64)
        half = literal(1, I64) << right >> 1
        nudge = where((product < 0) & (half > 0), half - 1, half)
        return ((product + nudge) >> right) + self.zero_point.cast(I64)


def requantize(
    accumulator: Expr,
    multiplier: Expr | int,
    *,
    right: Expr | int,
    zero_point: Expr | int,
    low: int,
    high: int,
    left: Expr | int = 0,
    rounding: Rounding = Rounding.ONCE,
) -> Expr:
    return call(rounding.value, accumulator, multiplier, left, right, zero_point, low, high)


def rounding_addend(zero_point: int, right: int) -> int:
    """What to add before shifting right, for the result to be rounded and to have its zero point."""
    return (2 * zero_point + 1) << (right - 1)


@lru_cache(maxsize=4096)
def expanded(expr: Expr) -> Expr:
    """With each requantisation spelled out, for whatever has no routine for it."""

    def change(term: Expr) -> Expr | None:
        found = Requantize.of(term)
        return found.expansion() if found else None

    return expr.transform(change)
