"""Lays weights out in the order in which tiles read them."""

from dataclasses import dataclass, replace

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
    """Its first channel."""
    blocks: int
    width: int
    start: int = 0
    """Where its weights begin."""
    outer_strides: Shape = ()
    """For each axis of pixels."""
    block_stride: int = 0
    tap_strides: Shape = ()
    depth_stride: int = 0
    """To the next stored weights of the same tap."""
    channel_stride: int = 0
    padded: bool = False
    """Whether the last vector may be read whole."""

    def count(self, vector: int, channels: int) -> int | None:
        """How many are in use, if not all, when a block is cut into vectors of so many `channels`."""
        left = self.width - vector * channels
        return left if left < channels else None


def pack_panels(layer: Layer, arithmetic: Arithmetic, width: int, target: Target) -> tuple[Layer, list[WeightPanel]]:
    """The layer with its packed `w` and its final `bias`, and the whole blocks of channels followed by the rest."""
    whole, rest = divmod(layer.channels, width)
    both = WeightPanel(0, whole, width), WeightPanel(whole * width, 1, rest)
    panels = [panel for panel in both if panel.blocks * panel.width]
    if "w" not in layer.operands:
        return layer, panels
    weights = layer.constant("w")
    operands = {name: tensor for name, tensor in layer.operands.items() if name != "bias" or _needs_bias(layer)}
    if weights is None:
        return replace(layer, operands=operands), [_unpacked(panel, layer, width) for panel in panels]

    if "bias" in operands and (bias := layer.constant("bias")) is not None:
        # Padding is skipped, and so counts as zero. That is right once the inputs are taken less the fill.
        if layer.fill:
            totals = weights.sum(tuple(range(len(layer.windows), weights.ndim - 1)), np.int64)
            bias = (bias + layer.fill * totals).astype(layer.sums)
        operands["bias"] = constant_tensor(bias.copy(), target.align).broadcast(layer.y.shape)
    placed, pieces = [], list[Array]()
    for panel in panels:
        own = weights[..., panel.first : panel.first + panel.blocks * panel.width]
        piece = _blocked(own, panel, arithmetic, len(layer.windows))
        placed.append(_packed(panel, layer, piece.shape, start=sum(map(len, pieces))))
        pieces.append(piece.reshape(-1))
    operands["w"] = constant_tensor(np.concatenate(pieces), target.align, layer.operands["w"].buffer.name)
    return replace(layer, operands=operands), placed


def _unpacked(panel: WeightPanel, layer: Layer, width: int) -> WeightPanel:
    """With the strides of weights that come at run time, and are read where they lie."""
    *outer, channel = layer.operands["w"].strides
    return replace(
        panel,
        start=panel.first * channel,
        outer_strides=tuple(outer),
        block_stride=width * channel,
        tap_strides=layer.taps,
        depth_stride=layer.depth_step,
        channel_stride=channel,
    )


def _packed(panel: WeightPanel, layer: Layer, shape: Shape, start: int) -> WeightPanel:
    """With the strides of what `_blocked` gives, which has this shape."""
    rank = len(layer.windows)
    block, *taps, depth, channel, _ = dense_strides(shape)[rank:]
    return replace(
        panel,
        start=start,
        outer_strides=Strided.dense(shape).broadcast((*layer.y.shape[:-1], *shape[rank:])).strides[:rank],
        block_stride=block,
        tap_strides=tuple(taps),
        depth_stride=depth,
        channel_stride=channel,
        padded=True,
    )


def _needs_bias(layer: Layer) -> bool:
    bias = layer.constant("bias")
    # An integer layer's bias holds a zero point's share, so it is zero only by chance.
    by_chance = layer.sums.kind == "i" and layer.constant("w") is not None
    return bias is None or by_chance or bool(layer.fill) or bool(bias.any())


def _blocked(weights: Array, panel: WeightPanel, arithmetic: Arithmetic, rank: int) -> Array:
    """[*axes, *taps, depth, channels] as [*axes, blocks, *taps, rows, channels of a block, depth of a row]."""
    stored = weights.astype(arithmetic.weights)
    if len(arithmetic.formulas) == 2:  # two nibbles to a byte
        stored = (stored[..., 0::2, :] & 15 | stored[..., 1::2, :] << 4).astype(I8)
    elif arithmetic.weights == I32 and arithmetic.formulas[0].op == "dot2":  # each is paired with a zero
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
