"""Slices, gathers and scatters."""

import math
from collections.abc import Sequence

from aot import ops
from aot.frontend.common.node import NotConstantError
from aot.frontend.common.regions import stack
from aot.frontend.common.selection import gather, row_numbers, rows_of, tuple_coordinates
from aot.frontend.common.sizes import constant_difference, entries
from aot.frontend.common.values import positions
from aot.frontend.tflite.items import RowSlice
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.operators.shapes import constant_sizes
from aot.frontend.tflite.registry import TfliteNode, operator
from aot.ir import Value, constant
from aot.ir.expr import call, clamp, where
from aot.ir.types import BOOL, I32, I64, is_float, is_integer


def _entries(x: Operand, count: int, what: str) -> list[Value]:
    ops.require(
        is_integer(x.dtype) and x.value.size == count, f"{what} is {x.value.type}, and must be {count} integers"
    )
    return entries(x.value, x.dtype)


def _run_from(node: TfliteNode, x: Value, axis: int, start: Value, count: int) -> Value:
    """`count` elements along an axis. The start may come at run time."""
    ops.require(0 <= count <= x.shape[axis], f"cannot take {count} elements of an axis of {x.shape[axis]}")
    return gather(node, x, ops.compute(lambda first, k: first.cast(I32) + k, start, positions([count], 0, I32)), axis)


@operator("SLICE", limits="the sizes must be constant")
def _slice(node: TfliteNode, x: Operand, begin: Operand, size: Operand) -> Value | RowSlice:
    starts, extents = _entries(begin, x.rank, "begin"), _entries(size, x.rank, "size")
    try:
        return _box(node, x, starts, extents)
    except NotConstantError as refusal:
        (start, *other_starts), (extent, *other_extents) = map(node.known, starts), map(node.known, extents)
        spans_rows = all(
            n is not None and n in (-1, whole) for n, whole in zip(other_extents, x.shape[1:], strict=True)
        )
        if spans_rows and all(first == 0 for first in other_starts) and (start == 0 or extent == -1):
            return (
                RowSlice(x.value, None, extents[0], refusal)
                if start == 0
                else RowSlice(x.value, starts[0], None, refusal)
            )
        raise


def _box(node: TfliteNode, x: Operand, starts: Sequence[Value], extents: Sequence[Value]) -> Value:
    y = x.value
    for axis, (start, extent) in enumerate(zip(starts, extents, strict=True)):
        count = node.integer(extent, "the size")
        if count == -1 or node.known(start) is not None:
            first = node.integer(start, "the size")
            stop = x.shape[axis] if count == -1 else first + count
            ops.require(0 <= first <= stop <= x.shape[axis], f"cannot take {first} to {stop} of {x.shape[axis]}")
            y = ops.slice_axis(y, axis, first, stop)
        else:
            y = _run_from(node, y, axis, start, count)
    return y


@operator("STRIDED_SLICE", limits="the sizes must be constant")
def _strided_slice(node: TfliteNode, x: Operand, begin: Operand, end: Operand, strides: Operand) -> Value:
    steps = node.integers(strides.value, "the strides")
    starts, stops = _entries(begin, len(steps), "begin"), _entries(end, len(steps), "end")

    def has(mask: str, position: int) -> bool:
        return bool(node.get(f"{mask}_mask") >> position & 1)

    def bound(mask: str, position: int, value: Value) -> int | None:
        return None if has(mask, position) else node.integer(value, mask)

    indexed = sum(not has("ellipsis", k) and not has("new_axis", k) for k in range(len(steps)))
    fits = indexed <= x.rank and all(steps) and sum(has("ellipsis", k) for k in range(len(steps))) < 2
    ops.require(fits, f"its masks and strides do not fit {x.value.type}")
    y, axis = x.value, 0
    for k, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if has("ellipsis", k):
            axis += x.rank - indexed
            continue
        if has("shrink_axis", k) and not has("new_axis", k):
            y = gather(node, y, constant(0 if step > 0 else -1) if has("begin", k) else start, axis)
            continue
        length = node.integer(stop, "end") if node.get("offset") else constant_difference(start, stop)
        if has("new_axis", k):
            y = stack([y], axis)
        elif node.known(start) is None and length is not None and step == 1 and not (has("begin", k) or has("end", k)):
            y = _run_from(node, y, axis, start, length)
        else:
            stop = ops.scalar("add", start, stop) if node.get("offset") else stop
            y = ops.slice_axis(y, axis, bound("begin", k, start), bound("end", k, stop), step)
        axis += 1
    return y


