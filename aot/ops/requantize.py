"""Requantisation: the scalar operation that scales an int32 accumulator to the steps of an output."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from aot.ir.expr import Expr, call, clamp, literal, where
from aot.ir.types import I32, integer_range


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
        steps = self._rounded_once(shifted) if self.rounding is Rounding.ONCE else self._rounded_twice(shifted)
        is_unbounded = (self.low, self.high) == tuple(literal(end, I32) for end in integer_range(I32))
        return steps if is_unbounded else clamp(steps, self.low, self.high)

    def _rounded_once(self, shifted: Expr) -> Expr:
        if self.zero_point.op == self.right.op == "literal":
            addend = literal(rounding_addend(int(self.zero_point.value), int(self.right.value)), I32)
        else:
            addend = (2 * self.zero_point + 1) << (self.right - 1)
        return (call("mulhi", shifted, self.multiplier) + addend) >> self.right

    def _rounded_twice(self, shifted: Expr) -> Expr:
        steps = rounded_shift(call("mulq31", shifted, self.multiplier), self.right)
        return steps if self.zero_point is literal(0, I32) else steps + self.zero_point


def rounded_shift(x: Expr, bits: Expr) -> Expr:
    """Shifts right to the nearest, with ties away from zero. `x` is an int32 other than the least."""

    def rounded(halving: Expr | int) -> Expr:
        return (((x + (x >> 31)) >> halving) + 1) >> 1

    if bits.op == "literal":
        return rounded(int(bits.value) - 1) if bits.value else x
    return where(bits < 1, x, rounded(bits - 1))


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
