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
        if isinstance(node, ops.Product) and len(node.inputs) == 3 and node.groups == 1:
            x, weights, bias = node.inputs
            if weights.data is not None and bias.data is not None and node.output not in dense:
                batch = weights.shape[:-2] if isinstance(node, ops.MatMul) else ()
                families[x, weights.dtype, batch, node.attributes()].append(node)
    family_of = {family[0]: family for family in families.values() if len(family) > 1}
    shares: dict[Node, Value] = {}

    def visit(old: ops.Product, node: ops.Product, uses: Uses) -> Value | None:
        if family := family_of.get(old):
            shares.update(zip(family, _merged(node.inputs[0], family), strict=True))
        return shares.get(old)

    return sweep(graph, visit, ops.Product)


def _wanted_dense(graph: Graph) -> set[Value]:
    """Values that would have to be copied out of a merged result."""
    dense = set(graph.outputs)
    for node in reversed(graph.nodes):
        if isinstance(node, ops.View):
            (x,), y = node.inputs, node.output
            if is_reshape(y) and (y in dense or y.shape[-1:] > x.shape[-1:]):
                dense.add(x)
        elif not isinstance(node, ops.Map | ops.Product | ops.Pool | ops.Reduce | ops.Loop):
            dense.update(node.inputs)
    return {x for x in dense if x.shape[-1:] != (x.size,)}


def _merged(x: Value, family: list[Node]) -> list[Value]:
    def joined(position: int, axis: int) -> Value:
        return constant(np.concatenate([np.asarray(node.inputs[position].data) for node in family], axis))

    with ops.standing_for(*(node.origin for node in family)):
        weights = joined(1, 0 if isinstance(family[0], ops.Conv) else -1)
        result = ops.rebuild(family[0], [x, weights, joined(2, 0)]).output
    widths = [node.output.shape[-1] for node in family]
    stops = np.cumsum(widths).tolist()
    return [sliced(result, result.rank - 1, stop - width, width) for width, stop in zip(widths, stops, strict=True)]
