"""Reads and writes at indices. Those that are known at compile time need no table where they are regular."""

import math
from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common.node import SourceNode
from aot.frontend.common.values import positions
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, literal, where
from aot.ir.strided import Strided
from aot.ir.types import BOOL, I32, I64, dense_strides


def as_strided(indices: Array) -> Strided | None:
    """The layout that lists exactly these indices, if there is one."""
    if indices.size == 0:
        return Strided(indices.shape, (0,) * indices.ndim)
    first = int(indices.flat[0])
    steps = zip(indices.shape, dense_strides(indices.shape), strict=True)
    strides = tuple(int(indices.flat[step]) - first if size > 1 else 1 for size, step in steps)
    regular = all((np.diff(indices, axis=axis) == stride).all() for axis, stride in enumerate(strides))
    return Strided(indices.shape, strides, first) if regular else None


def in_range(indices: Array, size: int) -> Array:
    """The indices, counted from the start."""
    wide = indices.astype(np.int64)
    outside = wide[(wide < -size) | (wide >= size)]
    ops.require(not outside.size, f"the index {outside[:1].sum()} is out of range for an axis of {size}")
    return np.where(wide < 0, wide + size, wide)


def take(x: Value, indices: Array, axis: int) -> Value:
    """numpy's `take`, for indices within `range(x.shape[axis])`."""
    layout = as_strided(indices)
    if layout is None:
        return ops.gather(x, constant(indices, I32), axis)
    steps = dense_strides(x.shape)
    shape = (*x.shape[:axis], *layout.shape, *x.shape[axis + 1 :])
    strides = (*steps[:axis], *(stride * steps[axis] for stride in layout.strides), *steps[axis + 1 :])
    return ops.view(x, Strided(shape, strides, layout.offset * steps[axis]))


def gather(node: SourceNode, x: Value, indices: Value, axis: int) -> Value:
    """`ops.gather`, unless the indices turn out to be known."""
    fixed = node.known(indices)
    return ops.gather(x, indices, axis) if fixed is None else take(x, in_range(fixed, x.shape[axis]), axis)


def overwrite_box(x: Value, places: Array, updates: Value) -> Value | None:
    """`x` with `updates` at `places`, a row of leading indices each, if those walk through a box in order."""
    corner, sizes = places[0], places[-1] - places[0] + 1
    if sizes.min() < 1 or np.prod(sizes, dtype=object) != len(places):
        return None
    if not np.array_equal(places - corner, np.indices(sizes).reshape(len(sizes), -1).T):
        return None
    box = ops.reshape(updates, (*map(int, sizes), *x.shape[len(sizes) :]))

    def overwritten(part: Value, axis: int) -> Value:
        if axis == len(sizes):
            return box
        start, stop = int(corner[axis]), int(corner[axis] + sizes[axis])
        middle = overwritten(ops.slice_axis(part, axis, start, stop), axis + 1)
        parts = [ops.slice_axis(part, axis, 0, start), middle, ops.slice_axis(part, axis, stop, None)]
        return middle if middle.shape == part.shape else ops.concat([p for p in parts if p.shape[axis]], axis)

    return overwritten(x, 0)


def row_numbers(coordinates: Sequence[Value], sizes: Sequence[int]) -> Value:
    """Row-major positions. Where a coordinate is out of range, so is the position."""

    def position(*indices: Expr) -> Expr:
        total, valid = literal(0, I64), literal(True, BOOL)
        for narrow, size, stride in zip(indices, sizes, dense_strides(sizes), strict=True):
            index = narrow.cast(I64)
            total = total + where(index < 0, index + size, index) * stride
            valid = valid & (index >= -size) & (index < size)
        return where(valid, total, math.prod(sizes)).cast(I32)

    return coordinates[0] if len(coordinates) == 1 else ops.compute(position, *coordinates)


def rows_of(x: Value, depth: int) -> Value:
    return ops.reshape(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))


def tuple_coordinates(x: Value, indices: Value, batch: int) -> list[Value]:
    fits = (
        0 <= batch < indices.rank and batch + indices.shape[-1] <= x.rank and x.shape[:batch] == indices.shape[:batch]
    )
    ops.require(fits and indices.shape[-1], f"indices of {indices.type} do not fit {x.type}")
    last = indices.rank - 1
    columns = [
        ops.reshape(ops.slice_axis(indices, last, k, k + 1), indices.shape[:-1]) for k in range(indices.shape[-1])
    ]
    return [*(positions(indices.shape[:-1], k) for k in range(batch)), *columns]
