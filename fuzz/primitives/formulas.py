"""Maps and reductions, mostly in integers that wrap."""

import numpy as np

from aot import ops
from aot.ir.expr import arg, call, literal, where
from aot.ir.types import I8, I16, I32, U8, is_float
from aot.ops.reductions import accumulator_type
from fuzz.builder import need

INTEGERS = (I8, U8, I16, np.dtype(np.uint16), I32)
_CONTINUOUS = ("add", "sub", "min", "max", "neg", "abs")
"""For floats, so that rounding is not magnified."""
_WRAPPING = (*_CONTINUOUS, "add", "mul", "mul", "xor", "xor", "shl", "shr", "where", "div", "fmod", "mod")
_COSTLY = 14
"""Operations, after which a kernel saves a term that it needs twice."""


def formula(scope, *terms, dtype=None, length=None):
    """Of all the terms, in some type. It gives `dtype`, or else the scope's."""
    inner = scope.dtype if is_float(scope.dtype) or scope.chance(0.6) else scope.choice(INTEGERS)
    result, *others = (term.cast(inner) for term in terms)
    for other in others:
        result = call(
            scope.choice(("add", "sub", "max") if is_float(inner) else ("add", "mul", "xor", "max")), result, other
        )
    for _ in range(length or scope.choice((0, 1, 1, 2, 3))):
        result = _operation(scope, result, scope.choice(terms).cast(inner))
    return result.cast(dtype or scope.dtype)


def _operation(scope, x, other):
    op = scope.choice(_CONTINUOUS if is_float(x.dtype) else _WRAPPING)
    if op in ("neg", "abs"):
        return call(op, x)
    if op == "where":
        return where(x > other, x, other + 3)
    if op in ("shl", "shr"):
        return call(op, x, scope.integer(0, 7))
    if op in ("div", "fmod", "mod"):
        return call(op, x, scope.integer(-3 if x.dtype.kind == "i" else 0, 12))
    return call(op, x, other if scope.chance(0.5) else literal(scope.integer(1, 99), x.dtype))


def mapped(scope, *operands, **options):
    return ops.compute(lambda *terms: formula(scope, *terms, **options), *operands)


def _kind(scope):
    return scope.choice(("add", "max", "min") if is_float(scope.dtype) else ("add", "add", "max", "min", "mul"))


def elementwise(scope, x):
    return mapped(scope, x, *(scope.partner() for _ in range(scope.integer(0, 2))))


def reductions(scope, x):
    """A chain like that of a quantised softmax, for `fuse_reductions` to find."""
    axes, totals = scope.axes(), []
    for _ in range(scope.integer(1, 3)):
        if scope.chance(0.5):
            x = mapped(scope, x, scope.choice([*totals, scope.partner()]), length=scope.choice((1, _COSTLY)))
        term = mapped(scope, x, scope.choice([*totals, scope.partner()])) if scope.chance(0.5) else x
        total = ops.reduce(term, _kind(scope), axes)
        totals.append(mapped(scope, total, total) if scope.chance(0.5) else total)
    return mapped(scope, x, totals[-1])


def fused_reductions(scope, x):
    """Any statistic may use any term that is known by then, and one of those is costly."""
    need(not is_float(scope.dtype))
    inputs = (x, *(scope.partner() for _ in range(scope.integer(0, 2))))
    elements, of_row, statistics = [arg(k, scope.dtype) for k in range(len(inputs))], [], []
    costly = []

    def some(terms, **options):
        return formula(scope, *(scope.choice(terms) for _ in range(scope.integer(1, 2))), **options)

    for position in range(len(inputs), len(inputs) + scope.integer(1, 4)):
        if not costly and scope.chance(0.5):
            is_of_row = of_row and scope.chance(0.5)
            costly = [some(of_row if is_of_row else elements + of_row, length=_COSTLY)] * 2
            of_row += costly * bool(is_of_row)
        if of_row and scope.chance(0.35):
            statistic = ops.Statistic(some(of_row))
        else:
            kind, term = (
                _kind(scope),
                formula(scope, scope.choice(elements), *costly[:1], *of_row[-scope.integer(0, 1) :][:1]),
            )
            statistic = ops.Statistic(term.cast(accumulator_type(kind, term.dtype)), kind)
        statistics.append(statistic)
        of_row.append(arg(position, statistic.term.dtype))
    if scope.chance(0.2):
        return mapped(scope, x, ops.ReduceMap(inputs, scope.axes(), tuple(statistics), some(of_row), True).output)
    result = formula(scope, scope.choice(elements + costly * 2), of_row[-1])
    return ops.ReduceMap(inputs, scope.axes(), tuple(statistics), result, False).output


def running_total(scope, x):
    return ops.cumulate(x, _kind(scope), scope.axis())


STEPS = {elementwise: 5, reductions: 2, fused_reductions: 2, running_total: 0.5}
