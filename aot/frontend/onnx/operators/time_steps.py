"""Operators that move the steps of each sequence in a batch by its own amount."""

import math

from aot import ops
from aot.frontend.common.values import positions
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import I32, I64


@operator("ReverseSequence")
def _reverse_sequence(node: OnnxNode, x: Value, lengths: Value) -> Value:
    batch, time = node["batch_axis"], node["time_axis"]
    ops.require({batch, time} == {0, 1} and x.rank > 1, "the batch and time axes must be 0 and 1")
    ops.require(lengths.shape == (x.shape[batch],), f"lengths of {lengths.type} do not fit {x.type}")
    plane, strides = x.shape[:2], (x.shape[1], 1)

    def source(sequence: Expr, step: Expr, length: Expr) -> Expr:
        row = sequence * strides[batch] + where(step < length, length - 1 - step, step) * strides[time]
        return where((length >= 0) & (length <= plane[time]), row, math.prod(plane)).cast(I32)

    sequences = positions(plane, batch)
    rows = ops.compute(source, sequences, positions(plane, time), ops.reshape(ops.cast(lengths, I64), sequences.shape))
    return ops.gather(ops.reshape(x, (math.prod(plane), *x.shape[2:])), rows)


@operator("TensorScatter")
def _tensor_scatter(node: OnnxNode, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis, circular = node.axis(node["axis"], cache.rank), node.choice("mode", ("linear", "circular")) == "circular"
    head, size, tail = cache.shape[:axis], cache.shape[axis], cache.shape[axis + 1 :]
    fits = axis and (update.shape[:axis], update.shape[axis + 1 :]) == (head, tail) and update.shape[axis] <= size
    ops.require(fits, f"an update of {update.type} does not fit {cache.type} along axis {axis}")
    shape, count = (head[0], math.prod(head[1:]), update.shape[axis]), math.prod(head) * size

    def target(start: Expr, sequence: Expr, group: Expr, step: Expr) -> Expr:
        place = call("mod", call("mod", start, size) + step, size) if circular else start + step
        return where((place >= 0) & (place < size), (sequence * shape[1] + group) * size + place, count).cast(I32)

    first = ops.reshape(ops.cast(starts, I64), (head[0], 1, 1)) if starts else constant(0, I64)
    rows = ops.reshape(ops.compute(target, first, *(positions(shape, k) for k in range(3))), (math.prod(shape),))
    written = ops.scatter(ops.reshape(cache, (count, *tail)), rows, ops.reshape(update, (rows.size, *tail)))
    return ops.reshape(written, cache.shape)
