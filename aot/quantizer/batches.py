"""Runs a graph on many samples at once. Every array has a first axis of samples, which is 1 for a constant."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aot import ops
from aot.ir import Array, Graph, Node, Value, placeholder
from aot.ir.types import F32, is_narrow
from aot.quantizer.matrices import as_matrices, as_rows, has_weights, patches
from aot.quantizer.sites import FakeQuantize
from aot.reference import elements, evaluate_expr, run_node

Arrays = list[Array]

_BATCH_ELEMENTS = 2**23
"""What all tensors of one batch may hold together."""
_LARGEST_BATCH = 128


def batch_size(graph: Graph) -> int:
    total = sum(value.size for node in graph.all_nodes() for value in node.outputs)
    return min(max(_BATCH_ELEMENTS // max(total, 1), 2), _LARGEST_BATCH)


class BatchEvaluator:
    """Integers come out as in `aot.reference`, but floats are summed in float32. Subclasses watch or change nodes."""

    def run(self, graph: Graph, inputs: Sequence[Array]) -> Arrays:
        values = dict(zip(graph.inputs, inputs, strict=True))
        unread = Counter(graph.uses)
        for node in graph.nodes:
            if not node.outputs[0].static:
                values.update(zip(node.outputs, self.node(node, arrays_of(node.inputs, values)), strict=True))
            for value in set(node.inputs):
                unread[value] -= 1
                if not unread[value]:
                    values.pop(value, None)
        return arrays_of(graph.outputs, values)

    def node(self, node: Node, operands: Arrays) -> Arrays:
        if isinstance(node, ops.Loop | ops.If):
            return self._control(node, operands)
        if isinstance(node, FakeQuantize):
            return operands
        result = _at_once(node, operands) if node.outputs[0].size else None
        if result is None:
            return _one_by_one(lambda own: [y[None] for y in run_node(node, [x[0] for x in own])], operands)
        if isinstance(node, ops.WithEpilogue) and node.epilogue is not None:
            result = evaluate_expr(node.epilogue, [result, *operands[node.main_count :]])
        return [np.broadcast_to(result, (max(map(len, operands)), *node.output.shape))]

    def _control(self, node: ops.Loop | ops.If, operands: Arrays) -> Arrays:
        in_step = node.inputs[0].static and all(region.outputs[0].static for region in node.regions)
        if not in_step and max(map(len, operands)) > 1:
            return _one_by_one(lambda own: self._control(node, own), operands)
        if isinstance(node, ops.If):
            return self.run(node.regions[0 if operands[0].all() else 1], operands[1:])
        return self._loop(node, operands)

    def _loop(self, node: ops.Loop, operands: Arrays) -> Arrays:
        go, count = operands[0], max(map(len, operands))
        carried, scanned, captured = node.split(operands[1:])
        stacked = [np.zeros((count, *value.shape), value.dtype) for value in node.outputs[node.carried :]]
        for trip in range(node.trips):
            if not go.all():
                break
            go, *results = self.run(node.regions[0], [*carried, *(rows[:, trip] for rows in scanned), *captured])
            carried = results[: node.carried]
            for rows, row in zip(stacked, results[node.carried :], strict=True):
                rows[:, trip] = row
        return [*carried, *stacked]


def arrays_of(wanted: Sequence[Value], values: dict[Value, Array]) -> Arrays:
    return [elements(value)[None] if value.static else values[value] for value in wanted]


def _repeated(operands: Arrays) -> Arrays:
    count = max(map(len, operands), default=1)
    return [np.broadcast_to(x, (count, *x.shape[1:])) for x in operands]


def _one_by_one(compute: Callable[[Arrays], Arrays], operands: Arrays) -> Arrays:
    operands = _repeated(operands)
    results = [compute([x[k : k + 1] for x in operands]) for k in range(max(map(len, operands), default=1))]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _at_once(node: Node, operands: Arrays) -> Array | None:
    """The result before any epilogue, for the primitives that networks are mostly made of."""
    if not operands or is_narrow(operands[0].dtype):
        return None
    x = operands[0]
    match node:
        case ops.Map():
            return evaluate_expr(node.expr, operands)
        case ops.View():
            flat = np.ascontiguousarray(x).reshape(len(x), -1)[:, node.layout.offset :]
            strides = [flat.strides[0], *(stride * x.itemsize for stride in node.layout.strides)]
            return as_strided(flat, (len(x), *node.layout.shape), strides, writeable=False)
        case ops.Concat():
            return np.concatenate(_repeated(operands), node.axis + 1)
        case ops.Gather() if node.inputs[0].static and node.inputs[0].rank == 1:
            return np.take(x[0], operands[1], mode="wrap")
        case ops.Product() if node.inputs[2].static and max(x.itemsize, operands[1].itemsize) <= 4:
            return _product(node, *operands[:3])
        case ops.Softmax() | ops.Normalize() | ops.Reduce() | ops.Pool():
            return _with_samples(node, x)
    return None


def _with_samples(node: ops.Softmax | ops.Normalize | ops.Reduce | ops.Pool, x: Array) -> Array:
    """Asks the reference about a node that has the samples as a further axis."""
    if isinstance(node, ops.Pool):
        images = x.reshape(-1, *x.shape[2:])
        pooled = ops.Pool((_like(images),), node.kind, node.windows)
        return run_node(pooled, [images])[0].reshape(len(x), *node.output.shape)
    if isinstance(node, ops.Softmax):
        return run_node(ops.Softmax((_like(x),), node.axis + 1, node.log), [x])[0]
    axes = tuple(axis + 1 for axis in node.axes)
    if isinstance(node, ops.Reduce):
        return run_node(ops.Reduce((_like(x),), node.kind, axes), [x])[0]
    return run_node(ops.Normalize((_like(x),), axes, node.epsilon, node.center), [x])[0]


def _like(array: Array) -> Value:
    return placeholder(array.dtype, array.shape)


def _product(node: ops.Product, x: Array, weights: Array, bias: Array) -> Array | None:
    working = F32 if x.dtype == F32 else np.dtype(np.float64)  # which holds the sums of small integers exactly
    if x.dtype != F32 and x.itemsize > 2:
        return None
    x, weights = x.astype(working, copy=False), weights.astype(working, copy=False)
    if not has_weights(node):
        if isinstance(node, ops.Conv):
            return None
        total = x @ weights
    elif isinstance(node, ops.Conv) and node.groups == x.shape[-1] == node.output.shape[-1]:
        read, taps = patches(node, x), np.moveaxis(weights[0, ..., 0], 0, -1).copy()
        total = np.asarray(sum(read[..., *tap, :] * taps[tap] for tap in np.ndindex(taps.shape[:-1])))
    else:
        total = (as_rows(node, patches(node, x)) @ as_matrices(node, weights[0]).transpose(0, 2, 1)).transpose(1, 0, 2)
    return np.asarray(total.reshape(-1, *node.output.shape) + bias[0]).astype(bias.dtype, copy=False)
