"""Lays out a layer's constants in the blocks that microkernels read."""

from collections.abc import Sequence

import numpy as np

from aot.ir import Array
from aot.ir.types import I32, U8
from aot.lowering.microkernels.records import GemmMicrokernel
from aot.rounding import ceil_div

NIBBLES = range(-8, 8)


def channels_of_blocks(channels: int, size: int, *, padded: bool) -> Array:
    """[blocks, size]. The last block steps back over the one before it, or if `padded` repeats its last channel."""
    firsts = np.arange(0, channels, size)
    if not padded:
        firsts = np.minimum(firsts, channels - size)
    return np.asarray(np.minimum(np.add.outer(firsts, np.arange(size)), channels - 1))


def joined(parts: Sequence[Array]) -> Array:
    """Arrays of [blocks, ...] as [blocks, bytes], in whole words."""
    flat = [np.ascontiguousarray(part, part.dtype.newbyteorder("<")).reshape(len(part), -1).view(U8) for part in parts]
    size = sum(part.shape[1] for part in flat)
    return np.concatenate([*flat, np.zeros((len(flat[0]), -size % 4), U8)], axis=1)


def as_words(blocks: Array) -> Array:
    return blocks.reshape(-1).view("<i4").astype(I32, copy=False)


def positions_in_steps(depth: int, step: int) -> Array:
    """Where each input comes among those of all the steps. The first step takes what is left over."""
    positions = np.arange(depth)
    return np.where(positions < depth % step, positions, positions + -depth % step)


def stored_weights(matrix: Array, blocks: Array, microkernel: GemmMicrokernel) -> Array:
    """A matrix of [depth, channels] as [blocks, weights], in the microkernel's order."""
    depth, step = len(matrix), microkernel.depth
    steps = np.zeros((ceil_div(depth, step) * step, blocks.size), matrix.dtype)
    steps[positions_in_steps(depth, step)] = matrix[:, blocks.reshape(-1)]
    by_block = (
        steps.reshape(-1, step, *blocks.shape).transpose(2, 0, 1, 3).reshape(len(blocks), -1, len(microkernel.order))
    )
    order = [k * microkernel.channels + channel for k, channel in microkernel.order]
    return by_block[:, :, order].reshape(len(blocks), -1)


def as_nibbles(weights: Array, group: int) -> Array:
    """[blocks, weights] with two in each byte, as `Copier.nibble_group` describes."""
    padded = np.pad(weights, [(0, 0), (0, -weights.shape[1] % (2 * group))])
    halves = (padded - NIBBLES.start).astype(U8).reshape(len(weights), -1, 2, group)
    return np.asarray(halves[:, :, 0] | halves[:, :, 1] << 4).reshape(len(weights), -1)
