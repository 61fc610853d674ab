"""All the numbers of a quantised graph, and a simulation of them in float."""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir import Node
from aot.quantizer.batches import Arrays, BatchEvaluator
from aot.quantizer.fitting.weights import RoundedWeights
from aot.quantizer.grids import Grid
from aot.quantizer.sites import FakeQuantize, Site

Part = Site | Node
"""What has a width: a site, or a layer, which stands for its weights."""


@dataclass(frozen=True)
class Scheme:
    grids: dict[Site, Grid]
    weights: dict[Node, RoundedWeights]

    def only(self, parts: Sequence[Part]) -> "Scheme":
        grids = {part: self.grids[part] for part in parts if isinstance(part, Site)}
        return Scheme(grids, {part: self.weights[part] for part in parts if isinstance(part, Node)})

    def changes(self, node: Node) -> bool:
        if isinstance(node, FakeQuantize):
            return node.site in self.grids
        return node in self.weights or any(self.changes(inner) for region in node.regions for inner in region.nodes)


class Simulation(BatchEvaluator):
    """Rounds what the scheme has numbers for, and leaves the rest exact."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme

    def node(self, node: Node, operands: Arrays) -> Arrays:
        if isinstance(node, FakeQuantize) and node.site in self.scheme.grids:
            return [self.scheme.grids[node.site].rounded(operands[0])]
        if weights := self.scheme.weights.get(node):
            operands = [operands[0], weights.effective[None], weights.bias[None]]
        return super().node(node, operands)
