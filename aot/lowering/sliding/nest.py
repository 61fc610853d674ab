"""The loops around the register tiles, which make a layer a call."""

import math
from collections.abc import Sequence
from dataclasses import replace

from aot.ir.types import I32
from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call
from aot.lowering.sliding.columns import Segment, limited_segments, segments
from aot.lowering.sliding.packing import WeightPanel, pack_panels
from aot.lowering.sliding.tile import Tile
from aot.lowering.sliding.tiling import Tiling, is_cold
from aot.lowering.statements import For, Index, LoopNest, Nest, divides_evenly, parallelized
from aot.lowering.tensors import scratch_tensor
from aot.targets import Target
from aot.targets.definitions import offers


def tiled(
    layer: Layer, tiling: Tiling, outer: Sequence[For], target: Target, *, compact: bool = False, source: str = "x"
) -> tuple[Layer, list[Nest]]:
    """A simplified layer with its weights packed, and its loops, which read the inputs through the pointer `source`.

    `outer` has a loop for each axis before the columns.
    """
    arithmetic, limit = tiling.arithmetic, layer.y.limit(-2)
    packed, panels = pack_panels(layer, arithmetic, tiling.vectors * arithmetic.outputs, target)
    compact |= target.has_plain_vectors  # compilers take long over each loop that they vectorise
    row = segments(layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], tiling.pixels, compact=compact)
    if limit:
        row = limited_segments(row, layer.windows[-1], limit, compact=compact or target.is_microcontroller)
    block_by_block = tiling.channels_first or len(panels) == panels[0].blocks == 1
    prefetches = block_by_block and layer.pixels > 4 and is_cold(layer) and offers(target, "aot_prefetch")

    def tile(segment: Segment, panel: WeightPanel) -> Tile:
        is_last_few = limit is not None and segment.pixels <= 2
        indices = [loop.index for loop in outer]
        return Tile(packed, arithmetic, target, source, indices, segment, panel, prefetches and not is_last_few)

    if tiling.channels_first:
        own = [loop for axis, loop in enumerate(outer) if layer.has_own_weights(axis)]
        shared = [loop for loop in outer if loop not in own]
        return packed, [_panel_nest([tile(segment, panel) for segment in row], own, shared) for panel in panels]
    return packed, [Nest(outer, [_segment_nest([tile(segment, panel) for panel in panels]) for segment in row])]


def _segment_nest(tiles: Sequence[Tile]) -> Nest:
    """Goes along a segment, and at each place through all the channels."""
    inner = [Nest([tile.blocks], tile.statements(), scoped=True) for tile in tiles]
    return Nest([tiles[0].columns], inner)


def _panel_nest(tiles: Sequence[Tile], own: Sequence[For], shared: Sequence[For]) -> Nest:
    """Goes through a panel's blocks, and with each over all the pixels that share its weights."""
    inner = [Nest([tile.columns], tile.statements(), scoped=True) for tile in tiles]
    return Nest([*own, tiles[0].blocks, *shared], inner)


def sliding_call(request: Request, layer: Layer, tiling: Tiling) -> Call:
    """For the request's simplified layer, or a sparse form of it."""
    given, target = request.given, request.target
    packed, nests = tiled(layer, tiling, request.loops(layer)[:-1], target, compact=request.options.optimize == "flash")
    remade = {name for name, tensor in packed.operands.items() if tensor.buffer is not given.operands[name].buffer}
    operands = {name: (packed if name in remade else given).operands[name] for name in packed.operands}
    body = [_among_threads(nest, request.threads) for nest in nests]
    if not layer.sparse:
        return Call(LoopNest(body), operands)
    operands["nonzero"] = scratch_tensor(I32, [layer.depth], target)
    return Call(LoopNest([*_list_nonzero(layer), *body]), operands, temporaries=("nonzero",))


def _list_nonzero(layer: Layer) -> list[str]:
    """Without a branch, which would be mispredicted half of the time."""
    return [
        "/* The weights of inputs that are zero are not read. */",
        "ptrdiff_t count = 0;",
        f"for (int32_t k = 0; k < {layer.depth}; k++) {{",
        "nonzero[count] = k;",
        f"count += (aot_bitsf(x[{Index.of('k') * layer.x.strides[-1]}]) << 1) != 0;",
        "}",
    ]


def _among_threads(nest: Nest, threads: int) -> Nest:
    """Divides the outermost loops that have enough trips to go round, or else those round each tile."""
    inner = [each for each in nest.body if isinstance(each, Nest)]
    is_tile = len(inner) < len(nest.body)
    if is_tile or divides_evenly(math.prod(loop.trips or threads for loop in nest.loops), threads):
        return replace(nest, loops=parallelized(nest.loops, threads))
    return replace(nest, body=[_among_threads(each, threads) for each in inner])
