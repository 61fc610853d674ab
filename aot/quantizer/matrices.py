"""Sees a convolution or a matrix product as rows of inputs times a matrix, for each group."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aot import ops
from aot.ir import Array, Node
from aot.ir.window import image_padding


def has_weights(node: Node) -> bool:
    """Whether it is a layer with one constant set of weights."""
    if not isinstance(node, ops.Product) or not node.inputs[1].static:
        return False
    return isinstance(node, ops.Conv) or math.prod(node.inputs[1].shape[:-2]) == 1


def as_matrices(node: ops.Product, weights: Array) -> Array:
    """[groups, outputs, depth]"""
    if isinstance(node, ops.Conv):
        return weights.reshape(node.groups, -1, node.depth)
    return weights.reshape(1, node.depth, -1).transpose(0, 2, 1)


def as_weights(node: ops.Product, matrices: Array) -> Array:
    """Undoes `as_matrices`."""
    ordered = matrices if isinstance(node, ops.Conv) else matrices.transpose(0, 2, 1)
    return ordered.reshape(node.inputs[1].shape)


def input_channels(node: ops.Product) -> Array:
    """[groups, depth]: which channel of the input each column of the matrices reads."""
    channels = np.arange(node.inputs[0].shape[-1]).reshape(node.groups, -1)
    return np.tile(channels, node.depth // channels.shape[1])


def patches(node: ops.Product, x: Array) -> Array:
    """A view of what each result reads, as [*positions, *taps, channels]. The first axis of `x` has samples."""
    if not isinstance(node, ops.Conv):
        return x
    windows, x = node.windows, x.reshape(-1, *x.shape[2:])
    if node.is_padded:
        x = np.pad(x, image_padding(windows), constant_values=node.fill)
    spans = sliding_window_view(x, [w.reach for w in windows], tuple(range(1, x.ndim - 1)))
    strides = [slice(None, None, w.stride) for w in windows]
    dilations = [slice(None, None, w.dilation) for w in windows]
    return np.moveaxis(spans[:, *strides, :, *dilations], x.ndim - 1, -1)


def as_rows(node: ops.Product, read: Array) -> Array:
    """Patches as [groups, positions, depth]."""
    channels = read.shape[-1] // node.groups
    grouped = read.reshape(-1, node.depth // channels, node.groups, channels)
    return np.ascontiguousarray(grouped.transpose(2, 0, 1, 3)).reshape(node.groups, -1, node.depth)
