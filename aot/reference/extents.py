"""The primitives that take sizes at run time."""

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Model
from aot.reference.interpreter import RunError, evaluate_expr, meaning
from aot.reference.movement import INDEX_OUT_OF_RANGE

SIZES_DO_NOT_FIT = 5


def check_sizes(model: Model, arguments: Sequence[Array]) -> None:
    """What a call does before it runs the graph."""
    if not all(evaluate_expr(condition, arguments) for condition in model.conditions):
        raise RunError(SIZES_DO_NOT_FIT, "the sizes are out of range, do not agree, or overfill the state")


def _box(node: ops.WithExtents, extents: Sequence[Array]) -> tuple[slice, ...]:
    sizes = {axis: max(int(extent), 0) for axis, extent in zip(node.axes, extents, strict=True)}
    return tuple(slice(sizes.get(axis)) for axis in range(node.output.rank))


@meaning(ops.Corner)
def _corner(node: ops.Corner, x: Array, fill: Array, *extents: Array) -> Array:
    result, box = np.full(x.shape, fill, x.dtype), _box(node, extents)
    result[box] = x[box]
    return result


@meaning(ops.Pack)
def _pack(node: ops.Pack, x: Array, *extents: Array) -> Array:
    result, elements = np.zeros(x.size, x.dtype), x[_box(node, extents)]
    result[: elements.size] = elements.reshape(-1)
    return result.reshape(x.shape)


@meaning(ops.Unpack)
def _unpack(node: ops.Unpack, x: Array, *extents: Array) -> Array:
    result = np.zeros(node.shape, x.dtype)
    corner = result[_box(node, extents)]
    if corner.size > x.size:
        raise RunError(INDEX_OUT_OF_RANGE, f"{', '.join(node.origin)}: there are too few elements for the shape")
    corner[...] = x.reshape(-1)[: corner.size].reshape(corner.shape)
    return result


@meaning(ops.Insert)
def _insert(node: ops.Insert, x: Array, update: Array, offset: Array, count: Array) -> Array:
    result = x.copy()
    rest = np.moveaxis(result, node.axis, 0)[max(int(offset), 0) :]
    entries = np.moveaxis(update, node.axis, 0)[: min(max(int(count), 0), len(rest))]
    rest[: len(entries)] = entries
    return result
