"""Reorders weights, so that the activations that they multiply need not be."""

import math

import numpy as np

from aot import ops
from aot.ir import Graph, Value, constant
from aot.passes.formulas import is_plain
from aot.passes.layouts import has_unit_stride, inverse, is_copy, reshaped, source, transposed
from aot.passes.permutations import Placement
from aot.passes.rewrite import Uses, rewrite


def absorb_transposes(graph: Graph) -> Graph:
    return rewrite(graph, _absorb, ops.Product)


def _absorb(node: ops.Product, uses: Uses) -> Value | None:
    if any(x.size == 0 for x in node.inputs):
        return None
    return _in_memory_order(node) or (_swapped(node) if isinstance(node, ops.MatMul) else None)


def _in_memory_order(node: ops.Product) -> Value | None:
    """A sum may take its terms in any order, such as that of an image before it is flattened channels-first."""
    x, weights, *others = node.inputs
    if not is_copy(x) or weights.data is None or node.groups != 1:
        return None
    placement = Placement.of(x)
    split = placement.splits[-1]
    strides = placement.layout.strides[-len(split) :]
    order = sorted(range(len(split)), key=lambda axis: -abs(strides[axis]))
    lead = x.rank - 1
    fine = transposed(reshaped(x, (*x.shape[:-1], *split)), [*range(lead), *(lead + axis for axis in order)])
    ordered = reshaped(fine, x.shape)
    if order == sorted(order) or (is_copy(ordered) and strides[order[-1]] != 1):
        return None
    positions = np.arange(math.prod(split)).reshape(split).transpose(order).reshape(-1)
    reordered = constant(weights.data.take(positions, -1 if isinstance(node, ops.Conv) else -2))
    return ops.rebuild(node, [ordered, reordered, *others]).output


def _swapped(node: ops.MatMul) -> Value | None:
    """Kernels pack constants on the right, so W x is computed as the transpose of x' W'."""
    left, right, bias = node.inputs[:3]
    if left.data is None or right.static or not is_plain(node) or bias.data is None or bias.data.any():
        return None
    if left.dtype != right.dtype or not has_unit_stride(source(right)[1], -2):
        return None
    order = [*range(left.rank - 2), left.rank - 1, left.rank - 2]
    return transposed(ops.matmul(transposed(right, order), transposed(left, order)), inverse(order))
