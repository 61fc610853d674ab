"""Names sites and layers after the model's nodes."""

from collections.abc import Sequence

from aot import ops
from aot.ir import Graph, Node
from aot.quantizer.scheme import Part
from aot.quantizer.sites import FakeQuantize


def part_labels(marked: Graph, parts: Sequence[Part]) -> tuple[str, ...]:
    names = part_names(marked)
    labels = (f"the weights of {names[part]}" if isinstance(part, Node) else names[part] for part in parts)
    return tuple(dict.fromkeys(labels))


def part_names(marked: Graph) -> dict[Part, str]:
    """The model's node behind each part, in the graph's order. A tensor goes by the layer that makes it."""
    names: dict[Part, str] = {}
    for node in _in_order(marked):
        if isinstance(node, FakeQuantize):
            names[node.site] = names.get(node.site) or _maker(node)
        else:
            names[node] = node.origin[0] if node.origin else node.op
    return names


def _in_order(graph: Graph) -> list[Node]:
    return [each for node in graph.nodes for each in (*(x for body in node.regions for x in _in_order(body)), node)]


def _maker(node: FakeQuantize) -> str:
    value = node.inputs[0]
    while isinstance(value.node, FakeQuantize | ops.View):
        value = value.node.inputs[0]
    if value.node is None and value.name:
        return f"input {value.name!r}"
    return next(iter(value.node.origin if value.node else node.origin), "")
