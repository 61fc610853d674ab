"""Matches formulas against chains of `map` nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from aot import ops
from aot.ir import Value
from aot.ir.expr import Expr, arg, literal
from aot.ir.types import F64
from aot.reference import is_foldable, known

_CLOSE = 2e-6
"""Exporters print constants with as few as six digits."""


@dataclass(frozen=True)
class Term:
    """Part of a map's expression."""

    node: ops.Map
    expr: Expr

    @staticmethod
    def of(node: ops.Map) -> Term:
        return Term(node, node.expr)

    @property
    def value(self) -> Value | None:
        """The operand, if the term is one."""
        return self.node.inputs[self.expr.value] if self.expr.op == "arg" else None

    @property
    def number(self) -> float | None:
        if self.expr.op == "literal":
            return float(self.expr.value)
        data = known(self.value) if self.value and self.value.size == 1 and is_foldable(self.value) else None
        return None if data is None else float(data.item())

    def opened(self) -> Term:
        """An operand that a map makes is that map's expression."""
        node = self.value and self.value.made_by(ops.Map)
        return Term.of(node) if node else self


def pattern(formula: Callable[..., Expr]) -> Expr:
    return formula(*(arg(position, F64) for position in range(formula.__code__.co_argcount)))


def match(term: Term, *patterns: Expr) -> list[Term] | None:
    """What each argument of the first pattern that fits stands for.

    Sums and products match either way round, and a division by a number matches a product.
    """
    for wanted in patterns:
        for bound in _matches(wanted, term, {}):
            return [bound[position] for position in sorted(bound)]
    return None


def is_close(a: float | None, b: float) -> bool:
    return a is not None and math.isclose(a, b, rel_tol=_CLOSE)


def _matches(wanted: Expr, term: Term, bound: dict[int, Term]) -> Iterator[dict[int, Term]]:
    if wanted.op == "arg":
        earlier = bound.get(wanted.value, term)
        if (earlier.value or earlier) == (term.value or term):
            yield {**bound, wanted.value: earlier}
        return
    if wanted.op == "literal":
        if is_close(term.number, float(wanted.value)):
            yield bound
        return
    term = term.opened()
    op, operands = term.expr.op, [Term(term.node, operand) for operand in term.expr.args]
    if op == "div" and wanted.op == "mul" and (divisor := operands[1].number):
        op, operands = "mul", [operands[0], Term(term.node, literal(1 / divisor, term.expr.dtype))]
    if op == wanted.op:
        for ordered in [operands, operands[::-1]] if op in ("add", "mul", "min", "max") else [operands]:
            yield from _all_match(list(zip(wanted.args, ordered, strict=True)), bound)


def _all_match(pairs: list[tuple[Expr, Term]], bound: dict[int, Term]) -> Iterator[dict[int, Term]]:
    if not pairs:
        yield bound
        return
    for more in _matches(*pairs[0], bound):
        yield from _all_match(pairs[1:], more)
