"""Gathers and scatters. Each index is checked against its own axis."""

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.common.selection import gather, in_range, overwrite_box, row_numbers, rows_of, tuple_coordinates
from aot.frontend.common.values import positions
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call
from aot.ir.types import BOOL, I64, is_float

_BOOL_COMBINERS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


@operator("Gather")
def _gather(node: OnnxNode, x: Value, indices: Value) -> Value:
    return gather(node, x, indices, node.axis(node["axis"], x.rank))


def _element_coordinates(node: OnnxNode, x: Value, indices: Value) -> list[Value]:
    axis = node.axis(node["axis"], x.rank)
    fits = indices.rank == x.rank and all(indices.shape[k] <= x.shape[k] for k in range(x.rank) if k != axis)
    ops.require(fits, f"indices of {indices.type} do not fit {x.type}")
    return [indices if k == axis else positions(indices.shape, k) for k in range(x.rank)]


@operator("GatherElements")
def _gather_elements(node: OnnxNode, x: Value, indices: Value) -> Value:
    return gather(node, rows_of(x, x.rank), row_numbers(_element_coordinates(node, x, indices), x.shape), 0)


@operator("GatherND")
def _gather_nd(node: OnnxNode, x: Value, indices: Value) -> Value:
    coordinates = tuple_coordinates(x, indices, node.get("batch_dims", 0))
    depth = len(coordinates)
    return gather(node, rows_of(x, depth), row_numbers(coordinates, x.shape[:depth]), 0)


def _scatter_mean(rows: Value, numbers: Value, updates: Value) -> Value:
    """Each row's own value counts once, and integers round down."""
    ops.require(rows.dtype != BOOL, "there is no mean of bool")
    wide = widened(rows).dtype if is_float(rows.dtype) or rows.dtype.itemsize == 8 else I64
    totals = ops.scatter(ops.cast(rows, wide), numbers, ops.cast(updates, wide), "add")
    own, each = (ops.broadcast(constant(1, wide), (n, *[1] * (rows.rank - 1))) for n in (rows.shape[0], numbers.size))

    def mean(total: Expr, count: Expr) -> Expr:
        return ((total if is_float(wide) else total - call("mod", total, count)) / count).cast(rows.dtype)

    return ops.compute(mean, totals, ops.scatter(own, numbers, each, "add"))


def _scatter(node: OnnxNode, x: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    depth, reduction = len(coordinates), node.choice("reduction", ("none", "add", "mul", "max", "min", "mean"), "none")
    numbers = row_numbers(coordinates, x.shape[:depth])
    ops.require(
        updates.shape == (*numbers.shape, *x.shape[depth:]), f"updates of {updates.type} do not fit the indices"
    )
    ops.require(updates.dtype == x.dtype, f"updates of {updates.type} do not fit {x.type}")
    if updates.size == 0:
        return x
    rows, numbers = rows_of(x, depth), ops.reshape(numbers, (-1,))
    fixed = node.known(numbers)
    if fixed is not None:
        places = np.stack(np.unravel_index(in_range(fixed, rows.shape[0]), x.shape[:depth]), 1)
        if reduction == "none" and (result := overwrite_box(x, places, updates)):
            return result
    updates = rows_of(updates, updates.rank - x.rank + depth)
    if reduction == "mean":
        return ops.reshape(_scatter_mean(rows, numbers, updates), x.shape)
    combine = None if reduction == "none" else reduction
    if combine and x.dtype == BOOL:
        combine = _BOOL_COMBINERS[combine]
    return ops.reshape(ops.scatter(rows, numbers, updates, combine), x.shape)


@operator("ScatterElements", "Scatter")
def _scatter_elements(node: OnnxNode, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(node, x, _element_coordinates(node, x, indices), updates)


@operator("ScatterND")
def _scatter_nd(node: OnnxNode, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(node, x, tuple_coordinates(x, indices, 0), updates)
