"""The loops around the register tiles, which make a layer a call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aot.lowering.maps import type_label
from aot.lowering.program import Call
from aot.lowering.sliding.arithmetic import arithmetic_for
from aot.lowering.sliding.columns import segments
from aot.lowering.sliding.layer import Layer
from aot.lowering.sliding.packing import pack
from aot.lowering.sliding.tile import Tile
from aot.lowering.sliding.tiling import choose_tiling
from aot.lowering.statements import ROWS, Loop, shared
from aot.lowering.tensors import Operands, overwritable, read_by_row, row_wise
from aot.options import Options
from aot.targets import Target


@dataclass(frozen=True)
class Nest:
    """Loops around either more nests or one tile."""

    loops: Sequence[Loop]
    inner: Sequence["Nest"] = ()
    tile: Tile | None = None


def sliding_call(layer: Layer, name: str, options: Options, target: Target, threads: int = 1) -> Call:
    def by_rows(operands: Operands) -> Call:
        return _call(replace(layer, operands=operands), name, options, target, takes_rows=True)

    call = _call(layer, name, options, target, threads)
    call.in_place = overwritable(layer.operands, layer.extras)
    if len(layer.windows) > 1 and not layer.has_own_weights(1) and layer.x.strides[1]:
        reads = {"x": layer.windows[1], **read_by_row(layer.operands, layer.extras)}
        call.row_wise = row_wise(layer.operands, reads, by_rows)
    return call


def layer_label(layer: Layer, name: str) -> str:
    taps = "x".join(str(window.size) for window in layer.windows[1 : len(layer.x.shape) - 1])
    return f"{name}{taps if name != 'matmul' else ''}_{type_label(layer.x.dtype)}"


def _call(
    given: Layer, name: str, options: Options, target: Target, threads: int = 1, *, takes_rows: bool = False
) -> Call:
    layer, compact = given.simplified(by_rows=takes_rows), options.optimize == "flash"
    arithmetic = arithmetic_for(layer, target, compact=compact or target.is_microcontroller)
    if compact:
        arithmetic = replace(arithmetic, registers=min(arithmetic.registers, 9))
    tiling = choose_tiling(layer, arithmetic, target, in_order=takes_rows or options.optimize == "ram")
    packed, panels = pack(layer, arithmetic, tiling.vectors * arithmetic.lanes, target)
    row = segments(layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], tiling.pixels, compact=compact)
    outer = [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", n) for axis, n in enumerate(layer.y.shape[:-2])]
    unrolled = 1 if compact else 32 if arithmetic.lanes > 1 and target.family != "any" else 16
    indices = [loop.index for loop in outer]
    tiles = [
        [Tile(packed, arithmetic, target, indices, segment, panel, unrolled) for panel in panels] for segment in row
    ]

    if tiling.channels_first:
        own = [loop for axis, loop in enumerate(outer) if layer.has_own_weights(axis)]
        rest = [loop for loop in outer if loop not in own]
        nests = [
            Nest([*own, column[0].blocks, *rest], [Nest([tile.columns], tile=tile) for tile in column])
            for column in zip(*tiles, strict=True)
        ]
    else:
        nests = [Nest(outer, [Nest([each[0].columns], [Nest([t.blocks], tile=t) for t in each]) for each in tiles])]

    operands = {
        name: packed.operands[name] if name in ("w", "bias") else given.operands[name] for name in packed.operands
    }
    operands |= {
        name: given.operands[name] for name in ("w", "bias") if name in operands and layer.constant(name) is None
    }
    params = {"nests": [_shared(nest, threads) for nest in nests]}
    call = Call("sliding.c.j2", operands, params, takes_rows=takes_rows, label=layer_label(given, name))
    call.macs = layer.macs if "w" in operands else 0
    if threads == 1 and not tiling.channels_first and not takes_rows:
        call.leads = layer.lead(tiling.pixels)
    return call


def _shared(nest: Nest, threads: int) -> Nest:
    """Divides among threads the outermost loops that have enough trips to go round."""
    trips = math.prod(loop.trips or 1 for loop in nest.loops)
    if trips % threads == 0 or trips >= 3 * threads or not nest.inner:
        return replace(nest, loops=shared(nest.loops, threads))
    return replace(nest, inner=[_shared(inner, threads) for inner in nest.inner])
