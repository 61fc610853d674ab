"""Lays weights out in the order in which tiles read them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aot.ir import Array, Shape
from aot.ir.strided import Strided
from aot.ir.types import I8, I32, dense_strides
from aot.lowering.layers.layer import Layer
from aot.lowering.sliding.arithmetic import Arithmetic
from aot.lowering.tensors import constant_tensor
from aot.rounding import round_up
from aot.targets import Target


@dataclass(frozen=True)
class WeightPanel:
    """Blocks of output channels of one width, and the strides that lead through their weights."""

    first: int
    """Channel."""
    blocks: int
    width: int
    start: int = 0
    axes: Shape = ()
    block: int = 0
    taps: Shape = ()
    step: int = 0
    """To the next stored weights of the same tap."""
    channel: int = 0
    padded: bool = False
    """Whether the last vector may be read whole."""


def pack_panels(layer: Layer, arithmetic: Arithmetic, width: int, target: Target) -> tuple[Layer, list[WeightPanel]]:
    """The layer with its packed `w` and its final `bias`, and the whole blocks of channels followed by the rest."""
    whole, rest = divmod(layer.channels, width)
    both = WeightPanel(0, whole, width), WeightPanel(whole * width, 1, rest)
    panels = [panel for panel in both if panel.blocks * panel.width]
    if "w" not in layer.operands:
        return layer, panels
    w, weights = layer.operands["w"], layer.constant("w")
    operands = {name: tensor for name, tensor in layer.operands.items() if name != "bias" or _needs_bias(layer)}
    if weights is None:
        *axes, along = w.strides
        lying = partial(replace, axes=tuple(axes), block=width * along, taps=layer.taps, step=layer.depth_step)
        panels = [lying(panel, start=panel.first * along, channel=along) for panel in panels]
        return replace(layer, operands=operands), panels

    if "bias" in operands and (bias := layer.constant("bias")) is not None:
        # Padding is skipped, and so counts as zero. That is right once the inputs are taken less the fill.
        if layer.fill:
            totals = weights.sum(tuple(range(len(layer.windows), weights.ndim - 1)), np.int64)
            bias = (bias + layer.fill * totals).astype(layer.sums)
        operands["bias"] = constant_tensor(bias.copy(), target.align).broadcast(layer.y.shape)
    rank, pieces = len(layer.windows), list[Array]()
    for position, panel in enumerate(panels):
        piece = _blocked(weights[..., panel.first : panel.first + panel.blocks * panel.width], panel, arithmetic, rank)
        block, *taps, step, channel, _ = dense_strides(piece.shape)[rank:]
        outer = Strided.dense(piece.shape).broadcast((*layer.y.shape[:-1], *piece.shape[rank:])).strides[:rank]
        placed = replace(panel, start=sum(map(len, pieces)), axes=outer, block=block, padded=True)
        panels[position] = replace(placed, taps=tuple(taps), step=step, channel=channel)
        pieces.append(piece.reshape(-1))
    operands["w"] = constant_tensor(np.concatenate(pieces), target.align, w.buffer.name)
    return replace(layer, operands=operands), panels


def _needs_bias(layer: Layer) -> bool:
    bias = layer.constant("bias")
    # An integer layer's bias holds a zero point's share, so it is zero only by chance.
    by_chance = layer.sums.kind == "i" and layer.constant("w") is not None
    return bias is None or by_chance or bool(layer.fill) or bool(bias.any())


def _blocked(weights: Array, panel: WeightPanel, arithmetic: Arithmetic, rank: int) -> Array:
    """[*axes, *taps, depth, channels] as [*axes, blocks, *taps, steps, channels of a block, depth of a step]."""
    stored = weights.astype(arithmetic.weights)
    if len(arithmetic.steps) == 2:
        stored = (stored[..., 0::2, :] & 15 | stored[..., 1::2, :] << 4).astype(I8)
    elif arithmetic.weights == I32 and arithmetic.steps[0].op == "dot2":
        stored &= 0xFFFF
    *outer, depth, _ = stored.shape
    split = stored.reshape(*outer, depth // arithmetic.depth, arithmetic.depth, panel.blocks, panel.width)
    ordered = np.moveaxis(split, (-2, -3), (rank, -1))
    padded = np.zeros((*ordered.shape[:-2], round_up(panel.width, arithmetic.outputs), arithmetic.depth), stored.dtype)
    padded[..., : panel.width, :] = ordered
    if arithmetic.planar:
        vectors = padded.reshape(*padded.shape[:-2], padded.shape[-2] // arithmetic.lanes, arithmetic.lanes, 2)
        return vectors.swapaxes(-1, -2).reshape(padded.shape)
    return padded
