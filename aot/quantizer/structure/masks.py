"""Keeps attention masks from spoiling ranges. They hide a score with -1e9 or minus infinity, where far less will do."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Value, constant
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.types import F32
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.quantizer.structure.flow import reachable
from aot.quantizer.structure.kinds import joins, only_selects
from aot.reference import elements

_HIDDEN = 512.0
_LIMITED = call("max", arg(0, F32), -_HIDDEN)
_NEGLIGIBLE = 8.0
"""This far below a row's highest score, and by the logarithm of its length, all the others add up to nothing."""


def clamp_masks(graph: Graph) -> Graph:
    return in_every_region(graph, _clamp)


def relevant_to(readers: Sequence[Node]) -> Callable[[Array], Array] | None:
    """What the readers can tell apart in a batch of their operand, if it is a mask or may be masked."""
    if len(readers) == 1 and isinstance(readers[0], ops.Softmax):
        return partial(_scores_that_matter, axis=readers[0].axis + 1)
    if readers and all(ops.formula_of(node) is _LIMITED for node in readers):
        return partial(np.maximum, F32.type(-_HIDDEN))
    return None


def _scores_that_matter(scores: Array, axis: int) -> Array:
    """With those that a softmax ignores raised to where it still does, and rows that are wholly masked as zeros."""
    highest = scores.max(axis=axis, keepdims=True)
    raised = np.maximum(scores, highest - F32.type(_NEGLIGIBLE + math.log(scores.shape[axis])))
    return np.where(highest < -_HIDDEN / 2, 0, raised)


def _clamp(graph: Graph) -> Graph:
    operands = {node.output: node.inputs for node in graph.nodes if _passes_masks(node)}
    masking: set[Value] = set()
    for node in graph.nodes:
        if isinstance(node, ops.Softmax):
            upstream = reachable(node.inputs, operands)
            if any(_multiplies_activations(value) for value in upstream):
                masking.update(upstream)

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        if not _passes_masks(old) or old.output not in masking:
            return None
        inputs = list(map(_limited, node.inputs))
        if isinstance(node, ops.Map):
            return ops.map_expr(node.expr.transform(_limited_literal), inputs)
        return ops.rebuild(node, inputs).output

    return sweep(graph, visit)


def _passes_masks(node: Node) -> bool:
    return isinstance(node, ops.Map) or only_selects(node) or joins(node)


def _multiplies_activations(value: Value) -> bool:
    return isinstance(value.node, ops.Product | ops.Reduce)


def _limited(value: Value) -> Value:
    if value.dtype != F32:
        return value
    if value.static:
        return constant(np.maximum(elements(value), -_HIDDEN)) if (elements(value) < -_HIDDEN).any() else value
    return value if value.node else ops.map_expr(_LIMITED, [value])


def _limited_literal(term: Expr) -> Expr | None:
    """Of either sign, as in (1 - mask) * -1e9 and (mask - 1) * 1e9."""
    is_huge = term.op == "literal" and term.dtype == F32 and abs(term.value) > _HIDDEN
    return literal(math.copysign(_HIDDEN, term.value), F32) if is_huge else None
