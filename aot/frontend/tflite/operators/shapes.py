"""Operators that rearrange a tensor, or make one from its shape."""

import math
from itertools import accumulate, pairwise

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.fixed_point import round_away
from aot.frontend.common.layouts import flipped
from aot.frontend.common.regions import stack
from aot.frontend.common.sizes import constant_difference
from aot.frontend.common.values import positions
from aot.frontend.tflite.arithmetic.shortcuts import EVERY_BYTE, byte_table
from aot.frontend.tflite.fused import activated
from aot.frontend.tflite.items import RowSlice, TfliteItem
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, operator
from aot.ir import TensorType, Value, constant
from aot.ir.types import F32, I8, I32, is_float, is_integer


def constant_sizes(node: TfliteNode, x: Operand, what: str) -> list[int]:
    sizes = node.integers(x.value, what)
    ops.require(min(sizes, default=0) >= 0, f"{what} cannot be {sizes}")
    limits.check_type(TensorType(I8, tuple(sizes)), node.label)
    return sizes


@operator("RESHAPE")
def _reshape(node: TfliteNode, x: Operand, shape: Operand | None = None) -> Value:
    declared = node.output.record.shape
    if math.prod(declared) == x.value.size and not node.scope.is_resized and not node.output.record.open_axes:
        return ops.reshape(x.value, declared)  # as TensorFlow Lite Micro does, whatever `shape` says
    sizes = node.integers(shape.value, "the shape") if shape and shape.rank == 1 else node.get("new_shape", declared)
    ops.require(min(sizes, default=0) >= -1, f"the shape cannot be {list(sizes)}")
    return ops.reshape(x.value, sizes)


@operator("SQUEEZE")
def _squeeze(node: TfliteNode, x: Operand) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = [node.axis(axis, x.rank) for axis in node.get("squeeze_dims", ())] or ones
    return ops.reshape(x.value, [size for axis, size in enumerate(x.shape) if axis not in axes])


@operator("EXPAND_DIMS")
def _expand_dims(node: TfliteNode, x: Operand, axis: Operand) -> Value:
    return stack([x.value], node.axis(node.integer(axis.value, "the axis"), x.rank + 1))


@operator("TRANSPOSE")
def _transpose(node: TfliteNode, x: Operand, order: Operand) -> Value:
    return ops.transpose(x.value, node.axes(node.integers(order.value, "the permutation"), x.rank))


@operator("REVERSE_V2")
def _reverse(node: TfliteNode, x: Operand, axes: Operand) -> Value:
    y = x.value
    for axis in node.axes(node.integers(axes.value, "the axes"), x.rank):
        y = flipped(y, axis)
    return y


def _rescaled(node: TfliteNode, x: Operand) -> Value:
    """Only uint8 tensors are ever joined with different scales."""
    output = node.output
    if not (x.is_unsigned and x.is_quantized and output.is_quantized) or x.grid == output.grid:
        return x.value
    factor = x.scale * (1 / output.scale)
    steps = round_away((EVERY_BYTE.astype(F32) + 128) * factor - (x.zero_point + 128) * factor) + output.zero_point
    return byte_table(node, np.nan_to_num(steps).clip(-128, 127).astype(I8), x.value)


def _written_into(before: TfliteItem, rows: TfliteItem, after: TfliteItem) -> Value | None:
    """The rows of a tensor up to some place, new rows, and the old ones that follow those."""
    if not (isinstance(before, RowSlice) and isinstance(rows, Value) and isinstance(after, RowSlice)):
        return None
    if before.source is not after.source or not (before.stop and after.start and rows.rank):
        return None
    if constant_difference(before.stop, after.start) != rows.shape[0]:
        return None
    return ops.scatter(
        before.source, ops.scalar("add", before.stop, positions(rows.shape[:1], 0, before.stop.dtype)), rows
    )


@operator("CONCATENATION", structured=True)
def _concatenation(node: TfliteNode, head: TfliteItem, *tail: TfliteItem) -> Value:
    if len(tail) == 2 and not node.get("axis") and (written := _written_into(head, *tail)):
        return activated(node, written)
    first, *others = node.operands
    joined = ops.concat([_rescaled(node, x) for x in (first, *others)], node.axis(node.get("axis"), first.rank))
    ops.require(is_float(joined.dtype) or not node.get("fused_activation_function"), "it cannot have an activation")
    return activated(node, joined)


