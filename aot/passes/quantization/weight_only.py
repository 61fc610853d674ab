"""Keeps quantised weights narrow where the activations are float."""

import math
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np

from aot import ops
from aot.ir import Array, DType, Node, Value, constant
from aot.ir.types import F32, I8, integer_range
from aot.passes.layouts import compact
from aot.passes.quantization.operands import Quantized, integers_behind
from aot.passes.rewrite import Uses
from aot.reference import elements
from aot.rounding import ceil_div

_INT4: DType = np.dtype(ml_dtypes.int4)
SHORTEST_BLOCK = 4
_ROWS_THAT_REPAY_PANELS = 8


def narrow_weights(node: Node, uses: Uses, *, unpacks_panels: bool) -> Value | None:
    if node.outputs[0].dtype != F32 or node.outputs[0].static:
        return None
    if isinstance(node, ops.Gather) and node.inputs[0].static:
        return _rows(node)
    if not isinstance(node, ops.Product) or node.epilogue is not None or not node.inputs[1].static:
        return None
    weights, bias = integers_behind(node.inputs[1]), node.inputs[2]
    if weights is None or weights.integers.dtype.itemsize > 1:
        return None
    result = _conv(node, weights) if isinstance(node, ops.Conv) else _matmul(node.inputs[0], weights, unpacks_panels)
    if result is None or (bias.static and not elements(bias).any()):
        return result
    return ops.scalar("add", result, bias)


def _rows(node: ops.Gather) -> Value | None:
    """Dequantises only what a `gather` takes."""
    (table, indices), axis = node.inputs, node.axis
    if (view := table.made_by(ops.View)) and view.layout.is_contiguous:
        (blocks,) = view.inputs
        table = blocks if blocks.size == table.size and blocks.shape[: axis + 1] == table.shape[: axis + 1] else table
    source = integers_behind(table)
    if source is None or source.scale.size == table.size:
        return None
    rows = integers_behind(ops.gather(table, indices, axis))
    return ops.reshape(rows.real(), node.output.shape) if rows else None


def _signed(weights: Quantized) -> tuple[Array, Array]:
    """The weights as int4 or int8, and what is left of their zero point."""
    integers, zero_point = (elements(value).astype(np.int16) for value in (weights.integers, weights.zero_point))
    low, high = integer_range(weights.integers.dtype)
    dtype = _INT4 if high - low < 16 else I8
    least, most = integer_range(dtype)
    centered = integers - zero_point
    if least <= centered.min() and centered.max() <= most:
        return centered.astype(dtype), np.zeros((1,) * zero_point.ndim, dtype)
    return (integers + (least - low)).astype(dtype), (zero_point + (least - low)).astype(dtype)


def _conv(node: ops.Conv, weights: Quantized) -> Value | None:
    integers, zero_point = _signed(weights)
    scale = elements(weights.scale)
    if any(p.size != len(p) for p in (scale, zero_point)) or (node.groups > 1 and zero_point.astype(I8).any()):
        return None

    def summed(factors: Array) -> Value:
        return ops.conv(node.inputs[0], constant(factors), None, node.windows, node.groups)

    rows = partial(summed, np.ones_like(integers[:1]))
    return _scaled(summed(integers), rows, scale.reshape(-1), zero_point.reshape(-1))


def _matmul(x: Value, weights: Quantized, unpacks_panels: bool) -> Value | None:
    (integers, zero_point), scale = _signed(weights), elements(weights.scale)
    depth, columns = integers.shape[-2:]
    block = block_size(scale, zero_point)
    if block == 0:
        return _product(x, integers, scale[..., :1, :], zero_point[..., :1, :])
    if block < max(SHORTEST_BLOCK, x.size // depth) or integers.size != depth * columns:
        return None  # the partial sums would take more RAM than the dequantised weights
    if unpacks_panels and x.size // depth >= _ROWS_THAT_REPAY_PANELS:
        return None  # for `unpack_weights`
    # Each block of rows is a matrix of its own, with one scale per column.
    spare, blocks = -depth % block, ceil_div(depth, block)
    rows = ops.reshape(x, (-1, depth))
    rows = ops.pad(rows, [(0, 0), (0, spare)]) if spare else rows
    matrices = np.concatenate([integers.reshape(depth, columns), np.zeros((spare, columns), integers.dtype)])
    scale, zero_point = (
        compact(np.broadcast_to(p, integers.shape).reshape(depth, 1, columns)[::block]) for p in (scale, zero_point)
    )
    rows = ops.transpose(ops.reshape(rows, (-1, blocks, block)), (1, 0, 2))
    parts = _product(rows, matrices.reshape(blocks, block, columns), scale, zero_point)
    return ops.reshape(ops.reduce(parts, "add", [0]), (*x.shape[:-1], columns))


def block_size(scale: Array, zero_point: Array) -> int:
    """How many rows of a matrix share them. 0 if all do."""
    return math.gcd(*_changes(scale), *_changes(zero_point))


def _changes(parameter: Array) -> list[int]:
    """The rows of a matrix at which a scale or zero point differs from the row before."""
    rows = np.moveaxis(parameter, -2, 0).reshape(parameter.shape[-2], -1)
    return [int(row) + 1 for row in np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1))]


def _product(x: Value, integers: Array, scale: Array, zero_point: Array) -> Value:
    return _scaled(ops.matmul(x, constant(integers)), partial(ops.reduce, x, "add", [x.rank - 1]), scale, zero_point)


def _scaled(total: Value, rows: Callable[[], Value], scale: Array, zero_point: Array) -> Value:
    """`rows` gives the sums of the activations alone, which the zero point multiplies."""
    scales, zeros = constant(compact(scale)), constant(compact(zero_point.astype(I8)))
    if not elements(zeros).any():
        return ops.scalar("mul", total, scales)
    return ops.compute(
        lambda products, row, zero, unit: (products - row * zero.cast(F32)) * unit, total, rows(), zeros, scales
    )
