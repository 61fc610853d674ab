"""Decides whether Winograd wins, with which scheme, and how many rows of tiles go through the cache together."""

import math
from dataclasses import dataclass

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import arg
from aot.ir.strided import Strided
from aot.ir.types import F32, I8, I16
from aot.ir.window import Window
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Buffer, Tensor
from aot.lowering.sliding.tiling import LEVEL_1, LEVEL_2_RATE, choose_tiling
from aot.lowering.tensors import constant_tensor
from aot.lowering.winograd.transforms import SCHEMES, Scheme
from aot.rounding import ceil_div
from aot.targets import Target

_FEWEST_CHANNELS = 8
_MEMORY_RATE = 4
"""Bytes a cycle from beyond level 2."""


@dataclass(frozen=True)
class Plan:
    layer: Layer
    scheme: Scheme
    rows: int
    """Of tiles, in one band."""

    @property
    def columns(self) -> int:
        """Of tiles."""
        return ceil_div(self.layer.y.shape[2], self.scheme.outputs)

    @property
    def bands(self) -> int:
        return ceil_div(self.layer.y.shape[1], self.scheme.outputs * self.rows)

    def products(self, weights: Array, bias: Array) -> Layer:
        """The matmuls of a band, for weights of [size, size, inputs, outputs] and a bias of [size, size, outputs].

        Only one row of them is held at a time, so the first axis does not move through `spectrum` and `sums`.
        """
        size, tiles, inputs, outputs = self.scheme.size, self.rows * self.columns, *weights.shape[2:]

        def held(dtype: DType, channels: int) -> Tensor:
            layout = Strided.dense((size, tiles, channels)).broadcast((size, size, tiles, channels))
            return Tensor(Buffer(0), dtype, layout)

        sums = self.layer.sums
        w, x, y = constant_tensor(weights), held(self.layer.x.dtype, inputs), held(sums, outputs)
        first = w.seen_as(Strided(y.shape, (*w.strides[:2], 0, w.strides[3])))
        operands = {"x": x, "w": first, "bias": constant_tensor(bias[:, :, None]).broadcast(y.shape), "y": y}
        return Layer(operands, (Window(),) * 3, sums, arg(0, sums), "dense", (0, 0, 0), w.strides[2], result="sums")

    def cost(self, target: Target) -> float:
        layer, size, cache = self.layer, self.scheme.size, target.cache or 0
        inputs, outputs, tiles = layer.depth, layer.channels, self.rows * self.columns
        ones = np.broadcast_to(np.ones((size, size, 1, 1), layer.x.dtype), (size, size, inputs, outputs))
        products = choose_tiling(self.products(ones, np.ones((size, size, outputs), layer.sums)), target)
        vectors = ceil_div(inputs, target.float_lanes) + ceil_div(outputs, target.float_lanes)
        weights, held = ones.nbytes, size * self.scheme.outputs * tiles * (inputs + outputs) * 4
        # Transforms slow down as a band outgrows level 1, and again as it outgrows level 2.
        distance = 1.3 + math.log2(max(held / LEVEL_1, 1)) / 6 + (held > cache / 2)
        transforms = tiles * vectors * self.scheme.cycles * distance
        transforms *= 1 if layer.sums == F32 else 1.5
        rate = LEVEL_2_RATE if weights + held < cache * 0.7 else _MEMORY_RATE * 2
        band = max(products.cost, weights / rate) + transforms
        return _with_first_read(layer.y.shape[0] * self.bands * band, weights, target)


def _with_first_read(cycles: float, weights: int, target: Target) -> float:
    """Large weights push each other out of the caches between one run and the next. Prefetching hides some of that."""
    reading = weights / _MEMORY_RATE * min(1, weights / (target.cache or 1) / 2)
    return max(cycles, reading) + min(cycles, reading) / 4


def _largest_sum(layer: Layer) -> int:
    weights = np.abs(np.asarray(layer.constant("w")), dtype=np.int32).reshape(-1, layer.channels)
    bias = np.abs(np.array(layer.constant("bias"), np.int64)).reshape(-1, layer.channels)
    return int((255 * weights.sum(0, np.int64) + bias).max())


def _band_heights(rows: int) -> list[int]:
    """The lowest few that divide so many rows of tiles about evenly."""
    return sorted({ceil_div(rows, bands) for bands in range(1, rows + 1)})[:8]


def choose_plan(layer: Layer, target: Target, *, widened: bool) -> Plan | None:
    """`widened` says that the inputs are int8 less their zero point, held in int16."""
    types = layer.x.dtype, layer.operands["w"].dtype
    fits = (
        layer.kind == "dense"
        and len(layer.windows) == 3
        and all((window.size, window.stride, window.dilation) == (3, 1, 1) for window in layer.windows[1:])
        and min(layer.depth, layer.channels) >= _FEWEST_CHANNELS
        and (types == (F32, F32) or (types == (I16, I8) and widened and layer.depth % 2 == 0))
        and layer.x.has_dense_rows
        and not layer.fill
        and all(data is not None and np.isfinite(data).all() for data in map(layer.constant, ("w", "bias")))
    )
    if not fits:
        return None
    plans = [
        Plan(layer, scheme, rows)
        for scheme in SCHEMES
        if layer.sums == F32 or _largest_sum(layer) < 2 ** (31 - scheme.spare_bits)
        for rows in _band_heights(ceil_div(layer.y.shape[1], scheme.outputs))
    ]
    cost, best = min(((plan.cost(target), k) for k, plan in enumerate(plans)), default=(math.inf, 0))
    weights = layer.reduction * layer.channels * layer.x.dtype.itemsize
    direct = _with_first_read(choose_tiling(layer.simplified(), target).cost, weights, target)
    return plans[best] if cost < 0.9 * direct else None
