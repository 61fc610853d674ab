"""Makes one layer of those that multiply the same input by different weights, such as queries, keys and values."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.passes.goal import Goal
from aot.passes.layouts import is_reshape, sliced
from aot.passes.rewrite import Uses, in_every_region, sweep


def merge_siblings(graph: Graph, goal: Goal) -> Graph:
    """All the results are then live at once, so it is only for speed."""
    return in_every_region(graph, _merge) if goal.spends_memory else graph


def _merge(graph: Graph) -> Graph:
    families: dict[Hashable, list[Node]] = defaultdict(list)
    dense = _wanted_dense(graph)
    for node in graph.nodes:
        if node.op in ("conv", "matmul") and len(node.inputs) == 3 and node.attrs.get("groups", 1) == 1:
            x, weights, bias = node.inputs
            if weights.data is not None and bias.data is not None and node.output not in dense:
                families[x, weights.dtype, weights.shape[:-2] * (node.op == "matmul"), *node.attrs.items()].append(node)
    family_of = {family[0]: family for family in families.values() if len(family) > 1}
    shares: dict[Node, Value] = {}

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        if family := family_of.get(old):
            shares.update(zip(family, _merged(node.inputs[0], family), strict=True))
        return shares.get(old)

    return sweep(graph, visit, "conv", "matmul")


def _wanted_dense(graph: Graph) -> set[Value]:
    """Values that would have to be copied out of a merged result."""
    dense = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.op == "view":
            (x,), y = node.inputs, node.output
            if is_reshape(y) and (y in dense or y.shape[-1:] > x.shape[-1:]):
                dense.add(x)
        elif node.op not in ("map", "conv", "matmul", "pool", "reduce", "loop"):
            dense.update(node.inputs)
    return {x for x in dense if x.shape[-1:] != (x.size,)}


def _merged(x: Value, family: list[Node]) -> list[Value]:
    def joined(position: int, axis: int) -> Value:
        return constant(np.concatenate([np.asarray(node.inputs[position].data) for node in family], axis))

    with ops.standing_for(*(node.origin for node in family)):
        result = ops.rebuild(family[0], [x, joined(1, 0 if family[0].op == "conv" else -1), joined(2, 0)]).output
    widths = [node.output.shape[-1] for node in family]
    stops = np.cumsum(widths).tolist()
    return [sliced(result, result.rank - 1, stop - width, width) for width, stop in zip(widths, stops, strict=True)]
