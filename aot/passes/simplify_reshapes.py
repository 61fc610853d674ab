"""Composes each chain of reshapes, transposes, slices and broadcasts into one view."""

from aot import ops
from aot.ir import Graph, Value
from aot.passes.layouts import composed_view
from aot.passes.rewrite import Uses, rewrite


def simplify_reshapes(graph: Graph) -> Graph:
    return rewrite(graph, compose_views, ops.View)


def compose_views(node: ops.View, uses: Uses) -> Value | None:
    if not node.inputs[0].made_by(ops.View):
        return None
    result = composed_view(node.inputs[0], node.layout)
    return None if result.made_by(ops.View) and result.node and result.node.inputs == node.inputs else result
