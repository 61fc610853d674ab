"""The loops around the register tiles, which make a layer a call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aot.ir.types import I32, type_label
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call
from aot.lowering.sliding.columns import segments
from aot.lowering.sliding.packing import pack
from aot.lowering.sliding.tile import Tile
from aot.lowering.sliding.tiling import Tiling, choose_tiling, is_cold
from aot.lowering.statements import ROWS, Loop, divides_evenly, parallelized
from aot.lowering.tensors import Operands, overwritable, scratch_tensor
from aot.options import Options
from aot.targets import Target
from aot.targets.library import offers


@dataclass(frozen=True)
class Nest:
    """Loops around either more nests or one tile."""

    loops: Sequence[Loop]
    inner: Sequence["Nest"] = ()
    tile: Tile | None = None


def sliding_call(layer: Layer, name: str, options: Options, target: Target, threads: int = 1) -> Call:
    call = _call(layer, name, options, target, threads)
    offer_rows(call, layer, name, options, target)
    return call


def offer_rows(call: Call, layer: Layer, name: str, options: Options, target: Target) -> None:
    """Says how the memory planner may overlap and divide a layer's call."""

    def by_rows(operands: Operands) -> Call:
        return _call(replace(layer, operands=operands), name, options, target, takes_rows=True)

    call.in_place, call.row_wise = overwritable(layer.operands, layer.extras), layer.row_wise(layer.extras, by_rows)


def layer_label(layer: Layer, name: str) -> str:
    taps = "x".join(str(window.size) for window in layer.windows[1 : len(layer.x.shape) - 1])
    return f"{name}{taps if name != 'matmul' else ''}_{type_label(layer.x.dtype)}"


def tiled(
    layer: Layer, tiling: Tiling, outer: Sequence[Loop], target: Target, *, compact: bool = False
) -> tuple[Layer, list[Nest]]:
    """A simplified layer with its weights packed, and its loops. `outer` has one for each axis before the columns."""
    arithmetic = tiling.arithmetic
    packed, panels = pack(layer, arithmetic, tiling.vectors * arithmetic.outputs, target)
    compact |= target.has_plain_vectors  # compilers take long over each loop that they vectorise
    row = segments(layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], tiling.pixels, compact=compact)
    indices = [loop.index for loop in outer]
    whole = tiling.channels_first or len(panels) == panels[0].blocks == 1
    prefetches = whole and layer.pixels > 4 and is_cold(layer) and offers(target, "aot_prefetch")
    tiles = [[Tile(packed, arithmetic, target, indices, s, panel, prefetches) for panel in panels] for s in row]
    if not tiling.channels_first:
        by_segment = [Nest([each[0].columns], [Nest([tile.blocks], tile=tile) for tile in each]) for each in tiles]
        return packed, [Nest(outer, by_segment)]
    own = [loop for axis, loop in enumerate(outer) if layer.has_own_weights(axis)]
    rest = [loop for loop in outer if loop not in own]
    return packed, [
        Nest([*own, each[0].blocks, *rest], [Nest([tile.columns], tile=tile) for tile in each])
        for each in zip(*tiles, strict=True)
    ]


def _call(
    given: Layer, name: str, options: Options, target: Target, threads: int = 1, *, takes_rows: bool = False
) -> Call:
    layer, compact = given.simplified(by_rows=takes_rows), options.optimize == "flash"
    tiling = choose_tiling(layer, target, compact=compact, in_order=takes_rows or options.optimize == "ram")
    outer = [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", n) for axis, n in enumerate(layer.y.shape[:-2])]
    packed, nests = tiled(layer, tiling, outer, target, compact=compact)
    remade = {name for name, tensor in packed.operands.items() if tensor.buffer is not given.operands[name].buffer}
    operands = {name: (packed if name in remade else given).operands[name] for name in packed.operands}
    temporaries = {"nonzero": scratch_tensor(I32, [layer.depth], target)} if layer.sparse else {}
    params = {"nests": [_shared(nest, threads) for nest in nests], "layer": layer}
    call = Call("sliding.c.j2", operands | temporaries, params, temporaries=tuple(temporaries), takes_rows=takes_rows)
    call.label, call.macs = layer_label(given, name), layer.macs if "w" in operands else 0
    if threads == 1 and not tiling.channels_first and not takes_rows:
        call.overlap_distances = layer.overlap_distances(tiling.pixels)
    return call


def _shared(nest: Nest, threads: int) -> Nest:
    """Divides among threads the outermost loops that have enough trips to go round."""
    if divides_evenly(math.prod(loop.trips or 1 for loop in nest.loops), threads) or not nest.inner:
        return replace(nest, loops=parallelized(nest.loops, threads))
    return replace(nest, inner=[_shared(inner, threads) for inner in nest.inner])
