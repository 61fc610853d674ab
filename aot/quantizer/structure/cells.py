"""Adds a cell's two products gate by gate, so that each gate has its own range and no sum is stored."""

from aot import ops
from aot.ir import Graph, Node, Value
from aot.passes.layouts import broadcast, composed_view
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.quantizer.structure.kinds import is_gate, is_linear, variables


def split_sums_of_gates(graph: Graph) -> Graph:
    return in_every_region(graph, _split)


def _split(graph: Graph) -> Graph:
    gated = {node.inputs[0] for node in graph.nodes if is_gate(node)}
    slices = [node for node in graph.nodes if isinstance(node, ops.View) and node.output in gated]

    def is_only_gates(total: Value) -> bool:
        parts = [node.output for node in slices if node.inputs[0] is total]
        return len(parts) == graph.uses[total] > 1 and sum(part.size for part in parts) <= total.size

    def visit(old: ops.View, node: ops.View, uses: Uses) -> Value | None:
        total = node.inputs[0].made_by(ops.Map)
        if old not in slices or total is None or not _is_plain_sum(total) or not is_only_gates(old.inputs[0]):
            return None
        with ops.standing_for(total.origin):
            return ops.map_expr(
                total.expr, [composed_view(broadcast(x, total.output.shape), node.layout) for x in total.inputs]
            )

    return sweep(graph, visit, ops.View)


def _is_plain_sum(node: Node) -> bool:
    return is_linear(node) and len(variables(node)) > 1
