"""Convolution and matmul: each pixel's window is gathered, and every few pixels are multiplied by all the weights."""

import math
from dataclasses import dataclass, replace

import numpy as np

from aot.ir.types import I32
from aot.lowering.cortex.endings import Ending, finishing, is_finished, split
from aot.lowering.cortex.matrices import choose_dense, matrix_for
from aot.lowering.cortex.unit import Unit
from aot.lowering.cortex.windows import inside, sources
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call
from aot.lowering.statements import ROWS, Element, Index, Loop, offset
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.options import Options
from aot.rounding import round_up
from aot.targets import Target

_SHORT_DEPTH = 32
"""Up to this, going round the pixels of a tile costs as much as gathering them."""
_MOST_RUNS = 12
"""That are gathered without a loop."""


@dataclass(frozen=True)
class _Run:
    """Copies inputs that follow each other in memory to their place in the window."""

    loops: list[Loop]
    source: Index
    place: Index
    size: int
    condition: str = ""
    """Unless it holds, the inputs are padding."""


def dense_call(given: Layer, unit: Unit, options: Options, target: Target, *, takes_rows: bool) -> Call:
    simple = given.simplified(by_rows=takes_rows)
    ending, layer = split(simple) if unit.has_endings else (Ending(), simple)
    loops = [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", n) for axis, n in enumerate(layer.y.shape[:-1])]
    groups = [loop for axis, loop in enumerate(loops) if layer.has_own_weights(axis)]
    walk, at = [loop for loop in loops if loop not in groups], [loop.index for loop in loops]
    way = choose_dense(layer, unit, math.prod(loop.trips or 1 for loop in walk), frugal=options.optimize == "ram")
    slots = None
    if walk and walk[-1].trips and walk[-1].trips % way.pixels == 0 and way.pixels > 1:
        # No tile goes past the end of a row, so a loop of its own can fill it.
        slots = Loop("slot", way.pixels)
        axis, walk[-1] = loops.index(walk[-1]), replace(walk[-1], step=way.pixels)
        at[axis] = walk[-1].index + slots.index

    # A window is copied to `patch` unless the routine, or `aot_widen`, can read it where it lies.
    whole, border = _runs(layer, at), _by_tap(layer, at, checked=True)
    copies = any(run.size % way.granule for run in (*whole, *[border] * bool(border.condition)))
    if not way.panel:
        copies |= bool(border.condition) or whole[0].size < max(layer.reduction, way.step)
    depth = round_up(layer.reduction, way.step) if copies or way.panel else layer.reduction
    if slots and not border.condition and depth <= _SHORT_DEPTH:
        slots = replace(slots, pragma=f"#pragma GCC unroll {way.pixels}")
    matrix = matrix_for(layer, way, ending, depth)

    operands = {name: given.operands[name] for name in ("x", *layer.extras, "y")}
    operands["w"] = constant_tensor(matrix.streams, target.align, given.operands["w"].buffer.name)
    if border.condition:
        operands["padding"] = constant_tensor(np.full(layer.depth, layer.fill, layer.x.dtype))
    temporaries = {"panel": scratch_tensor(I32, [depth // way.step * way.panel // 4], target)} if way.panel else {}
    if copies:
        temporaries["patch"] = scratch_tensor(layer.x.dtype, [depth * (1 if way.panel else way.pixels)], target)
    outputs, finish = {name: layer.operands[name] for name in (*layer.extras, "y")}, []
    if not is_finished(layer) or matrix.channels != layer.channels:
        tile = temporaries["tile"] = scratch_tensor(ending.results(layer), [way.pixels * matrix.channels], target)
        places = {k: Element(f"{k}_here", t.dtype, Index(), t.strides[-1]) for k, t in outputs.items()}
        finish = finishing(layer, Element("results", tile.dtype, Index()), places, target)

    group = Index()
    for loop in groups:
        group = group * int(loop.stop) + loop.index
    params = {
        "groups": groups,
        "walk": walk,
        "stream": group * matrix.streams.shape[1],
        "matrix": matrix,
        "inside": inside(layer, at, [(Index(), Index(window.size - 1)) for window in layer.windows]),
        "whole": whole,
        "border": border,
        "way": way,
        "depth": depth,
        "copies": copies,
        "outputs": {name: (tensor.dtype, offset(tensor, at)) for name, tensor in outputs.items()},
        "slots": slots,
        "last": "" if slots else _is_last(walk, way.pixels),
        "finish": finish,
    }
    call = Call("cortex_dense.c.j2", operands | temporaries, params, temporaries=tuple(temporaries))
    if not groups and not takes_rows:
        call.overlap_distances = simple.overlap_distances(way.pixels)
    return call


def _is_last(walk: list[Loop], pixels: int) -> str:
    """The test for the last pixel, if that may leave a tile unfilled."""
    if math.prod(loop.trips or 1 for loop in walk) % pixels == 0:
        return ""
    written = [loop for loop in reversed(walk) if loop.trips != 1]
    return " && ".join(f"{loop.variable} + 1 == {loop.stop}" for loop in written)


def _by_tap(layer: Layer, at: list[Index], *, checked: bool = False, joined: bool = False) -> _Run:
    """`joined` takes the taps of the last axis at once."""
    loops = [Loop(f"k{axis}", window.size) for axis, window in enumerate(layer.windows)]
    place, size = Index(), layer.depth * (layer.windows[-1].size if joined else 1)
    if joined:
        loops[-1] = Loop("k", 1)
    for loop in loops:
        place = place * int(loop.stop) + loop.index
    taps = [loop.index for loop in loops]
    condition = inside(layer, at, [(tap, tap) for tap in taps]) if checked else ""
    return _Run(loops, offset(layer.x, sources(layer, at, taps)), place * size, size, condition)


def _runs(layer: Layer, at: list[Index]) -> list[_Run]:
    """For a window that has no padding."""
    joined = layer.windows[-1].dilation * layer.x.strides[-2] == layer.depth
    looped = _by_tap(layer, at, joined=joined)
    counts = [int(loop.stop) for loop in looped.loops]
    if math.prod(counts) > _MOST_RUNS or (layer.reduction > 160 and math.prod(counts) > 1):
        return [looped]
    starts = [offset(layer.x, sources(layer, at, [Index(tap) for tap in taps])) for taps in np.ndindex(*counts)]
    return [_Run([], start, Index(number * looped.size), looped.size) for number, start in enumerate(starts)]
