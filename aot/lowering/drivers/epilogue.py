"""What is left of an epilogue after a microkernel's output stage runs in C, from a tile of results in scratch."""

from collections.abc import Mapping
from dataclasses import replace

from aot.lowering.layers.layer import Layer
from aot.lowering.statements import Assign, Block, Element, For
from aot.lowering.vectors import lanes_for
from aot.ops.requantize import expanded
from aot.targets import Target

EpilogueLoops = list[tuple[For, Block]]

_CYCLES_FOR_A_LOOP = 4


def finishing(layer: Layer, results: Element, places: Mapping[str, Element], target: Target) -> EpilogueLoops:
    """Loops that take one pixel's results through the epilogue. The elements are those of its first channel."""
    epilogue = expanded(layer.epilogue)
    ordered = [results, *(places[name] for name in (*layer.extras, "y"))]
    lanes = lanes_for(epilogue, target, ordered)
    whole, loops = layer.channels - layer.channels % lanes, []
    for loop in (For("i", whole, 0, lanes), For("i", layer.channels, whole)):
        *reads, write = (replace(place, index=place.index + loop.index * place.step) for place in ordered)
        loops.append((loop, Block([Assign(write, epilogue, reads)], loop.step)))
    return [(loop, block) for loop, block in loops if loop.trips]


def finishing_cost(layer: Layer, target: Target, lanes: int | None = None) -> tuple[float, int]:
    """About its cycles for the whole layer, and the bytes of its code."""
    instructions = sum(term.op != "literal" for term in expanded(layer.epilogue).terms()) + _CYCLES_FOR_A_LOOP
    return layer.pixels * layer.channels * instructions / max((lanes or target.lanes) / 2, 1), 60 + 4 * instructions
