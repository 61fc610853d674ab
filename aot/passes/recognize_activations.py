"""Gives spelled-out GELU, hard-swish and sigmoid their cheapest form."""

import math
from collections.abc import Callable

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import Expr, call, clamp
from aot.ir.types import F32
from aot.passes.patterns import Term, match, pattern
from aot.passes.rewrite import Uses, rewrite

_Formula = Callable[[Expr], Expr]
_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gated(gate: _Formula, factor: float) -> list[Expr]:
    """x * gate(x) * factor, in any order."""
    return [
        pattern(lambda x: (x * factor) * gate(x)),
        pattern(lambda x: (x * gate(x)) * factor),
        pattern(lambda x: x * (gate(x) * factor)),
    ]


def _erf_gate(x: Expr) -> Expr:
    return call("erf", x * math.sqrt(0.5)) + 1


_SPELLINGS: list[tuple[list[Expr], _Formula]] = [
    (_gated(_erf_gate, 0.5), lambda x: x * 0.5 * _erf_gate(x)),
    (
        [
            *_gated(lambda x: call("tanh", (x + x * x * x * _CUBIC) * _SLOPE) + 1, 0.5),
            *_gated(lambda x: call("tanh", (x * _SLOPE) * (x * _CUBIC * x + 1)) + 1, 0.5),
        ],
        lambda x: x * call("sigmoid", x * (x * x * (2 * _SLOPE * _CUBIC) + 2 * _SLOPE)),
    ),
    (_gated(lambda x: clamp(x + 3, 0, 6), 1 / 6), lambda x: x * clamp(x * (1 / 6) + 0.5, 0, 1)),
    ([pattern(lambda x: 1 / (call("exp", -x) + 1))], lambda x: call("sigmoid", x)),
    ([pattern(lambda x: x / (call("exp", -x) + 1))], lambda x: x * call("sigmoid", x)),
]


def recognize_activations(graph: Graph) -> Graph:
    return rewrite(graph, _recognize, ops.Map)


def _recognize(node: ops.Map, uses: Uses) -> Value | None:
    if node.output.dtype != F32 or node.expr.op not in ("mul", "div"):
        return None
    for patterns, formula in _SPELLINGS:
        found = match(Term.of(node), *patterns)
        if found and (x := found[0].value) and x.type == node.output.type:
            with ops.standing_for(*_origins(node, x)):
                return ops.compute(formula, x)
    return None


def _origins(node: Node, x: Value) -> list[tuple[str, ...]]:
    """Of the maps between `x` and the node."""
    earlier = [value.node for value in node.inputs if value is not x and value.node]
    return [*(origin for producer in earlier for origin in _origins(producer, x)), node.origin]
