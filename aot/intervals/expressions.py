"""Interval arithmetic on scalar expressions."""

from collections.abc import Mapping, Sequence

from aot.intervals.interval import Range, has_range, type_range
from aot.ir.expr import Expr
from aot.ir.types import BOOL


def expr_range(expr: Expr) -> Range:
    """Of an integer or bool expression, whatever its arguments are."""
    return range_given(deciding_terms(expr), {})


def deciding_terms(expr: Expr) -> list[Expr]:
    """The terms that the range of `expr` is found from, operands first and itself last."""
    terms = expr.terms()
    deciding = {expr}
    for term in reversed(terms):
        if term in deciding and _has_rule(term):
            deciding.update(term.args)
    return [term for term in terms if term in deciding]


def range_given(terms: Sequence[Expr], arguments: Mapping[Expr, Range]) -> Range:
    """Of the last of some `deciding_terms`. A term that may overflow can be anything."""
    found = dict(arguments)
    for term in terms:
        if term in found:
            continue
        least, most = found[term] = type_range(term.dtype)
        if all(operand in found for operand in term.args) and (exact := _rule(term, [found[x] for x in term.args])):
            low, high = exact
            if least <= low and high <= most:
                found[term] = exact
    return found[terms[-1]]


def product_range(left: Range, right: Range) -> Range:
    corners = [a * b for a in left for b in right]
    return min(corners), max(corners)


def _has_rule(term: Expr) -> bool:
    # The rules accept any operands from 1 up, if they know the operation at all.
    return all(has_range(x.dtype) for x in term.args) and _rule(term, [(1, 1)] * len(term.args)) is not None


def _rule(term: Expr, operands: Sequence[Range]) -> Range | None:
    match term.op, operands:
        case "literal", _:
            return int(term.value), int(term.value)
        case "cast", [(a, b)] if term.dtype == BOOL:
            return int(not a <= 0 <= b), int(not a == b == 0)
        case "cast", [x]:
            return x
        case "add", [(a, b), (c, d)]:
            return a + c, b + d
        case "sub", [(a, b), (c, d)]:
            return a - d, b - c
        case "neg", [(a, b)]:
            return -b, -a
        case "abs", [(a, b)]:
            return max(a, -b, 0), max(-a, b)
        case "mul", [left, right]:
            return product_range(left, right)
        case "mulhi", [left, right]:
            low, high = product_range(left, right)
            return low >> 32, high >> 32
        case "mulq31", [left, right]:
            low, high = product_range(left, right)
            return (low + 2**30) >> 31, (high + 2**30) >> 31
        case "shr", [(a, b), (c, d)] if 0 <= c == d < 64:
            return a >> c, b >> c
        case "div", [(a, b), (c, d)] if a >= 0 and c > 0:
            return a // d, b // c
        case "min", [(a, b), (c, d)]:
            return min(a, c), min(b, d)
        case "max", [(a, b), (c, d)]:
            return max(a, c), max(b, d)
        case "lt", [(a, b), (c, d)]:
            return int(b < c), int(a < d)
        case "le", [(a, b), (c, d)]:
            return int(b <= c), int(a <= d)
        case "eq", [(a, b), (c, d)]:
            return int(a == b == c == d), int(a <= d and c <= b)
        case "not", [(a, b)] if term.dtype == BOOL:
            return 1 - b, 1 - a
        case "and", [(a, b), (c, d)] if term.dtype == BOOL:
            return a & c, b & d
        case "or", [(a, b), (c, d)] if term.dtype == BOOL:
            return a | c, b | d
        case "where", [(0, 0), _, otherwise]:
            return otherwise
        case "where", [(0, _), (a, b), (c, d)]:
            return min(a, c), max(b, d)
        case "where", [_, chosen, _]:
            return chosen
    return None