@operator("GATHER")
def _gather(node: TfliteNode, x: Operand, indices: Operand) -> Value:
    axis, batch = node.axis(node.get("axis"), x.rank), node.get("batch_dims")
    if batch < 0:
        batch += indices.rank
    fits = 0 <= batch <= min(axis, indices.rank) and x.shape[:batch] == indices.shape[:batch]
    ops.require(fits and is_integer(indices.dtype), f"indices of {indices.value.type} do not fit {x.value.type}")
    if not batch:
        return gather(node, x.value, indices.stored, axis)
    shape = (*x.shape[:axis], *indices.shape[batch:])
    spread = ops.reshape(indices.stored, (*indices.shape[:batch], *[1] * (axis - batch), *indices.shape[batch:]))
    numbers = row_numbers([*(positions(shape, k) for k in range(axis)), spread], x.shape[: axis + 1])
    return gather(node, rows_of(x.value, axis + 1), numbers, 0)


@operator("EMBEDDING_LOOKUP")
def _embedding_lookup(node: TfliteNode, indices: Operand, table: Operand) -> Value:
    ops.require(table.rank and is_integer(indices.dtype), f"indices of {indices.value.type} do not fit its table")
    return gather(node, table.real if is_float(node.output.dtype) else table.value, indices.stored, 0)


def _numbered_rows(x: Value, indices: Operand) -> tuple[Value, Value]:
    """`x` as a list of rows, and which of them the indices name."""
    ops.require(is_integer(indices.dtype), "indices must be integers")
    coordinates = tuple_coordinates(x, indices.stored, 0)
    return rows_of(x, len(coordinates)), row_numbers(coordinates, x.shape[: len(coordinates)])


@operator("GATHER_ND")
def _gather_nd(node: TfliteNode, x: Operand, indices: Operand) -> Value:
    return gather(node, *_numbered_rows(x.value, indices), 0)


@operator("SCATTER_ND")
def _scatter_nd(node: TfliteNode, indices: Operand, updates: Operand, shape: Operand) -> Value:
    stored = updates.stored
    zeros = ops.broadcast(constant(0, stored.dtype), constant_sizes(node, shape, "the shape"))
    rows, numbers = _numbered_rows(zeros, indices)
    listed = ops.reshape(numbers, (numbers.size,)), ops.reshape(stored, (numbers.size, *rows.shape[1:]))
    return ops.reshape(ops.scatter(rows, *listed, "or" if stored.dtype == BOOL else "add"), zeros.shape)


@operator("DYNAMIC_UPDATE_SLICE")
def _dynamic_update_slice(node: TfliteNode, x: Operand, update: Operand, starts: Operand) -> Value:
    """A start is moved so that the update fits."""
    spare = [size - extent for size, extent in zip(x.shape, update.shape, strict=False)]
    ops.require(
        x.rank == update.rank and min(spare, default=0) >= 0, f"{update.value.type} does not fit {x.value.type}"
    )
    depth = max((axis + 1 for axis, slack in enumerate(spare) if slack), default=0)
    if not depth or not update.value.size:
        return x.value if depth else update.value
    corner = _entries(starts, x.rank, "the start")
    coordinates = [
        ops.compute(
            lambda start, k, last=spare[axis]: clamp(start.cast(I64), 0, last) + k,
            corner[axis],
            positions(update.shape[:depth], axis),
        )
        for axis in range(depth)
    ]
    numbers = ops.reshape(row_numbers(coordinates, x.shape[:depth]), (math.prod(update.shape[:depth]),))
    return ops.reshape(ops.scatter(rows_of(x.value, depth), numbers, rows_of(update.value, depth)), x.shape)


@operator("ONE_HOT")
def _one_hot(node: TfliteNode, indices: Operand, depth: Operand, on: Operand, off: Operand) -> Value:
    axis, count = node.axis(node.get("axis"), indices.rank + 1), node.integer(depth.value, "the depth")
    ops.require(count >= 0, f"its depth is {count}")
    classes = positions([count, *indices.shape[axis:]], 0, indices.dtype)
    choices = (ops.reshape(x.value, ()) for x in (on, off))
    return ops.compute(
        lambda i, k, a, b: where(call("eq", i, k), a, b), stack([indices.value], axis), classes, *choices
    )
