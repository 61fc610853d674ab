"""`conv`, `matmul` and `pool`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from aot import ops
from aot.ir import Array, DType
from aot.ir.types import is_float
from aot.ir.window import Window, image_padding
from aot.ops.reductions import accumulator_type, neutral
from aot.ops.scalars import SCALARS
from aot.reference.interpreter import meaning
from aot.reference.reductions import in_float64


def _working_type(x: Array, weights: Array) -> Any:
    """float64 holds the sums of small integers exactly, and has a fast matrix product."""
    return np.float64 if is_float(x.dtype) or max(x.itemsize, weights.itemsize) <= 2 else np.int64


def _narrowed(total: Array, dtype: DType) -> Array:
    return total.astype(dtype) if is_float(dtype) else total.astype(np.int64).astype(dtype)


def _taps(x: Array, windows: Sequence[Window], fill: Any) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each tap, what it reads at every output position."""
    padded = np.pad(x, image_padding(windows), constant_values=x.dtype.type(fill))
    for tap in np.ndindex(*(window.size for window in windows)):
        axes = zip(tap, windows, x.shape[1:], strict=False)
        slices = [
            slice(t * w.dilation, t * w.dilation + (w.outputs(n) - 1) * w.stride + 1, w.stride) for t, w, n in axes
        ]
        yield tap, padded[:, *slices]


@meaning(ops.Conv)
def _conv(node: ops.Conv, x: Array, weights: Array, bias: Array) -> Array:
    groups, working, shape = node.groups, _working_type(x, weights), node.output.shape
    pixels, inputs, outputs = int(np.prod(shape[:-1])), weights.shape[-1], len(weights) // groups
    total = np.zeros((groups, pixels, outputs), working)
    for tap, read in _taps(x.astype(working), node.windows, node.fill):
        matrices = np.moveaxis(weights, 0, -2)[tap].astype(working).reshape(groups, outputs, inputs).transpose(0, 2, 1)
        total += read.reshape(pixels, groups, inputs).transpose(1, 0, 2) @ matrices
    return _narrowed(total.transpose(1, 0, 2).reshape(shape) + bias.astype(working), bias.dtype)


@meaning(ops.MatMul)
def _matmul(node: ops.MatMul, x: Array, weights: Array, bias: Array) -> Array:
    working = _working_type(x, weights)
    return _narrowed(x.astype(working) @ weights.astype(working) + bias.astype(working), bias.dtype)


@meaning(ops.Pool)
def _pool(node: ops.Pool, x: Array) -> Array:
    kind, dtype = node.kind, accumulator_type(node.kind, x.dtype)
    wide = in_float64(x.astype(dtype))
    total = np.full(node.output.shape, neutral(kind, dtype), wide.dtype)
    for _, read in _taps(wide, node.windows, neutral(kind, dtype)):
        total = SCALARS[kind].numpy(total, read)
    return total.astype(dtype)
