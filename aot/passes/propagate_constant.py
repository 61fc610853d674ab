"""Computes what depends on constants alone, unless that would make the weights much larger."""

from collections.abc import Sequence

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.passes.goal import Goal
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.reference import RunError, elements

_SMALL = 1024
"""Elements that are always worth storing."""
_LARGE = 2**18
"""Elements that are worth storing where memory is plentiful."""
_GROWTH = 4
"""A larger result may have this many times the elements of the constants that it comes from."""
_MOST_WORK = 2**26
"""Elements that one node may compute, beyond those of its constants."""
_NODE_WORK = 1024
"""What running a node at all costs, in elements."""


def propagate_constant(graph: Graph, goal: Goal) -> Graph:
    return in_every_region(graph, lambda region: _fold(region, _LARGE if goal.spends_memory else _SMALL))


def _fold(graph: Graph, allowance: int) -> Graph:
    if not any(value.static for node in graph.nodes for value in node.outputs):
        return graph
    weights = {value for node in graph.nodes if isinstance(node, ops.Product) for value in node.inputs[1:3]}
    stored: dict[Value, int] = {}  # for what is left to compute, the elements of the constants behind it
    quantized, for_run_time = set[Value](), set[Value]()

    def visit(old: Node, node: Node, uses: Uses) -> Sequence[Value] | None:
        if not node.outputs[0].static:
            return None
        size = sum(value.size for value in node.outputs)
        behind = sum(value.size for value in set(node.inputs) if value.data is not None)
        behind += max((stored.get(value, 0) for value in node.inputs), default=0)
        # A broadcast is free to read as it is, except by kernels that pack their weights.
        most = max(_SMALL, behind) if isinstance(node, ops.View) else max(allowance, _GROWTH * behind)
        if not for_run_time.isdisjoint(node.inputs) or _work(node) > _MOST_WORK + _GROWTH * behind:
            for_run_time.update(node.outputs)
        elif size > _SMALL and (_widens_quantized(node) or not quantized.isdisjoint(node.inputs)):
            quantized.update(node.outputs)
        elif size <= most or old.outputs[0] in weights:
            try:
                return [_computed(value, was.name) for value, was in zip(node.outputs, old.outputs, strict=True)]
            except RunError:  # it is for the run to report, if it ever gets there
                for_run_time.update(node.outputs)
        stored.update(dict.fromkeys(node.outputs, behind))
        return None

    return sweep(graph, visit)


def _computed(value: Value, name: str) -> Value:
    return constant(elements(value), name=name)


def _widens_quantized(node: Node) -> bool:
    terms = node.expr.terms() if isinstance(node, ops.Map) else []
    return any(term.op == "dequantize" and term.args[0].dtype.itemsize < term.dtype.itemsize for term in terms)


def _work(node: Node) -> int:
    inside = sum(_work(inner) for region in node.regions for inner in region.nodes)
    return sum(value.size for value in node.outputs) + node.trips * (inside + _NODE_WORK)
