"""Chooses the size of a register tile and the order of the loops around it, by estimating their cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from aot.ir.window import Window
from aot.lowering.layers.layer import Layer
from aot.lowering.sliding.arithmetic import Arithmetic, arithmetics_for
from aot.rounding import ceil_div, even_sizes
from aot.targets import Target

_MOST_TAPS_HELD = 16
_MOST_PIXELS = 16
LEVEL_1_BYTES = 20 << 10
"""Of weights that stay in a level 1 cache while activations stream through it."""
_COLD_BYTES = 256 << 10
LEVEL_2_RATE = 24
"""Bytes a cycle."""
MEMORY_RATE = 4
"""Bytes a cycle from beyond level 2."""
_PANEL_SHARE = 0.35
"""Of level 2, the most that one block's weights can hold while the next block's are fetched."""


@dataclass(frozen=True)
class Tiling:
    arithmetic: Arithmetic
    pixels: int
    vectors: int
    channels_first: bool = False
    """Whether a block of channels is finished for all pixels before the next begins."""
    cost: float = 0
    """Cycles, or instructions on a microcontroller."""


def holds_taps(layer: Layer, arithmetic: Arithmetic) -> bool:
    """Whether a depthwise row of weights stays in registers, so that each input is loaded once."""
    return layer.kind != "dense" and layer.windows[-1].size <= min(_MOST_TAPS_HELD, arithmetic.registers // 2)


def partial_sums(layer: Layer, arithmetic: Arithmetic, target: Target) -> int:
    """Into how many parts each sum is split, so that a small layer does not wait for its own results."""
    sums = layer.y.shape[-2] * ceil_div(layer.channels, arithmetic.outputs)
    long = layer.kind == "dense" and layer.depth >= 16 * arithmetic.lanes_per_output and not layer.sparse
    if target.is_microcontroller or not long or arithmetic.instructions > 1 or sums >= target.sums_in_flight:
        return 1
    return 4 if 4 * sums <= target.sums_in_flight else 2


def choose_tiling(layer: Layer, target: Target, *, compact: bool = False, in_order: bool = False) -> Tiling:
    """`in_order` keeps the pixels in the order of memory."""
    forms = arithmetics_for(layer, target, compact=compact)
    # Several lanes an output only win where they leave fewer lanes idle.
    idle = [-layer.channels % form.outputs for form in forms]
    useful = [form for k, form in enumerate(forms) if k == 0 or idle[k] < idle[k - 1]]
    choices = [tiling for form in useful for tiling in _tilings(layer, form, target, in_order)]
    best = min(choices, key=lambda tiling: (_cost(tiling, layer, target), tiling.pixels, tiling.vectors))
    return replace(best, cost=_cost(best, layer, target))


def _heights(layer: Layer, arithmetic: Arithmetic, target: Target) -> set[int]:
    """The pixels that a tile may have.

    A product whose rows end at run time gets a tall power of two, so that few rows read its weights few times.
    """
    columns, is_product = layer.y.shape[-2], layer.kind == "dense" and layer.reduction == layer.depth
    if layer.y.limit(-2) and target.cache and is_product and columns >= 64 and arithmetic.registers in (16, 32):
        return {arithmetic.registers // 4, arithmetic.registers // 2}
    return {ceil_div(columns, ceil_div(columns, most)) for most in range(1, min(columns, _MOST_PIXELS) + 1)}


def _tilings(layer: Layer, arithmetic: Arithmetic, target: Target, in_order: bool) -> Iterator[Tiling]:
    vectors, dense = ceil_div(layer.channels, arithmetic.outputs), layer.kind == "dense"
    # A microcontroller's integer sums share their registers with pointers and counters.
    spare = arithmetic.registers - (4 if target.is_microcontroller and layer.sums.kind != "f" else 1)
    widest = 12 if dense else 1 if target.has_plain_vectors else 4
    yield Tiling(arithmetic, 1, 1)
    for width in range(1, min(vectors, widest) + 1):
        for pixels in _heights(layer, arithmetic, target):
            if _registers(pixels, width, layer, arithmetic, target) <= spare:
                yield Tiling(arithmetic, pixels, width)
                if target.cache and not in_order and width < vectors and dense:
                    yield Tiling(arithmetic, pixels, width, channels_first=True)


def _registers(pixels: int, width: int, layer: Layer, arithmetic: Arithmetic, target: Target) -> int:
    """For a tile's sums, and for the inputs and weights that it holds at one time."""
    sums, window = pixels * width, layer.windows[-1]
    taps = window.size if holds_taps(layer, arithmetic) else 1
    if not target.loads_first:
        return sums + (min(pixels, width) if layer.kind == "dense" else taps)
    if layer.kind == "dense":
        return (sums + pixels * len(arithmetic.formulas) + width) * partial_sums(layer, arithmetic, target)
    inputs = min(pixels * taps, (pixels - 1) * window.stride + window.reach)
    return sums + width * (inputs + taps * ("w" in layer.operands))


