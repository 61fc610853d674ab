"""Computes and stores once what a graph has twice."""

from collections.abc import Hashable, Sequence

from aot.ir import Graph, Node, Value
from aot.ir.strided import Strided
from aot.ops import rebuild
from aot.passes.rewrite import Uses, in_every_region, sweep

_LARGEST_COMPARED = 2**16
"""Bytes. Larger constants are compared once only, when they are written out."""


def eliminate_common_subexpressions(graph: Graph) -> Graph:
    return in_every_region(graph, _merge)


def _merge(graph: Graph) -> Graph:
    constants: dict[Hashable, Value] = {}
    nodes: dict[Hashable, Node] = {}

    def first_equal(value: Value) -> Value:
        if value.data is None or value.nbytes > _LARGEST_COMPARED:
            return value
        return constants.setdefault((value.type, value.data.tobytes()), value)

    def visit(_: Node, node: Node, uses: Uses) -> Sequence[Value] | None:
        if node.regions or not node.pure:
            return None
        inputs = tuple(map(first_equal, node.inputs))
        key = (node.op, inputs, *((name, _identity(value)) for name, value in node.attributes()))
        if key not in nodes:
            nodes[key] = node if inputs == node.inputs else rebuild(node, inputs)
        return None if nodes[key] is node else nodes[key].outputs

    return sweep(graph, visit)


def _identity(attribute: object) -> Hashable:
    if isinstance(attribute, Strided):
        return attribute.shape, attribute.merged()
    if isinstance(attribute, tuple):
        return tuple(map(_identity, attribute))
    return attribute if isinstance(attribute, Hashable) else id(attribute)
