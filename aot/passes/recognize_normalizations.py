"""Makes one primitive of spelled-out layer normalisation, RMS normalisation and softmax."""

import math
from dataclasses import replace

from aot import ops
from aot.ir import Graph, Value
from aot.ir.expr import Expr, call, where
from aot.ir.graph import producers
from aot.ir.types import F32
from aot.passes.formulas import is_plain
from aot.passes.patterns import Term, is_close, match, pattern
from aot.passes.rewrite import Uses, rewrite

_OVER_ROOT = [
    pattern(lambda x, square: x / call("sqrt", square)),
    pattern(lambda x, square: x * (1 / call("sqrt", square))),
    pattern(lambda x, square: x * call("pow", square, -0.5)),
    pattern(lambda x, square: x / where(call("eq", square, -math.inf), math.inf, call("abs", call("sqrt", square)))),
]
_SUM = pattern(lambda a, b: a + b)
_DIFFERENCE = pattern(lambda a, b: a - b)
_PRODUCT = pattern(lambda a, b: a * b)
_QUOTIENT = pattern(lambda a, b: a / b)
_SQUARE = pattern(lambda a: a * a)
_SHIFTED_POWER = pattern(lambda x, top: call("exp", x - top))


def recognize_normalizations(graph: Graph) -> Graph:
    return rewrite(graph, _recognize, ops.Map)


def _recognize(node: ops.Map, uses: Uses) -> Value | None:
    if node.output.dtype != F32 or node.output.size == 0:
        return None
    result = _normalization(node) or _softmax(node)
    if result is None or result.type != node.output.type or result.node is None:
        return None
    with ops.standing_for(*(part.origin for part in producers(node.outputs, dict.fromkeys(result.node.inputs)))):
        return replace(result.node).output


def _normalization(node: ops.Map) -> Value | None:
    found = match(Term.of(node), *_OVER_ROOT)
    deviation = found and found[0].value
    parts = found and _with_number(found[1], _SUM)
    if not deviation or not parts or not 0 <= parts[1] < math.inf:
        return None
    variance, epsilon = _mean(parts[0]), parts[1]
    squared = variance and _match(variance.inputs[0], _SQUARE)
    if not variance or not squared or squared[0].value is not deviation:
        return None
    centered = _match(deviation, _DIFFERENCE)
    mean = centered and _mean(centered[1])
    if centered and mean and mean.inputs[0] is centered[0].value and mean.axes == variance.axes:
        return ops.normalize(mean.inputs[0], mean.axes, epsilon)
    return ops.normalize(deviation, variance.axes, epsilon, center=False)


def _softmax(node: ops.Map) -> Value | None:
    found = match(Term.of(node), _QUOTIENT)
    total = found and _reduction(found[1], "add")
    if not found or not total or total.inputs[0] is not found[0].value or len(total.axes) != 1:
        return None
    power = match(found[0], _SHIFTED_POWER)
    top = power and _reduction(power[1], "max")
    if not power or not top or top.inputs[0] is not power[0].value or top.axes != total.axes:
        return None
    return ops.softmax(top.inputs[0], *total.axes)


def _match(value: Value, wanted: Expr) -> list[Term] | None:
    node = value.made_by(ops.Map)
    return match(Term.of(node), wanted) if node else None


def _with_number(term: Term, wanted: Expr) -> tuple[Term, float] | None:
    """The two operands of a commutative operation, the second of which is a number."""
    found = match(term, wanted) or []
    pairs = zip(found, found[::-1], strict=True)
    return next(((other, given.number) for other, given in pairs if given.number is not None), None)


def _reduction(term: Term, kind: str) -> ops.Reduce | None:
    node = term.value and term.value.made_by(ops.Reduce)
    return node if node and node.kind == kind and is_plain(node) else None


def _mean(term: Term) -> ops.Reduce | None:
    """The sum that the term divides by its count."""
    parts = _with_number(term, _PRODUCT)
    total = parts and _reduction(parts[0], "add")
    if not parts or not total:
        return None
    return total if is_close(parts[1] * total.inputs[0].size, total.output.size) else None
