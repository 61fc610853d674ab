"""Which tensors get 16 bits where layers take 8."""

from collections import defaultdict

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ops.views import behind_views
from aot.quantizer.structure.floats import Survey
from aot.quantizer.structure.flow import Flow, reachable
from aot.quantizer.structure.kinds import has_product, is_function, is_gate, is_linear, is_real

_SMALL = 256
"""The elements of a tensor whose width costs next to nothing."""


class Widths:
    def __init__(self, graph: Graph, flow: Flow, survey: Survey) -> None:
        self._flow, self._floats, self._needs_16_bits = flow, survey.floats, survey.needs_16_bits
        self.cells = _cells(graph, flow)

    def is_wide(self, value: Value) -> bool:
        readers = self._flow.readers(value)
        layers = [node for node in readers.nodes if isinstance(node, ops.Product) and node not in self._floats]
        if value in self.cells:
            return len(layers) < len(readers.nodes) or not layers
        if layers and is_attention(value):
            return True
        if layers or _is_embedding(value):
            return False
        # A residual stream has outliers, and what leaves the integers is not rounded again.
        wants_more = any(isinstance(node, ops.Normalize) or node in self._needs_16_bits for node in readers.nodes)
        leaves = self._floats >= set(readers.nodes)
        return wants_more or leaves or value.size <= _SMALL or self._stays_in_registers(value)

    def _stays_in_registers(self, value: Value) -> bool:
        """Whether fusion will join it to the linear map that reads it. Only one layer can be so joined."""
        reader = self._flow.only_reader(value)
        if reader is None or not is_linear(reader) or value.size != reader.output.size:
            return False
        layers = [x for x in reader.inputs if x.made_by(ops.WithEpilogue) and self._flow.only_reader(x)]
        return value in layers[:1] or (isinstance(value.node, ops.Map) and not is_function(value.node))


def is_attention(value: Value) -> bool:
    """A softmax's shares of a long row are too small for 8 bits, the more so with a zero point of 0."""
    return behind_views(value).made_by(ops.Softmax) is not None


def _is_embedding(value: Value) -> bool:
    return isinstance(value.node, ops.Gather) and value.node.inputs[0].static


def _cells(graph: Graph, flow: Flow) -> set[Value]:
    """The values of recurrent cells and other gated formulas, up to the layers round them."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    pairs = [(source, destination) for source, places in flow.moves.items() for destination in places]
    for node in graph.all_nodes():
        if isinstance(node, ops.Map):
            pairs += [(x, node.output) for x in node.inputs if x.size == node.output.size]
    for first, second in pairs:
        if is_real(first) and is_real(second) and not first.static:
            neighbours[first].append(second)
            neighbours[second].append(first)
    gates = [node.output for node in graph.all_nodes() if _gates_something(node, flow)]
    return set(reachable(gates, neighbours))


def _gates_something(node: Node, flow: Flow) -> bool:
    return is_gate(node) and any(has_product(reader) for reader in flow.readers(node.output).nodes)
