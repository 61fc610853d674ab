"""Computes for each leaf of a tree what the graph would compute from it, such as an isolation forest's lookups."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Value, constant
from aot.ir.types import BOOL, is_narrow
from aot.passes.layouts import reshaped
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.reference import evaluate_expr


@dataclass(frozen=True)
class _ByLeaf:
    """A value with one element for each row, which depends only on the leaf that the row reaches."""

    tree: ops.Trees
    elements: Array


def fold_leaves(graph: Graph) -> Graph:
    return in_every_region(graph, _fold)


def _fold(graph: Graph) -> Graph:
    by_leaf: dict[Value, _ByLeaf] = {}
    for node in graph.nodes:
        if found := _follow(node, by_leaf):
            by_leaf[node.output] = found
    if not by_leaf:
        return graph
    needed = {*graph.outputs, *(x for node in graph.nodes if node.outputs[0] not in by_leaf for x in node.inputs)}
    members: dict[Node, list[Value]] = {}
    for value, found in by_leaf.items():
        members.setdefault(found.tree, []).append(value)
    trees: dict[Node, ops.Trees] = {}

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        if isinstance(node, ops.Trees):
            trees[old] = node
            return None
        if old.output not in by_leaf or old.output not in needed:
            return None
        found = by_leaf[old.output]
        # With a second result, the tree would be walked twice.
        if len(needed.intersection(members[found.tree])) > 1 or not _survives_a_sum(found.elements):
            return None
        with ops.standing_for(*(value.node.origin for value in members[found.tree] if value.node)):
            return reshaped(_with_leaves(trees[found.tree], found.elements), old.output.shape)

    return sweep(graph, visit, ops.Trees, ops.Map, ops.Gather, ops.View)


def _follow(node: Node, by_leaf: Mapping[Value, _ByLeaf]) -> _ByLeaf | None:
    if isinstance(node, ops.Trees):
        roots, *_, leaves = node.inputs[1:]
        is_single = roots.size == node.targets == 1 and node.kind == "add"
        return _ByLeaf(node, leaves.data[:, 0] + 0) if is_single and leaves.data is not None else None
    variables = [by_leaf.get(x) for x in node.inputs if x.data is None]
    first = variables[0] if variables else None
    if first is None or any(other is None or other.tree is not first.tree for other in variables):
        return None
    if not node.outputs or node.outputs[0].size != first.tree.output.size:
        return None
    elements = _elements(node, by_leaf)
    return None if elements is None else _ByLeaf(first.tree, np.broadcast_to(elements, first.elements.shape))


def _elements(node: Node, by_leaf: Mapping[Value, _ByLeaf]) -> Array | None:
    operands = [by_leaf[x].elements if x.data is None else x.data.reshape(-1) for x in node.inputs]
    if isinstance(node, ops.View) and node.layout.is_contiguous:
        return operands[0]
    if isinstance(node, ops.Map) and all(x.data is None or x.size == 1 for x in node.inputs):
        return evaluate_expr(node.expr, operands)
    if isinstance(node, ops.Gather) and node.inputs[0].data is not None and node.output.size:
        table, indices = operands
        in_range = -len(table) <= int(indices.min()) and int(indices.max()) < len(table)
        return np.take(table, indices.astype(np.int64)) if in_range else None  # a bad index is for the run to report
    return None


def _survives_a_sum(elements: Array) -> bool:
    """`trees` adds a leaf to zero, which would lose the sign of -0."""
    if elements.dtype == BOOL or is_narrow(elements.dtype):
        return False
    return not (np.signbit(elements) & (elements == 0)).any()


def _with_leaves(tree: ops.Trees, elements: Array) -> Value:
    return ops.rebuild(tree, [*tree.inputs[:-1], constant(elements[:, None].copy())]).output
