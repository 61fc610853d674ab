"""Takes a tile's sums through the layer's epilogue and into `y`."""

from collections.abc import Sequence
from dataclasses import replace

from aot.lowering.layers.layer import Layer
from aot.lowering.statements import (
    Assign,
    Block,
    Element,
    For,
    Index,
    Nest,
    Place,
    StackArray,
    Statement,
    element,
    move,
    spans,
)
from aot.lowering.unrolling import cost
from aot.lowering.vectors import lanes_for
from aot.targets import Target

_MOST_INLINED = 320
"""Instructions. A longer epilogue is a loop over the tile, which goes through the stack for that."""


def finish(
    layer: Layer,
    sums: Sequence[Sequence[Place]],
    lanes: int,
    origin: Sequence[Index],
    width: int,
    target: Target,
) -> list[Statement]:
    """`sums[pixel][vector]` hold `width` channels of neighbouring pixels, the first of which is at `origin`."""
    *outer, column, channel = origin
    names = [*layer.extras, "y"]

    def assign(total: Place, pixel: Index | int, along: Index | int, count: int | None) -> Assign:
        at = [*outer, column + pixel, channel + along]
        *extras, y = (element(name, layer.operands[name], at, count) for name in names)
        return Assign(replace(y, pointer=layer.result), layer.epilogue, [total, *extras])

    places = [element(name, layer.operands[name], [Index()]) for name in names]
    offered = lanes if lanes == 1 or target.has_plain_vectors else lanes_for(layer.epilogue, target, places, lanes)
    vectors = [(first, None if width - first >= lanes else width - first) for first in range(0, width, lanes)]
    if offered == lanes and cost(layer.epilogue) * len(sums) * len(vectors) <= _MOST_INLINED:
        stores = [
            assign(row[vector], pixel, first, count)
            for vector, (first, count) in enumerate(vectors)
            for pixel, row in enumerate(sums)
        ]
        return [Block(stores, lanes)]

    pitch = len(vectors) * lanes
    spills = [
        move(Element("spilled", layer.sums, Index(pixel * pitch + vector * lanes)), total)
        for pixel, row in enumerate(sums)
        for vector, total in enumerate(row)
    ]
    pixels, nests = For("pixel", len(sums)), []
    for span in spans("i", width, offered):
        total = Element("spilled", layer.sums, pixels.index * pitch + span.loop.index)
        store = assign(total, pixels.index, span.loop.index, span.count)
        nests.append(Nest([pixels, span.loop], [Block([store], offered)]))
    return [StackArray("spilled", layer.sums, len(sums) * pitch), Block(spills, lanes), *nests]
