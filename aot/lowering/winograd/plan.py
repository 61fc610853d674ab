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
from aot.lowering.sliding.tiling import LEVEL_1_BYTES, LEVEL_2_RATE, MEMORY_RATE, choose_tiling, with_first_read
from aot.lowering.tensors import constant_tensor
from aot.lowering.winograd.transforms import SCHEMES, WinogradScheme
from aot.rounding import ceil_div
from aot.targets import Target

_FEWEST_CHANNELS = 8


@dataclass(frozen=True)
class WinogradPlan:
    layer: Layer
    scheme: WinogradScheme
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
        weights = ones.nbytes
        held = size * self.scheme.outputs * tiles * (inputs + outputs) * 4
        # Transforms slow down as a band outgrows level 1, and again as it outgrows level 2.
        slowdown = 1.3 + math.log2(max(held / LEVEL_1_BYTES, 1)) / 6 + (held > cache / 2)
        transforms = tiles * vectors * self.scheme.cycles * slowdown
        transforms *= 1 if layer.sums == F32 else 1.5
        rate = LEVEL_2_RATE if weights + held < cache * 0.7 else MEMORY_RATE * 2
        band = max(products.cost, weights / rate) + transforms
        return with_first_read(layer.y.shape[0] * self.bands * band, weights, target)


def _largest_sum(layer: Layer) -> int:
    """An int8 less its zero point is at most 255 from zero."""
    weights = np.abs(np.asarray(layer.constant("w")), dtype=np.int32).reshape(-1, layer.channels)
    bias = np.abs(np.array(layer.constant("bias"), np.int64)).reshape(-1, layer.channels)
    return int((255 * weights.sum(0, np.int64) + bias).max())


def _band_heights(rows: int) -> list[int]:
    """The lowest few that divide so many rows of tiles about evenly."""
    return sorted({ceil_div(rows, bands) for bands in range(1, rows + 1)})[:8]


def objection(layer: Layer, *, widened: bool) -> str:
    """Why a 3x3 layer cannot take it, if so. `widened` inputs are int8 less their zero point, in int16."""
    types = layer.x.dtype, layer.operands["w"].dtype
    if any((window.stride, window.dilation) != (1, 1) for window in layer.windows):
        return "the window has a stride or a dilation"
    if min(layer.depth, layer.channels) < _FEWEST_CHANNELS:
        return f"it needs at least {_FEWEST_CHANNELS} channels in and out"
    if layer.fill or not (types == (F32, F32) or (types == (I16, I8) and widened and layer.depth % 2 == 0)):
        return "it takes floats, or int8 in pairs that are widened to int16"
    if not layer.x.has_dense_rows:
        return "the input's channels do not follow each other"
    if not all(data is not None and np.isfinite(data).all() for data in map(layer.constant, ("w", "bias"))):
        return "it needs weights that are finite constants"
    return ""


def best_plan(layer: Layer, target: Target) -> WinogradPlan | None:
    plans = [
        WinogradPlan(layer, scheme, rows)
        for scheme in SCHEMES
        if layer.sums == F32 or _largest_sum(layer) < 2 ** (31 - scheme.spare_bits)
        for rows in _band_heights(ceil_div(layer.y.shape[1], scheme.outputs))
    ]
    return min(plans, key=lambda plan: plan.cost(target), default=None)
