"""Decides what stays in float."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Model, Node, Value
from aot.ir.graph import producers
from aot.quantizer.batches import Arrays, BatchEvaluator
from aot.quantizer.structure import kinds
from aot.quantizer.structure.flow import Flow, reachable
from aot.quantizer.tables import table_error

_FLOAT_BY_NATURE = (ops.Fft, ops.Trees, ops.Suppress, ops.RegionPool, ops.Custom)
_TOO_STEEP = 0.02
_TOO_STEEP_FOR_A_BYTE = 0.05
_FRONT_END_LAYERS = 3
"""The two halves of a DFT, and a filter bank."""


@dataclass(frozen=True)
class Survey:
    floats: set[Node]
    needs_16_bits: set[Node]
    """Functions whose operand needs 16 bits."""


def survey(model: Model, batch: Arrays) -> Survey:
    nodes, flow = model.graph.all_nodes(), Flow(model)
    curves = _Curves()
    if any(map(kinds.is_function, nodes)):
        curves.run(model.graph, batch)
    computing = [
        node
        for node in nodes
        if any(map(kinds.is_real, (*node.inputs, *node.outputs)))
        and not (node.outputs[0].static or node.regions or kinds.only_selects(node) or kinds.joins(node))
    ]
    readers = {node: [reader for y in node.outputs for reader in flow.readers(y).nodes] for node in computing}
    before_layers = _before_layers(nodes, flow)

    floats = {node for node in computing if isinstance(node, _FLOAT_BY_NATURE)} | curves.steep
    floats |= {node for node in computing if _applies_anchors(node) and node.output not in before_layers}
    for node in curves.steep:
        if node.output in before_layers:
            floats |= _front_end(node) & readers.keys()
    _spread(floats, readers)
    return Survey(floats | {node for node in computing if not kinds.has_integer_form(node)}, curves.needs_16_bits)


class _Curves(BatchEvaluator):
    """Finds the functions that a table cannot follow, such as the logarithm of a power spectrum."""

    def __init__(self) -> None:
        self.steep: set[Node] = set()
        self.needs_16_bits: set[Node] = set()

    def node(self, node: Node, operands: Arrays) -> Arrays:
        results = super().node(node, operands)
        if isinstance(node, ops.Map) and kinds.is_function(node) and not kinds.is_gate(node):
            x = operands[0]
            is_finite = np.isfinite(x).all() and np.isfinite(results[0]).all()
            if not is_finite or table_error(node.expr, x, 256, interpolate=True) > _TOO_STEEP:
                self.steep.add(node)
            elif table_error(node.expr, x, 255, interpolate=False) > _TOO_STEEP_FOR_A_BYTE:
                self.needs_16_bits.add(node)
        return results


def _before_layers(nodes: list[Node], flow: Flow) -> set[Value]:
    """The values that some layer depends on."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    for source, places in flow.moves.items():
        for place in places:
            sources[place].append(source)
    for node in nodes:
        for result in () if node.regions else node.outputs:
            sources[result] += node.inputs
    return set(reachable([x for node in nodes if isinstance(node, ops.Product) for x in node.inputs], sources))


def _applies_anchors(node: Node) -> bool:
    """Whether it has a constant for each position, as a box decoder has, and not only for each channel."""
    if not isinstance(node, ops.Map) or sum(size > 1 for size in node.output.shape) < 2:
        return False
    longest = max(node.output.shape)
    constants = [x for x in node.inputs if x.static and kinds.is_real(x)]
    is_channels = node.output.shape[-1] == longest and any(x.made_by(ops.Product) for x in node.inputs)
    return not is_channels and any(longest in x.shape for x in constants)


def _front_end(node: Node) -> set[Node]:
    """All that leads to a compression of the input's spectrum, which spans more than 16 bits."""
    upstream = producers(node.inputs)
    return set(upstream) if sum(isinstance(other, ops.Product) for other in upstream) <= _FRONT_END_LAYERS else set()


def _spread(floats: set[Node], readers: dict[Node, list[Node]]) -> None:
    """Up to the layers on either side, as converting back and forth would cost accuracy and gain nothing."""
    sources: dict[Node, list[Node]] = defaultdict(list)
    for node, own in readers.items():
        for reader in own:
            sources[reader].append(node)
    others = [node for node in readers if not isinstance(node, ops.Product)]
    for node in others:
        if sources[node] and floats.issuperset(sources[node]):
            floats.add(node)
    for node in reversed(others):
        if readers[node] and floats.issuperset(readers[node]) and not _ends_layer(node):
            floats.add(node)


def _ends_layer(node: Node) -> bool:
    return kinds.is_output_stage(node) and any(x.made_by(ops.Product) for x in node.inputs)
