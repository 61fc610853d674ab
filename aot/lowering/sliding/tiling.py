"""Chooses the size of a register tile and the order of the loops around it, by estimating their cost."""

import math
from dataclasses import dataclass

from aot.lowering.sliding.arithmetic import Arithmetic
from aot.lowering.sliding.layer import Layer
from aot.targets import Target

_LEVEL_1 = 20 << 10
"""Bytes of weights that stay in a level 1 cache while activations stream through it."""
_LEVEL_2_RATE = 24
"""Bytes a cycle."""
_SUMS_IN_FLIGHT = 8
"""Two multiply-add units with a latency of four."""


@dataclass(frozen=True)
class Tiling:
    pixels: int
    vectors: int
    channels_first: bool = False
    """Whether a block of channels is finished for all pixels before the next begins."""


def even_parts(total: int, most: int) -> list[int]:
    """As few parts as possible, of nearly one size."""
    count = -(-total // most)
    return [total // count + (part < total % count) for part in range(count)]


def partial_sums(layer: Layer, arithmetic: Arithmetic, target: Target, sums: int) -> int:
    """Into how many parts each sum is split, so that a small tile does not wait for its own results."""
    worthwhile = layer.kind == "dense" and layer.depth >= 16 and arithmetic.instructions == 1
    return 1 if target.is_microcontroller or not worthwhile else 4 if sums <= 2 else 2 if sums < _SUMS_IN_FLIGHT else 1


def choose_tiling(layer: Layer, arithmetic: Arithmetic, target: Target, *, in_order: bool) -> Tiling:
    """`in_order` keeps the pixels in the order of memory."""
    columns, vectors = layer.y.shape[-2], -(-layer.channels // arithmetic.lanes)
    spare = arithmetic.registers - (4 if target.is_microcontroller and layer.sums.kind != "f" else 1)
    choices = [Tiling(1, 1)]
    for width in range(1, min(vectors, 12 if layer.kind == "dense" else 4) + 1):
        for pixels in {-(-columns // -(-columns // most)) for most in range(1, min(columns, 16) + 1)}:
            held = min(pixels, width) if layer.kind == "dense" else min(layer.windows[-1].size, 5)
            if pixels * width + held <= spare:
                choices.append(Tiling(pixels, width))
                if target.cache and not in_order and width < vectors and layer.kind == "dense":
                    choices.append(Tiling(pixels, width, channels_first=True))
    return min(choices, key=lambda tiling: (_cost(tiling, layer, arithmetic, target), tiling.pixels, tiling.vectors))


def _cost(tiling: Tiling, layer: Layer, arithmetic: Arithmetic, target: Target) -> float:
    """Cycles, or instructions on a microcontroller."""
    columns, vectors = layer.y.shape[-2], -(-layer.channels // arithmetic.lanes)
    tiles, blocks = -(-columns // tiling.pixels), -(-vectors // tiling.vectors)
    heights = {columns // tiles: tiles - columns % tiles, columns // tiles + 1: columns % tiles}
    widths = {tiling.vectors: vectors // tiling.vectors, vectors % tiling.vectors: 1}
    row = sum(
        many * times * _tile_cost(pixels, width, tiling, layer, arithmetic, target)
        for pixels, many in heights.items()
        for width, times in widths.items()
        if width
    )
    total = row * layer.pixels / columns
    if target.cache:
        # What falls out of level 2 comes back at a third of the rate.
        inputs = layer.x.layout.size * layer.x.dtype.itemsize
        weights = layer.reduction * layer.channels * arithmetic.weights.itemsize
        size, again = (inputs, blocks - 1) if tiling.channels_first else (weights, layer.pixels / tiling.pixels - 1)
        rate = _LEVEL_2_RATE / 3 if size > target.cache / 2 else _LEVEL_2_RATE * 4
        total += size * again / rate if size > _LEVEL_1 else tiling.channels_first
    return total


def _tile_cost(pixels: int, width: int, tiling: Tiling, layer: Layer, arithmetic: Arithmetic, target: Target) -> float:
    window, sums = layer.windows[-1], pixels * width
    steps = layer.reduction / arithmetic.depth
    if layer.kind == "dense":
        loads: float = pixels + width
    else:
        loads = width * (1 + min(pixels * window.size, (pixels - 1) * window.stride + window.reach) / window.size)
    if target.is_microcontroller or arithmetic.lanes == 1:
        return steps * (sums * arithmetic.instructions + loads + 1) + 4 * sums + 10

    widening = width * (arithmetic.weights.itemsize * arithmetic.depth < 4)
    limits = [(sums * arithmetic.instructions + widening) / 2, loads / 2]
    if arithmetic.instructions == 1:
        limits.append(_SUMS_IN_FLIGHT / 2 / partial_sums(layer, arithmetic, target, sums))
    vector = arithmetic.lanes * arithmetic.depth * arithmetic.weights.itemsize
    cycling = tiling.vectors if tiling.channels_first else math.ceil(layer.channels / arithmetic.lanes)
    if steps * cycling * vector > _LEVEL_1:
        limits.append(width * vector / _LEVEL_2_RATE)
    # Pixels a multiple of 4 KB apart compete for the eight ways of one cache set.
    apart = layer.x.strides[-2] * window.stride * layer.x.dtype.itemsize
    crowded = pixels * math.gcd(apart, 4096) > 8 * 4096
    return steps * (max(limits) + loads / 8) * (1.5 if crowded else 1) + 2 * sums + 16
