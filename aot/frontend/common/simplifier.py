"""Simplifies integer expressions of sizes, and finds their ranges."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from aot.frontend.common.polynomials import Polynomial
from aot.intervals.expressions import deciding_terms, range_given
from aot.intervals.interval import Range, has_range, type_range
from aot.ir import Array
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.types import BOOL, I64, is_float
from aot.reference import evaluate_expr

_RING: dict[str, Callable[..., Polynomial]] = {
    "add": Polynomial.__add__,
    "sub": Polynomial.__sub__,
    "mul": Polynomial.__mul__,
    "neg": lambda x: x.times(-1),
}
_MOST_TERMS = 32
_MOST_FACTORS = 5
_MOST_TRIED = 2**21
"""Combinations of its arguments, for an expression that has no rule."""


def arguments_of(expr: Expr) -> list[Expr]:
    return [term for term in expr.terms() if term.op == "arg"]


class Simplifier:
    """An integer or bool expression becomes a polynomial, whose atoms are its arguments and what has no rule."""

    def __init__(self) -> None:
        self.ranges: dict[Expr, Range] = {}
        """Of the atoms. The caller gives those of the integer arguments."""
        self._facts: list[Polynomial] = []
        """None of them is negative."""
        self._solved: dict[Expr, Polynomial] = {}
        self._known: dict[Expr, Polynomial] = {}
        self._sums: dict[Expr, Polynomial] = {}

    def assume(self, condition: Expr) -> None:
        """Learns what it can from a simplified condition that is sure to hold."""
        if condition.op == "and":
            for part in condition.args:
                self.assume(part)
        elif condition.op in ("le", "eq"):
            difference = self.polynomial(condition.args[1]) - self.polynomial(condition.args[0])
            self._facts += [difference, difference.times(-1)] if condition.op == "eq" else [difference]
            if condition.op == "eq":
                self._solve(difference)
            self._known.clear()
            self._sums.clear()

    def _solve(self, zero: Polynomial) -> None:
        """An argument that is a sum of others is replaced by that sum."""
        for monomial, sign in reversed(zero.terms):
            if len(monomial) != 1 or monomial[0].op != "arg" or abs(sign) != 1:
                continue
            (unknown,), rest = monomial, Polynomial.atom(monomial[0]) - zero.times(sign)
            if unknown not in rest.expr().terms() and all(value > 0 for factors, value in rest.terms if factors):
                low, high = self.ranges[unknown]
                self._facts += [rest - Polynomial.number(low), Polynomial.number(high) - rest]
                self._solved[unknown] = rest
                return

    def range(self, polynomial: Polynomial) -> Range:
        return -self._most(polynomial.times(-1)), self._most(polynomial)

    def _most(self, polynomial: Polynomial) -> int:
        own = dict(polynomial.terms)
        # Adding a fact can only raise it, and may cancel some of its terms.
        raised = [
            polynomial + fact.times(-(own[monomial] // value))
            for fact in self._facts
            for monomial, value in fact.terms
            if monomial and own.get(monomial, 0) * value < 0
        ]
        return min(each.range(self.ranges.__getitem__)[1] for each in (polynomial, *raised))

    def simplified(self, expr: Expr) -> Expr:
        """Of the same type."""
        if not has_range(expr.dtype):
            return call(expr.op, *map(self.simplified, expr.args), dtype=expr.dtype) if expr.args else expr
        result = self.polynomial(expr).expr()
        if result.op == "literal":
            return literal(result.value, expr.dtype)
        return (result.args[0] if result.op == "cast" and result.args[0].dtype == expr.dtype else result).cast(
            expr.dtype
        )

    def polynomial(self, expr: Expr) -> Polynomial:
        if expr not in self._known:
            found = self._by_rule(expr) if all(has_range(x.dtype) for x in expr.args) else None
            least, most = type_range(expr.dtype)
            low, high = self.range(found) if found else (least, most)
            if not found or low < least or high > most:
                found = self._opaque(expr)
                low, high = self.range(found)
            self._known[expr] = Polynomial.number(low) if low == high else found
        return self._known[expr]

    def _by_rule(self, expr: Expr) -> Polynomial | None:
        match expr.op, list(map(self.polynomial, expr.args)):
            case "literal", _:
                return Polynomial.number(int(expr.value))
            case "arg", _ if expr in self._solved:
                return self.polynomial(self._solved[expr].expr())
            case "cast", [x] if expr.dtype != BOOL:
                return x
            case "add" | "sub" | "mul" | "neg", _:
                return self._unwrapped(expr)
            case "div", [a, b] if self.range(b)[0] > 0:
                return a.over(b) or self._quotient(a, b)
            case "mod" | "fmod", [a, b] if self.range(b)[0] > 0 and a.over(b):
                return Polynomial.number(0)
            case "where", [condition, a, b] if condition.constant is not None or a == b:
                return a if condition.constant else b
            case "and" | "or", [a, b] if expr.dtype == BOOL and int(expr.op == "and") in (a.constant, b.constant):
                return b if a.constant == int(expr.op == "and") else a
            case "min" | "max" | "lt" | "le" | "eq", [a, b]:
                return self._compared(expr.op, a, b)
        return None

    def _unwrapped(self, expr: Expr) -> Polynomial:
        """Sums and products wrap, so theirs is right if it fits its type, even where a part of it does not."""
        if expr not in self._sums:
            operands = [self._unwrapped(x) if x.op in _RING else self.polynomial(x) for x in expr.args]
            found = _RING[expr.op](*operands)
            is_simple = len(found.terms) <= _MOST_TERMS and all(len(each) <= _MOST_FACTORS for each, _ in found.terms)
            fits = is_simple and all(abs(value) < 2**63 for _, value in found.terms)
            self._sums[expr] = found if fits else self._opaque(expr)
        return self._sums[expr]

    def _quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
        if divisor.constant is None or self.range(dividend)[0] < 0:
            return None
        whole, rest = dividend.split(divisor.constant)
        return whole + self._opaque(rest.expr() / divisor.constant) if self.range(rest)[0] >= 0 else None

    def _compared(self, op: str, a: Polynomial, b: Polynomial) -> Polynomial | None:
        low, high = self.range(b - a)
        if op in ("min", "max"):
            return None if low < 0 < high else a if (low >= 0) == (op == "min") else b
        surely, maybe = {
            "lt": (low > 0, high > 0),
            "le": (low >= 0, high >= 0),
            "eq": (low == high == 0, low <= 0 <= high),
        }[op]
        return Polynomial.number(int(surely)) if surely == maybe else None

    def _opaque(self, expr: Expr) -> Polynomial:
        if expr.op == "arg":
            self.ranges.setdefault(expr.cast(I64), self.ranges[expr])
            return Polynomial.atom(expr.cast(I64))
        operands = list(map(self.simplified, expr.args))
        term = call(expr.op, *operands, dtype=expr.dtype)
        atom = term.cast(I64)
        given = {
            x: self.range(self.polynomial(own))
            for x, own in zip(operands, expr.args, strict=True)
            if has_range(x.dtype)
        }
        self.ranges[atom] = range_given(deciding_terms(term), given)
        if self.ranges[atom] == type_range(expr.dtype) and expr.dtype != BOOL:
            return self._by_trying(atom)
        return Polynomial.atom(atom)

    def _by_trying(self, atom: Expr) -> Polynomial:
        """Finds the range of a size that goes through floats, and whether it is only a multiple of another."""
        from_integers = [x for x in atom.terms() if x.op == "cast" and is_float(x.dtype) and has_range(x.args[0].dtype)]
        sizes = [self.polynomial(x.args[0]) for x in from_integers]
        ranges = list(map(self.range, sizes))
        if not sizes or math.prod(high - low + 1 for low, high in ranges) > _MOST_TRIED:
            return Polynomial.atom(atom)
        grids = np.ix_(*(low + np.arange(high - low + 1) for low, high in ranges))
        values = _evaluated(atom, {x: grid.astype(x.dtype) for x, grid in zip(from_integers, grids, strict=True)})
        if values is None:
            return Polynomial.atom(atom)
        self.ranges[atom] = int(values.min()), int(values.max())
        if len(sizes) == 1 and len(slopes := np.unique(np.diff(values))) == 1:
            return sizes[0].times(int(slopes[0])) + Polynomial.number(int(values[0]) - int(slopes[0]) * ranges[0][0])
        return Polynomial.atom(atom)


def _evaluated(expr: Expr, given: Mapping[Expr, Array]) -> Array | None:
    """From the values of some of its terms. None if it also reads an argument in another way."""
    found = dict(given)
    for term in expr.terms():
        if term not in found and term.op != "arg" and all(operand in found for operand in term.args):
            alone = (
                call(term.op, *(arg(k, x.dtype) for k, x in enumerate(term.args)), dtype=term.dtype)
                if term.args
                else term
            )
            found[term] = evaluate_expr(alone, [found[operand] for operand in term.args])
    return found.get(expr)
