import numpy as np
from numpy.lib.stride_tricks import as_strided

from aot.ir import Array, Node
from aot.ops.scalars import SCALARS
from aot.reference.interpreter import RunError, meaning

INDEX_OUT_OF_RANGE = 1


def _checked(node: Node, indices: Array, size: int) -> Array:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise RunError(INDEX_OUT_OF_RANGE, f"{', '.join(node.origin)}: an index is out of range for an axis of {size}")
    return indices.astype(np.int64)


@meaning("view")
def _view(node: Node, x: Array) -> Array:
    layout = node["layout"]
    if layout.size == 0:
        return np.zeros(layout.shape, x.dtype)
    bits = np.ascontiguousarray(x).reshape(-1).view(f"u{x.itemsize}")  # as_strided loses ml_dtypes' types
    strides = [stride * x.itemsize for stride in layout.strides]
    return as_strided(bits[layout.offset :], layout.shape, strides, writeable=False).view(x.dtype)


@meaning("concat")
def _concat(node: Node, *parts: Array) -> Array:
    return np.concatenate(parts, node["axis"])


@meaning("pad")
def _pad(node: Node, x: Array, fill: Array) -> Array:
    result = np.full(node.output.shape, fill, x.dtype)
    result[tuple(slice(start, start + size) for (start, _), size in zip(node["amounts"], x.shape, strict=True))] = x
    return result


@meaning("gather")
def _gather(node: Node, x: Array, indices: Array) -> Array:
    return np.take(x, _checked(node, indices, x.shape[node["axis"]]), node["axis"])


@meaning("scatter")
def _scatter(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    result = x.copy()
    for row, update in zip(_checked(node, indices, len(x)), updates, strict=True):
        result[row] = SCALARS[node["combine"]].numpy(result[row], update) if node["combine"] else update
    return result


@meaning("sort")
def _sort(node: Node, x: Array) -> list[Array]:
    if node["descending"]:
        order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
    else:
        order = np.argsort(x, kind="stable")
    positions = order[..., : node["count"]]
    return [np.take_along_axis(x, positions, -1), positions]
