"""Runs graphs, nodes and scalar expressions."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate
from weakref import WeakKeyDictionary

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Value
from aot.ir.expr import Expr
from aot.ir.graph import N, producers
from aot.ops.requantize import expanded
from aot.ops.scalars import CONVERSIONS, SCALARS

Meaning = Callable[Concatenate[N, ...], Any]
"""Takes the node and its inputs' arrays, and gives an array or a list of them."""

_MEANINGS: dict[type[Node], Meaning[Any]] = {}
_known: WeakKeyDictionary[Value, Array] = WeakKeyDictionary()


class RunError(Exception):
    """What the generated C reports through a nonzero status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def meaning(kind: type[N]) -> Callable[[Meaning[N]], Meaning[N]]:
    return lambda function: _MEANINGS.setdefault(kind, function)


def evaluate_expr(expr: Expr, arguments: Sequence[Array]) -> Array:
    expr = expanded(expr)
    values: dict[Expr, Array] = {}
    with np.errstate(all="ignore"):
        for term in expr.terms():
            operands = [values[operand] for operand in term.args]
            if term.op == "arg":
                result = arguments[term.value]
            elif term.op == "literal":
                result = term.value
            elif term.op == "lookup":
                result = term.value.entries[operands[0]]
            elif term.op in CONVERSIONS:
                result = CONVERSIONS[term.op](term.dtype, *operands)
            else:
                result = SCALARS[term.op].numpy(*operands)
            values[term] = np.asarray(result).astype(term.dtype, copy=False)
    return values[expr]


@meaning(ops.Map)
def _map(node: ops.Map, *operands: Array) -> Array:
    return evaluate_expr(node.expr, operands)


@meaning(ops.Parameter)
def _parameter(node: ops.Parameter, x: Array) -> Array:
    return x


def run_node(node: Node, operands: Sequence[Array]) -> list[Array]:
    main = node.main_count if isinstance(node, ops.WithEpilogue) else len(operands)
    with np.errstate(all="ignore"):
        result = _MEANINGS[type(node)](node, *operands[:main])
        if isinstance(node, ops.WithEpilogue) and node.epilogue is not None:
            result = evaluate_expr(node.epilogue, [result, *operands[main:]])
        results = zip(result if isinstance(result, list) else [result], node.outputs, strict=True)
        return [np.broadcast_to(np.asarray(array, value.dtype), value.shape) for array, value in results]


def _run_nodes(nodes: Sequence[Node], values: Any) -> None:
    for node in nodes:
        operands = [values[value] if value.data is None else value.data for value in node.inputs]
        values.update(zip(node.outputs, run_node(node, operands), strict=True))


def trace(graph: Graph, inputs: Sequence[Array]) -> dict[Value, Array]:
    """Every input's and node's value."""
    values = {value: np.asarray(array) for value, array in zip(graph.inputs, inputs, strict=True)}
    _run_nodes(graph.nodes, values)
    return values


def run(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    values = trace(graph, inputs)
    return [values[value] if value.data is None else value.data for value in graph.outputs]


def known(value: Value) -> Array | None:
    """The value's elements, if constants alone decide them."""
    if value.data is not None or not value.static:
        return value.data
    _run_nodes(producers([value], _known), _known)
    return _known[value]


def elements(value: Value) -> Array:
    """`known`, of a value that is static."""
    data = known(value)
    assert data is not None
    return data
