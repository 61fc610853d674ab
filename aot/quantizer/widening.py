"""Chooses what gets more bits."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Value
from aot.quantizer.scheme import Part
from aot.quantizer.sites import FakeQuantize, Site
from aot.quantizer.structure.kinds import only_selects

_WORTH_8_BITS = 2.0
"""How many times its share of the weights a layer's share of the noise must be."""
_MOST_IN_8_BITS = 0.25
"""Of all weights."""

# About the cycles that twice the bits add on a microcontroller.
_PER_ELEMENT = 2.0
_PER_MULTIPLY_ADD = 0.3
_PER_MULTIPLY_ADD_OF_16_BIT_WEIGHTS = 3.0
_PER_BYTE_OF_WEIGHTS = 0.5


def layers_for_8_bits(powers: Mapping[Part, Array]) -> list[Part]:
    """Of layers with 4-bit weights, those that lose the most for their size."""
    sizes = {node: node.inputs[1].size for node in powers if isinstance(node, Node)}
    losses = {node: float(powers[node].sum()) for node in sizes}
    budget, chosen = _MOST_IN_8_BITS * sum(sizes.values()), list[Part]()
    for node in sorted(sizes, key=lambda node: -losses[node] / sizes[node]):
        rest = [other for other in sizes if other not in chosen]
        usual = sum(losses[other] for other in rest) / sum(sizes[other] for other in rest)
        if losses[node] > _WORTH_8_BITS * usual * sizes[node] and sizes[node] <= budget:
            chosen.append(node)
            budget -= sizes[node]
    return chosen


def cheapest_to_widen(
    graph: Graph, bits: Mapping[Part, int], powers: Mapping[Part, Array], kept: Array | None
) -> list[Part]:
    """The cheapest parts to widen, so that each output has at most the share `kept` of its squared noise left.

    Without `kept`, all that can be widened.
    """
    parts = [part for part in powers if _can_widen(part, bits[part])]
    if kept is None or not parts:
        return parts
    costs = _costs(graph, bits)
    total = np.maximum(np.sum(list(powers.values()), axis=0), 1e-30)
    shares = {part: (powers[part] / total)[: len(kept)] for part in parts}
    excess, chosen = 1 - kept, list[Part]()
    while shares and (excess > 0).any():
        gains = {part: np.minimum(share, np.maximum(excess, 0)).sum() for part, share in shares.items()}
        chosen.append(max(gains, key=lambda part: gains[part] / (costs[part] + 1)))
        excess = excess - shares.pop(chosen[-1])
    return chosen


def _can_widen(part: Part, bits: int) -> bool:
    return bits < 16 and not (isinstance(part, Site) and part.fixed)


def _costs(graph: Graph, bits: Mapping[Part, int], trips: int = 1) -> Counter[Part]:
    costs = Counter[Part]()
    sites: dict[Value, Site] = {}
    for node in graph.nodes:
        if isinstance(node, FakeQuantize):
            sites[node.output] = node.site
            costs[node.site] += round(_PER_ELEMENT * node.output.size * trips)
        elif only_selects(node) and node.inputs[0] in sites:
            sites[node.output] = sites[node.inputs[0]]
        elif isinstance(node, ops.Product):
            work = node.multiply_adds * trips
            for site in {sites[x] for x in node.inputs if x in sites}:
                costs[site] += round(_PER_MULTIPLY_ADD * work)
            if node in bits:
                slower = _PER_MULTIPLY_ADD_OF_16_BIT_WEIGHTS * work if bits[node] == 8 else 0
                costs[node] += round(slower + _PER_BYTE_OF_WEIGHTS * node.inputs[1].size * bits[node] / 8)
        for region in node.regions:
            costs += _costs(region, bits, trips * node.trips)
    return costs