@operator("PACK")
def _pack(node: TfliteNode, first: Operand, *others: Operand) -> Value:
    return stack([x.value for x in (first, *others)], node.axis(node.get("axis"), first.rank + 1))


def _parts(x: Operand, axis: int, sizes: list[int]) -> list[Value]:
    fits = min(sizes, default=0) >= 0 and sum(sizes) == x.shape[axis]
    ops.require(fits, f"cannot split an axis of {x.shape[axis]} into {sizes}")
    return [ops.slice_axis(x.value, axis, *span) for span in pairwise(accumulate(sizes, initial=0))]


@operator("UNPACK")
def _unpack(node: TfliteNode, x: Operand) -> list[Value]:
    axis = node.axis(node.get("axis"), x.rank)
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return [ops.reshape(part, shape) for part in _parts(x, axis, [1] * len(node.outputs))]


@operator("SPLIT")
def _split(node: TfliteNode, axis: Operand, x: Operand) -> list[Value]:
    chosen, count = node.axis(node.integer(axis.value, "the axis"), x.rank), len(node.outputs)
    return _parts(x, chosen, [x.shape[chosen] // max(count, 1)] * count)


@operator("SPLIT_V")
def _split_v(node: TfliteNode, x: Operand, sizes: Operand, axis: Operand) -> list[Value]:
    chosen, listed = node.axis(node.integer(axis.value, "the axis"), x.rank), node.integers(sizes.value, "the sizes")
    return _parts(x, chosen, [x.shape[chosen] - sum(listed) - 1 if size == -1 else size for size in listed])


def _pairs(node: TfliteNode, amounts: Operand, count: int) -> list[tuple[int, int]]:
    listed = node.integers(amounts.value, "the padding")
    ops.require(len(listed) == 2 * count and min(listed, default=0) >= 0, f"cannot pad {count} axes by {listed}")
    return list(zip(listed[::2], listed[1::2], strict=True))


def _zero(node: TfliteNode) -> Value:
    output = node.output
    return constant(output.zero_point if output.dtype == I8 or output.is_quantized else 0, output.dtype)


@operator("PAD", "PADV2")
def _pad(node: TfliteNode, x: Operand, amounts: Operand, fill: Operand | None = None) -> Value:
    return ops.pad(x.value, _pairs(node, amounts, x.rank), fill.value if fill else _zero(node))


@operator("MIRROR_PAD")
def _mirror_pad(node: TfliteNode, x: Operand, amounts: Operand) -> Value:
    y, skipped = x.value, int(node.get("mode") == 0)  # REFLECT does not repeat the edge
    for axis, (before, after) in enumerate(_pairs(node, amounts, x.rank)):
        size = x.shape[axis]
        if before or after:
            ops.require(
                max(before, after) <= size - skipped, f"cannot mirror an axis of {size} by {before} and {after}"
            )
            head = ops.slice_axis(y, axis, skipped, skipped + before)
            tail = ops.slice_axis(y, axis, size - skipped - after, size - skipped)
            y = ops.concat([part for part in (flipped(head, axis), y, flipped(tail, axis)) if part.shape[axis]], axis)
    return y


@operator("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def _blocks(node: TfliteNode, x: Operand) -> Value:
    block = node["block_size"]
    ops.require(x.rank == 4 and block > 0, f"cannot cut {x.value.type} into blocks of {block}")
    batch, height, width, depth = x.shape
    if node.op_type == "SPACE_TO_DEPTH":
        split = (batch, height // block, block, width // block, block, depth)
        shape = (batch, height // block, width // block, depth * block**2)
    else:
        split = (batch, height, width, block, block, depth // block**2)
        shape = (batch, height * block, width * block, depth // block**2)
    return ops.reshape(ops.transpose(ops.reshape(x.value, split), (0, 1, 3, 2, 4, 5)), shape)


def _block_shape(node: TfliteNode, x: Operand, block: Operand) -> list[int]:
    sizes = constant_sizes(node, block, "the block's shape")
    ops.require(all(sizes) and len(sizes) < x.rank, f"cannot cut {x.value.type} into blocks of {sizes}")
    return sizes


@operator("SPACE_TO_BATCH_ND")
def _space_to_batch(node: TfliteNode, x: Operand, block: Operand, amounts: Operand) -> Value:
    sizes = _block_shape(node, x, block)
    count, rest = len(sizes), x.shape[len(sizes) + 1 :]
    y = ops.pad(x.value, [(0, 0), *_pairs(node, amounts, count), *[(0, 0)] * len(rest)], _zero(node))
    steps = [extent // size for extent, size in zip(y.shape[1:], sizes, strict=False)]
    y = ops.reshape(y, (x.shape[0], *(n for pair in zip(steps, sizes, strict=True) for n in pair), math.prod(rest)))
    y = ops.transpose(y, (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1))
    return ops.reshape(y, (x.shape[0] * math.prod(sizes), *steps, *rest))


@operator("BATCH_TO_SPACE_ND")
def _batch_to_space(node: TfliteNode, x: Operand, block: Operand, crops: Operand) -> Value:
    sizes = _block_shape(node, x, block)
    count, batch = len(sizes), x.shape[0] // math.prod(sizes)
    steps, rest = x.shape[1 : count + 1], x.shape[count + 1 :]
    y = ops.reshape(x.value, (*sizes, batch, *steps, math.prod(rest)))
    y = ops.transpose(y, (count, *(axis for k in range(count) for axis in (count + 1 + k, k)), 2 * count + 1))
    y = ops.reshape(y, (batch, *(step * size for step, size in zip(steps, sizes, strict=True)), *rest))
    for axis, (before, after) in enumerate(_pairs(node, crops, count), 1):
        ops.require(before + after <= y.shape[axis], f"cannot crop an axis of {y.shape[axis]} by {before} and {after}")
        y = ops.slice_axis(y, axis, before, y.shape[axis] - after)
    return y


@operator("BROADCAST_TO")
def _broadcast_to(node: TfliteNode, x: Operand, shape: Operand) -> Value:
    return ops.broadcast(x.value, constant_sizes(node, shape, "the shape"))


@operator("BROADCAST_ARGS")
def _broadcast_args(node: TfliteNode, a: Operand, b: Operand) -> Value:
    return constant(ops.broadcast_shape(*(tuple(constant_sizes(node, x, "a shape")) for x in (a, b))), a.dtype)


@operator("TILE")
def _tile(node: TfliteNode, x: Operand, multiples: Operand) -> Value:
    counts = constant_sizes(node, multiples, "the multiples")
    ops.require(len(counts) == x.rank, f"cannot tile {x.value.type} by {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    spread = ops.reshape(x.value, [n for size in x.shape for n in (1, size)])
    return ops.reshape(ops.broadcast(spread, [n for pair in pairs for n in pair]), list(map(math.prod, pairs)))


@operator("FILL")
def _fill(node: TfliteNode, shape: Operand, value: Operand) -> Value:
    return ops.broadcast(ops.reshape(value.value, ()), constant_sizes(node, shape, "the shape"))


@operator("ZEROS_LIKE")
def _zeros_like(node: TfliteNode, x: Operand) -> Value:
    return ops.broadcast(constant(0, x.stored.dtype), x.shape)


@operator("SHAPE")
def _shape(node: TfliteNode, x: Operand) -> Value:
    return ops.cast(constant(x.shape, I32), node.output.dtype)


@operator("RANK")
def _rank(node: TfliteNode, x: Operand) -> Value:
    return constant(x.rank, I32)


@operator("RANGE")
def _range(node: TfliteNode, start: Operand, limit: Operand, delta: Operand) -> Value:
    bounds = [node.constant(ops.reshape(x.value, ()), "its range") for x in (start, limit, delta)]
    first, last, step = map(float, bounds)
    is_number = is_float(start.dtype) or is_integer(start.dtype)
    ops.require(
        is_number and step and math.isfinite(last - first + step), f"cannot go from {first} to {last} by {step}"
    )
    count = max(math.ceil(min((last - first) / step, 2.0**62)), 0)
    limits.check(count, limits.TABLE_ELEMENTS, f"{node.label}: its length")
    return constant(bounds[0] + np.arange(count) * bounds[2], start.dtype)