def _cost(tiling: Tiling, layer: Layer, target: Target) -> float:
    columns, vectors = layer.y.shape[-2], ceil_div(layer.channels, tiling.arithmetic.outputs)
    heights = even_sizes(columns, tiling.pixels)
    widths = {tiling.vectors: vectors // tiling.vectors, vectors % tiling.vectors: 1}
    row = sum(
        tiles * blocks * _tile_cost(pixels, width, tiling, layer, target)
        for pixels, tiles in sorted(heights.items())
        for width, blocks in widths.items()
        if width and tiles
    )
    total = row * layer.pixels / columns
    if not target.cache:
        return total
    total += _rereading_cost(tiling, layer, target.cache)
    # Only with the channels first can a block prefetch the next.
    waits_for_weights = not tiling.channels_first and tiling.vectors < vectors and is_cold(layer)
    return total + total / 4 if waits_for_weights else total


def _rereading_cost(tiling: Tiling, layer: Layer, cache: int) -> float:
    """Each block reads all the inputs again if the channels come first, and else each tile reads all the weights."""
    arithmetic = tiling.arithmetic
    if tiling.channels_first:
        size = layer.x.layout.size * layer.x.dtype.itemsize
        again: float = ceil_div(layer.channels, arithmetic.outputs * tiling.vectors) - 1
    else:
        size = layer.reduction * layer.channels * arithmetic.weights.itemsize
        again = layer.pixels / tiling.pixels - 1
    if size <= LEVEL_1_BYTES:
        return 1 if tiling.channels_first else 0  # a tie goes to the order of memory
    # What falls out of level 2 comes back at a third of the rate.
    return size * again / (LEVEL_2_RATE / 3 if size > cache / 2 else LEVEL_2_RATE * 4)


def with_first_read(cycles: float, weights: int, target: Target) -> float:
    """Large weights push each other out of the caches between one run and the next. Prefetching hides some of that."""
    reading = weights / MEMORY_RATE * min(1, weights / (target.cache or 1) / 2)
    return max(cycles, reading) + min(cycles, reading) / 4


def is_cold(layer: Layer) -> bool:
    """Whether a layer's weights are too many to be in the cache from the last run."""
    w = layer.operands.get("w")
    if w is None or w.buffer.kind != "constant":
        return False
    return layer.groups * layer.reduction * layer.channels * w.dtype.itemsize >= _COLD_BYTES


def _tile_cost(pixels: int, width: int, tiling: Tiling, layer: Layer, target: Target) -> float:
    """Of one tile that is `width` vectors wide. Each of its sums is updated so many times, after some loads."""
    window, sums, arithmetic = layer.windows[-1], pixels * width, tiling.arithmetic
    updates = layer.reduction / arithmetic.depth
    loads = pixels + width if layer.kind == "dense" else width * (1 + _inputs_read(pixels, window) / window.size)
    if target.is_microcontroller or arithmetic.lanes == 1:
        return updates * (sums * arithmetic.instructions + loads + 1) + 4 * sums + 10

    # Pixels a multiple of 4 KB apart compete for the eight ways of one cache set.
    apart = layer.x.strides[-2] * window.stride * layer.x.dtype.itemsize
    crowded = pixels * math.gcd(apart, 4096) > 8 * 4096
    folds = sum(ceil_div(width, 2**level) for level in range(1, arithmetic.lanes_per_output.bit_length()))
    finish = pixels * (2 * folds + 2 * ceil_div(width, arithmetic.lanes_per_output))
    cycles = max(_bottleneck(pixels, width, tiling, layer, target), loads / 2) + loads / 8
    return updates * cycles * (1.5 if crowded else 1) + finish + 16


def _bottleneck(pixels: int, width: int, tiling: Tiling, layer: Layer, target: Target) -> float:
    """The cycles to update a tile once, by the slowest of two vector ports, their latency and the level 2 cache."""
    arithmetic = tiling.arithmetic
    vector_bytes = arithmetic.outputs * arithmetic.depth * arithmetic.weights.itemsize
    widenings = width if vector_bytes < 4 * arithmetic.lanes else 0
    bounds = [(pixels * width * arithmetic.instructions + widenings) / 2]
    if arithmetic.instructions == 1:
        bounds.append(target.sums_in_flight / 2 / partial_sums(layer, arithmetic, target))
    vectors_in_turn = tiling.vectors if tiling.channels_first else ceil_div(layer.channels, arithmetic.outputs)
    working_set = layer.reduction / arithmetic.depth * vectors_in_turn * vector_bytes
    if working_set > LEVEL_1_BYTES:
        spills = tiling.channels_first and working_set > (target.cache or 0) * _PANEL_SHARE
        bounds.append(width * vector_bytes / LEVEL_2_RATE * (3 if spills else 1))
    return max(bounds)


def _inputs_read(pixels: int, window: Window) -> int:
    """By neighbouring pixels of a depthwise layer, whose windows may overlap."""
    return min(pixels * window.size, (pixels - 1) * window.stride + window.reach)
