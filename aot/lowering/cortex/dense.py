"""Convolution and matmul: each pixel's window is gathered, and every few pixels are multiplied by all the weights."""

import math
from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array
from aot.ir.types import I8, I32
from aot.lowering.cortex import dsp, helium
from aot.lowering.cortex.assembly import Routine
from aot.lowering.cortex.requantization import Requantization, finishing, is_finished, split
from aot.lowering.cortex.routines import Parameters, Product
from aot.lowering.cortex.windows import inside, sources
from aot.lowering.program import Call
from aot.lowering.sliding.layer import Layer
from aot.lowering.statements import ROWS, Element, Index, Loop, offset
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.options import Options
from aot.targets import Target

_SMALL_PANEL = 2048
"""Bytes that are always worth spending on a faster routine."""
_MOST_RUNS = 12
"""That are gathered without a loop."""


@dataclass(frozen=True)
class Matrix:
    """A layer's routine, and the stream of constants that each of its groups has."""

    product: Product
    routine: Routine
    streams: Array
    channels: int
    """With those that fill the last block."""


@dataclass(frozen=True)
class _Run:
    """Copies inputs that follow each other in memory to their place in the window."""

    loops: list[Loop]
    source: Index
    place: Index
    size: int
    condition: str = ""
    """Unless it holds, the inputs are padding."""


def matrix_for(
    layer: Layer,
    requantization: Requantization | None,
    multipliers: Array | None,
    pixels: int,
    depth: int,
    target: Target,
    *,
    shared: bool = False,
) -> Matrix:
    """Zero weights make up the `depth`. A `shared` routine serves layers of any size."""
    weights, bias, unit = layer.constant("w"), layer.constant("bias"), helium if target.dot == "helium" else dsp
    assert weights is not None and bias is not None
    block = unit.block_channels(pixels, 4 if shared else layer.channels)
    more = -layer.channels % block
    product = Product(pixels, block, None if shared else depth, requantization)

    def by_group(values: Array) -> Array:
        return np.pad(values.reshape(-1, layer.channels), [(0, 0), (0, more)])

    biases = by_group(bias)
    matrices = by_group(weights).reshape(len(biases), layer.reduction, -1)
    matrices = np.pad(matrices, [(0, 0), (0, depth - layer.reduction), (0, 0)])
    factors = [None] * len(biases) if multipliers is None else by_group(multipliers)
    groups = [Parameters(*each) for each in zip(matrices, biases, factors, strict=True)]
    if unit is helium:
        routine, streams = helium.product_routine(product), [helium.pack_product(product, each) for each in groups]
    else:
        blends = depth > 12 * (not shared) and all(map(dsp.can_blend, matrices))
        routine, streams = dsp.product_routine(product, blends), [dsp.pack_product(product, g, blends) for g in groups]
    return Matrix(product, routine, np.stack(streams), layer.channels + more)


def tile_pixels(layer: Layer, pixels: int, options: Options, target: Target) -> int:
    """How many to take at once, of `pixels` that share their weights."""
    if target.dot == "helium":
        most, gain, panel = helium.TILE_PIXELS, 0.85, layer.reduction * 2
    else:
        most, gain, panel = dsp.TILE_PIXELS, 0.75, layer.reduction * 6
    room = (layer.x.layout.size + layer.y.layout.size) // (16 if options.optimize == "ram" else 2)
    return most if (pixels + -pixels % most) * gain < pixels and panel <= max(room, _SMALL_PANEL) else 1


def dense_call(given: Layer, options: Options, target: Target, *, takes_rows: bool) -> Call:
    requantization, multipliers, layer = split(given.simplified(by_rows=takes_rows))
    loops = [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", n) for axis, n in enumerate(layer.y.shape[:-1])]
    groups = [loop for axis, loop in enumerate(loops) if layer.has_own_weights(axis)]
    walk, at = [loop for loop in loops if loop not in groups], [loop.index for loop in loops]
    pixels = tile_pixels(layer, math.prod(loop.trips or 1 for loop in walk), options, target)
    step, widens = helium.STEP if target.dot == "helium" else dsp.STEP, target.dot == "dsp" and pixels > 1

    whole, border = _runs(layer, at), _by_tap(layer, at, checked=True)
    is_one_run = len(whole) == 1 and whole[0].size == layer.reduction and not border.condition
    in_words = all(run.size % step == 0 for run in (*whole, *[border] * bool(border.condition)))
    gathers = not in_words if widens else not is_one_run or layer.reduction < step
    depth = layer.reduction + -layer.reduction % step * gathers
    matrix = matrix_for(layer, requantization, multipliers, pixels, depth, target)

    operands = {name: given.operands[name] for name in ("x", *layer.extras, "y")}
    operands["w"] = constant_tensor(matrix.streams, target.align, given.operands["w"].buffer.name)
    if border.condition:
        operands["padding"] = constant_tensor(np.full(layer.depth, layer.fill, I8))
    temporaries = {"panel": scratch_tensor(I32, [pixels * depth // 2], target)} if widens else {}
    if gathers:
        temporaries["patch"] = scratch_tensor(I8, [depth * (1 if widens else pixels)], target)
    finish = []
    if not is_finished(layer) or matrix.channels != layer.channels:
        tile = temporaries["tile"] = scratch_tensor(I8 if requantization else I32, [pixels * matrix.channels], target)
        places = {k: Element(f"{k}_at[p]", t.dtype, Index(), t.strides[-1]) for k, t in layer.operands.items()}
        finish = finishing(layer, Element("tile", tile.dtype, Index.of("p") * matrix.channels), places, target)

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
        "widens": widens,
        "gathers": gathers,
        "places": {name: offset(layer.operands[name], at) for name in (*layer.extras, "y")},
        "types": {name: tensor.dtype for name, tensor in operands.items()},
        "last": _is_last(walk, pixels),
        "finish": finish,
    }
    call = Call("cortex_dense.c.j2", operands | temporaries, params, temporaries=tuple(temporaries))
    if not groups and not takes_rows:
        call.leads = replace(layer, operands=given.simplified().operands).lead(pixels)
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
