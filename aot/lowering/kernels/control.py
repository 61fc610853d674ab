"""`if` and `loop`."""

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Value, constant
from aot.ir.expr import literal
from aot.ir.strided import Strided
from aot.lowering.builder import Builder, kernel
from aot.lowering.demands import Demand, region_demands
from aot.lowering.graphs import lower_graph
from aot.lowering.in_place import owner
from aot.lowering.kernels.extents import fill_past
from aot.lowering.maps import map_call
from aot.lowering.program import Branch, Counter, Repeat, Step, Tensor

_MOST_OFFSETS = 2**22
"""To list, to see whether two tensors share any. A larger tensor keeps a place of its own."""


def _region(
    builder: Builder,
    body: Graph,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    wanted: Sequence[Demand],
    runs: int = 1,
) -> list[Step]:
    extents = {x: builder.read(x) for demand in wanted for prefix in demand.values() for x in prefix.extents}
    return lower_graph(body, inputs, outputs, builder.options, builder.target, builder.price / runs, wanted, extents)


@kernel(ops.If)
def _if(builder: Builder, node: ops.If) -> None:
    condition, *captured = (builder.read(value) for value in node.inputs)
    results, wanted = [builder.result(value) for value in node.outputs], region_demands(node, builder.demands)
    then, otherwise = (_region(builder, body, captured, results, wanted) for body in node.regions)
    builder.steps.append(Branch(condition, then, otherwise, node.origin))


def _row(tensor: Tensor, counter: Counter) -> Tensor:
    layout = Strided(tensor.shape[1:], tensor.strides[1:], tensor.layout.offset)
    return Tensor(tensor.buffer, tensor.dtype, layout, (*tensor.moves, (counter, tensor.strides[0])))


def _carried(builder: Builder, loop: ops.Loop, position: int) -> Tensor:
    """A state that an outer loop carries too stays where it is."""
    y, initial = loop.outputs[position], builder.tensors.get(loop.inputs[1 + position])
    destination = builder.destinations.get(y)
    if not initial or not destination or not destination.tensor.coincides_with(initial):
        return builder.result(y)
    readers = [x for x in map(builder.tensors.get, loop.inputs) if x and x.buffer is initial.buffer]
    return builder.result(y, in_place=len(readers) == 1)


def _stacked(builder: Builder, loop: ops.Loop, y: Value) -> Tensor:
    """The last result may take the place of a scanned operand row by row, as attention's does that of its queries."""
    first = 1 + loop.carried
    if y is loop.outputs[-1] and loop.makes_all_trips:
        for position in range(first, first + loop.scanned):
            if loop.inputs[position].type == y.type and _may_replace(builder, loop, position, y):
                builder.tensors[y] = builder.read(loop.inputs[position])
                return builder.tensors[y]
    return builder.result(y, lambda tensor: tensor.has_dense_rows)


def _may_replace(builder: Builder, loop: ops.Loop, position: int, y: Value) -> bool:
    """Whether `y` may lie where an operand does: nothing else that is still needed has any of those elements."""
    x, destination = loop.inputs[position], builder.destinations.get(y)
    tensor = builder.read(x)
    if tensor.buffer.kind != "scratch" or not tensor.has_dense_rows or not x.size:
        return False
    is_wanted_there = destination is not None and destination.tensor.coincides_with(tensor)
    is_wanted_elsewhere = destination is not None and not destination.is_optional
    # The buffer of a region's input belongs to the graph outside, which may read it again.
    if not is_wanted_there and (is_wanted_elsewhere or owner(x).node is None):
        return False
    later = [value for node in builder.graph.nodes[builder.position + 1 :] for value in node.inputs]
    needed = [*loop.inputs[:position], *loop.inputs[position + 1 :], *later, *builder.graph.outputs]
    others = [other for other in map(builder.tensors.get, needed) if other and other.buffer is tensor.buffer]
    if max(each.layout.size for each in (tensor, *others)) > _MOST_OFFSETS:
        return False
    own = _offsets(tensor)
    if own.size < tensor.layout.size or any(other.moves != tensor.moves for other in others):
        return False
    return not any(np.isin(_offsets(other), own).any() for other in others)


def _offsets(tensor: Tensor) -> Array:
    """Of its elements, each once."""
    grids = np.ix_(*(np.arange(size) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True)))
    return np.unique(sum(grids, np.int64(tensor.layout.offset)))


@kernel(ops.Loop)
def _loop(builder: Builder, node: ops.Loop) -> None:
    (body,), counter = node.regions, Counter()
    initial, scanned, captured = node.split(node.inputs[1:])
    carried = [_carried(builder, node, position) for position in range(len(initial))]
    stacked = [_stacked(builder, node, value) for value in node.outputs[len(initial) :]]
    for value, tensor in zip(initial, carried, strict=True):
        builder.copy(builder.read(value), tensor)
    inputs = [*carried, *(_row(builder.read(value), counter) for value in scanned), *map(builder.read, captured)]
    outputs = [*carried, *(_row(tensor, counter) for tensor in stacked)]

    # The body's first result is whether to go on. Rows of trips that are not made must be zero.
    go, wanted = None, region_demands(node, builder.demands)
    if node.makes_all_trips or node.is_counted:
        body, wanted = Graph(body.inputs, body.outputs[1:]), wanted[1:]
    else:
        go = builder.copied(builder.read(node.inputs[0]))
        outputs.insert(0, go)
        for tensor in stacked:
            if tensor.layout.size:
                builder.add(map_call(literal(0, tensor.dtype), [], tensor, builder.target))
    if node.is_counted:
        go = builder.read(node.inputs[0])
        for value, tensor in zip(node.outputs[len(initial) :], stacked, strict=True):
            if value.size:
                fill_past(builder, tensor, {0: node.inputs[0]}, builder.demands.of(value), constant(0, value.dtype))
    steps = _region(builder, body, inputs, outputs, wanted, node.trips) if node.trips else []
    builder.steps.append(Repeat(counter, node.trips, steps, go, node.must_stop, node.origin))
