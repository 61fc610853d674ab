"""Forwards the operand of a node that does nothing, and makes scalar constants literals."""

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.passes.formulas import build_map, is_plain, tidied
from aot.passes.rewrite import Uses, rewrite


def eliminate_identity(graph: Graph) -> Graph:
    return rewrite(graph, _forward)


def _forward(node: Node, uses: Uses) -> Value | None:
    if len(node.outputs) != 1 or node.regions or not node.inputs or isinstance(node, ops.Custom):
        return None
    x, y = node.inputs[0], node.output
    if y.size == 0:
        return constant(np.zeros(y.shape, y.dtype))
    if isinstance(node, ops.Map):
        expr, operands = tidied(node.expr, node.inputs)
        same = expr is node.expr and tuple(operands) == node.inputs and expr.op != "arg"
        return None if same else build_map(expr, operands, y.shape)
    if isinstance(node, ops.Concat):
        parts = [part for part in node.inputs if part.size]
        if len(parts) == 1:
            return parts[0]
        return ops.concat(parts, node.axis) if len(parts) < len(node.inputs) else None
    return x if x.type == y.type and is_plain(node) and _changes_nothing(node) else None


def _changes_nothing(node: Node) -> bool:
    """Of a node whose result has the type of its first operand."""
    match node:
        case ops.Pad():
            return True
        case ops.Reduce():
            return not node.kind.startswith("arg")
        case ops.Cumulate():
            return bool(node.output.shape[node.axis] == 1)
        case ops.Pool():
            return all(window.is_pointwise for window in node.windows)
        case ops.Scatter():
            return node.inputs[1].size == 0
    return False
