"""The primitives that move elements."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aot import ops
from aot.ir import Array, Node
from aot.ops.scalars import SCALARS
from aot.reference.interpreter import RunError, meaning

INDEX_OUT_OF_RANGE = 1


def _checked(node: Node, indices: Array, size: int) -> Array:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise RunError(INDEX_OUT_OF_RANGE, f"{', '.join(node.origin)}: an index is out of range for an axis of {size}")
    return indices.astype(np.int64)


@meaning(ops.View)
def _view(node: ops.View, x: Array) -> Array:
    layout = node.layout
    if layout.size == 0:
        return np.zeros(layout.shape, x.dtype)
    bits = np.ascontiguousarray(x).reshape(-1).view(f"u{x.itemsize}")  # as_strided loses ml_dtypes' types
    strides = [stride * x.itemsize for stride in layout.strides]
    return as_strided(bits[layout.offset :], layout.shape, strides, writeable=False).view(x.dtype)


@meaning(ops.Concat)
def _concat(node: ops.Concat, *parts: Array) -> Array:
    return np.concatenate(parts, node.axis)


@meaning(ops.Pad)
def _pad(node: ops.Pad, x: Array, fill: Array) -> Array:
    result = np.full(node.output.shape, fill, x.dtype)
    result[tuple(slice(start, start + size) for (start, _), size in zip(node.amounts, x.shape, strict=True))] = x
    return result


@meaning(ops.Gather)
def _gather(node: ops.Gather, x: Array, indices: Array) -> Array:
    return np.take(x, _checked(node, indices, x.shape[node.axis]), node.axis)


@meaning(ops.Scatter)
def _scatter(node: ops.Scatter, x: Array, indices: Array, updates: Array) -> Array:
    result = x.copy()
    for row, update in zip(_checked(node, indices, len(x)), updates, strict=True):
        result[row] = SCALARS[node.combine].numpy(result[row], update) if node.combine else update
    return result


@meaning(ops.Sort)
def _sort(node: ops.Sort, x: Array) -> list[Array]:
    if node.descending:
        order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
    else:
        order = np.argsort(x, kind="stable")
    positions = order[..., : node.count]
    return [np.take_along_axis(x, positions, -1), positions]
