"""Polynomials with integer coefficients, in which sizes that are equal come out alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

from aot.intervals.expressions import product_range
from aot.intervals.interval import Range
from aot.ir.expr import Expr, literal
from aot.ir.types import I64

Monomial = tuple[Expr, ...]
"""A product of int64 expressions that are not taken apart further."""


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def of(terms: Iterable[tuple[Iterable[Expr], int]]) -> Polynomial:
        totals: Counter[Monomial] = Counter()
        for factors, coefficient in terms:
            totals[tuple(sorted(factors, key=repr))] += coefficient
        kept = (term for term in totals.items() if term[1])
        return Polynomial(tuple(sorted(kept, key=lambda term: (not term[0], term[1] < 0, repr(term[0])))))

    @staticmethod
    def number(value: int) -> Polynomial:
        return Polynomial.of([((), value)])

    @staticmethod
    def atom(expr: Expr) -> Polynomial:
        return Polynomial.of([([expr], 1)])

    @property
    def constant(self) -> int | None:
        """Its value, if it has only one."""
        return None if any(monomial for monomial, _ in self.terms) else sum(value for _, value in self.terms)

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of([*self.terms, *other.terms])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other.times(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(((*left, *right), a * b) for left, a in self.terms for right, b in other.terms)

    def times(self, factor: int) -> Polynomial:
        return self * Polynomial.number(factor)

    def split(self, divisor: int) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder of each coefficient."""
        quotient = Polynomial.of((monomial, value // divisor) for monomial, value in self.terms)
        return quotient, self - quotient.times(divisor)

    def over(self, divisor: Polynomial) -> Polynomial | None:
        """The quotient, if long division leaves nothing."""
        quotient, rest = Polynomial(()), self
        while rest.terms:
            (factors, value), (own, coefficient) = rest._leading, divisor._leading
            if value % coefficient or not Counter(own) <= Counter(factors):
                return None
            step = Polynomial.of([((Counter(factors) - Counter(own)).elements(), value // coefficient)])
            quotient, rest = quotient + step, rest - step * divisor
        return quotient

    @property
    def _leading(self) -> tuple[Monomial, int]:
        return max(self.terms, key=lambda term: (len(term[0]), list(map(repr, term[0]))))

    def range(self, of_atom: Callable[[Expr], Range]) -> Range:
        """Counting each atom from its least value shows, for one, that 2nn - n is positive."""
        low, high = self._range_by_term(of_atom)
        if all(len(monomial) < 2 for monomial, _ in self.terms):
            return low, high
        shifted = Polynomial(())
        for monomial, value in self.terms:
            factors = (Polynomial.atom(atom) + Polynomial.number(of_atom(atom)[0]) for atom in monomial)
            shifted += reduce(Polynomial.__mul__, factors, Polynomial.number(value))
        least, most = shifted._range_by_term(lambda atom: (0, of_atom(atom)[1] - of_atom(atom)[0]))
        return max(low, least), min(high, most)

    def _range_by_term(self, of_atom: Callable[[Expr], Range]) -> Range:
        ranges = [reduce(product_range, map(of_atom, monomial), (value, value)) for monomial, value in self.terms]
        return sum(low for low, _ in ranges), sum(high for _, high in ranges)

    def expr(self) -> Expr:
        total = None
        for monomial, value in self.terms:
            factor = value if total is None else abs(value)
            factors = [*monomial, literal(factor, I64)] if factor != 1 or not monomial else monomial
            term = reduce(Expr.__mul__, factors)
            total = term if total is None else total + term if value > 0 else total - term
        return literal(0, I64) if total is None else total
