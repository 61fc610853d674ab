"""What is left of an epilogue after a microkernel's output stage runs in C, from a tile of results in scratch."""

import math
from collections.abc import Mapping
from dataclasses import replace

from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import Layer
from aot.lowering.rows import Row
from aot.lowering.statements import Element, Nest
from aot.lowering.vectors import lanes_for
from aot.ops.requantize import expanded
from aot.targets import Target

EpilogueLoops = list[Nest]

_CYCLES_FOR_A_LOOP = 4


def finishing(layer: Layer, results: Element, places: Mapping[str, Element], request: Request) -> EpilogueLoops:
    """Takes one pixel's results through the epilogue. The elements are those of its first channel."""
    epilogue, target = expanded(layer.epilogue), request.target
    starts = [results, *(places[name] for name in (*layer.extras, "y"))]
    lanes, elements = lanes_for(epilogue, target, starts), layer.pixels * layer.channels
    whole = layer.channels - layer.channels % lanes
    row = Row(epilogue, starts, whole, elements, int(layer.pixels > 1), target, request.price)
    rest = [replace(place, index=place.index + whole * place.step) for place in starts]
    parts = ((row, lanes), (replace(row, starts=rest, size=layer.channels - whole, price=math.inf), 1))
    return [Nest([], part.statements(width), scoped=True) for part, width in parts if part.size]


def finishing_cost(layer: Layer, target: Target, lanes: int | None = None) -> tuple[float, int]:
    """About its cycles for the whole layer, and the bytes of its code."""
    instructions = sum(term.op != "literal" for term in expanded(layer.epilogue).terms()) + _CYCLES_FOR_A_LOOP
    return layer.pixels * layer.channels * instructions / max((lanes or target.lanes) / 2, 1), 60 + 4 * instructions
