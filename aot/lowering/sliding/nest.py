"""The loops around the register tiles, which make a layer a call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aot.ir.types import I32
from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call, Template
from aot.lowering.sliding.columns import limited_segments, segments
from aot.lowering.sliding.packing import pack_panels
from aot.lowering.sliding.tile import Tile
from aot.lowering.sliding.tiling import Tiling, is_cold
from aot.lowering.statements import For, divides_evenly, parallelized
from aot.lowering.tensors import scratch_tensor
from aot.targets import Target
from aot.targets.definitions import offers


@dataclass(frozen=True)
class TileNest:
    """Loops around either more nests or one tile."""

    loops: Sequence[For]
    inner: Sequence["TileNest"] = ()
    tile: Tile | None = None


@dataclass(frozen=True)
class _SlidingKernel(Template):
    file = "sliding.c.j2"
    nests: Sequence[TileNest]
    layer: Layer


def tiled(
    layer: Layer, tiling: Tiling, outer: Sequence[For], target: Target, *, compact: bool = False
) -> tuple[Layer, list[TileNest]]:
    """A simplified layer with its weights packed, and its loops. `outer` has one for each axis before the columns."""
    arithmetic = tiling.arithmetic
    packed, panels = pack_panels(layer, arithmetic, tiling.vectors * arithmetic.outputs, target)
    compact |= target.has_plain_vectors  # compilers take long over each loop that they vectorise
    row = segments(layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], tiling.pixels, compact=compact)
    if limit := layer.y.limit(-2):
        row = limited_segments(row, layer.windows[-1], limit, compact=compact or target.is_microcontroller)
    indices = [loop.index for loop in outer]
    whole = tiling.channels_first or len(panels) == panels[0].blocks == 1
    prefetches = whole and layer.pixels > 4 and is_cold(layer) and offers(target, "aot_prefetch")
    tiles = [
        [
            Tile(packed, arithmetic, target, indices, s, panel, prefetches and (s.pixels > 2 or not limit))
            for panel in panels
        ]
        for s in row
    ]
    if not tiling.channels_first:
        by_segment = [
            TileNest([each[0].columns], [TileNest([tile.blocks], tile=tile) for tile in each]) for each in tiles
        ]
        return packed, [TileNest(outer, by_segment)]
    own = [loop for axis, loop in enumerate(outer) if layer.has_own_weights(axis)]
    rest = [loop for loop in outer if loop not in own]
    return packed, [
        TileNest([*own, each[0].blocks, *rest], [TileNest([tile.columns], tile=tile) for tile in each])
        for each in zip(*tiles, strict=True)
    ]


def sliding_call(request: Request, layer: Layer, tiling: Tiling) -> Call:
    """For the request's simplified layer, or a sparse form of it."""
    given, target = request.given, request.target
    packed, nests = tiled(layer, tiling, request.loops(layer)[:-1], target, compact=request.options.optimize == "flash")
    remade = {name for name, tensor in packed.operands.items() if tensor.buffer is not given.operands[name].buffer}
    operands = {name: (packed if name in remade else given).operands[name] for name in packed.operands}
    temporaries = {"nonzero": scratch_tensor(I32, [layer.depth], target)} if layer.sparse else {}
    template = _SlidingKernel([_shared(nest, request.threads) for nest in nests], layer)
    return Call(template, operands | temporaries, temporaries=tuple(temporaries))


def _shared(nest: TileNest, threads: int) -> TileNest:
    """Divides among threads the outermost loops that have enough trips to go round."""
    if divides_evenly(math.prod(loop.trips or threads for loop in nest.loops), threads) or not nest.inner:
        return replace(nest, loops=parallelized(nest.loops, threads))
    return replace(nest, inner=[_shared(inner, threads) for inner in nest.inner])
