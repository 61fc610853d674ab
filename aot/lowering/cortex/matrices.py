"""Chooses how a dense layer is multiplied, and packs its weights for that."""

from dataclasses import dataclass

import numpy as np

from aot.ir import Array
from aot.lowering.cortex.assembly import Routine
from aot.lowering.cortex.endings import Ending
from aot.lowering.cortex.unit import Dense, Parameters, Product, Unit
from aot.lowering.layers.layer import Layer
from aot.rounding import round_up

_SMALL_PANEL = 2048
"""Bytes that are always worth spending on a faster routine."""


@dataclass(frozen=True)
class Matrix:
    routine: Routine | str
    streams: Array
    """A row for each group."""
    channels: int
    """With those that fill the last block."""


def choose_dense(layer: Layer, unit: Unit, pixels: int, *, frugal: bool) -> Dense:
    """For `pixels` that share their weights. The windows of a tile may take only a part of the layer's RAM."""
    room = max(
        (layer.x.layout.size + layer.y.layout.size) * layer.x.dtype.itemsize // (16 if frugal else 2), _SMALL_PANEL
    )

    def cost(way: Dense) -> tuple[bool, float]:
        size = layer.reduction * (way.panel // way.step or way.pixels * layer.x.dtype.itemsize)
        return size > room and way.pixels > 1, round_up(pixels, way.pixels) * way.cost

    return min(unit.dense, key=cost)


def matrix_for(layer: Layer, way: Dense, ending: Ending, depth: int, *, shared: bool = False) -> Matrix:
    """Zero weights make up the `depth`. A `shared` routine serves layers of any size."""
    weights, bias = layer.constant("w"), layer.constant("bias")
    assert weights is not None and bias is not None
    block = way.blocks[-1] if shared else min(way.blocks, key=lambda block: -layer.channels % block)
    more = -layer.channels % block

    def by_group(values: Array) -> Array:
        return np.pad(values.reshape(-1, layer.channels), [(0, 0), (0, more)])

    biases = by_group(bias)
    matrices = by_group(weights).reshape(len(biases), layer.reduction, -1)
    matrices = np.pad(matrices, [(0, 0), (0, depth - layer.reduction), (0, 0)])
    multipliers = [None] * len(biases) if ending.multipliers is None else by_group(ending.multipliers)
    product = Product(way.pixels, block, None if shared else depth, ending.requantization, ending.rectifier)
    routine, streams = way.build(
        product, [Parameters(*each) for each in zip(matrices, biases, multipliers, strict=True)]
    )
    return Matrix(routine, np.stack(streams), layer.channels + more)
