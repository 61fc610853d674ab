"""Finds what still computes in float."""

from aot import ops
from aot.ir import Graph, Node
from aot.ir.graph import producers
from aot.ir.types import is_float
from aot.ops.views import behind_views
from aot.quantizer.structure import kinds


def float_work(integers: Graph) -> tuple[str, ...]:
    """The model's nodes that do more in float than convert, in a graph that the rewrite has made integers of."""
    nodes = integers.all_nodes()
    rounded = set(producers([node.inputs[0] for node in nodes if kinds.is_quantize(node)]))

    def only_converts(node: Node) -> bool:
        if kinds.is_conversion(node) or kinds.is_quantize(node):
            return True
        is_at_port = node not in rounded or all(behind_views(x).node is None for x in node.inputs)
        return is_at_port and kinds.is_output_stage(node)

    working = [node for node in nodes if _computes_floats(node) and not only_converts(node)]
    return tuple(dict.fromkeys(name for node in working for name in node.origin))


def _computes_floats(node: Node) -> bool:
    if node.outputs[0].static or node.regions or isinstance(node, ops.View | ops.Gather | ops.Concat | ops.Pad):
        return False
    return any(is_float(value.dtype) for value in (*node.inputs, *node.outputs))
