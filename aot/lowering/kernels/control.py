"""`if` and `loop`."""

from aot import ops
from aot.ir import Graph
from aot.ir.expr import literal
from aot.ir.strided import Strided
from aot.lowering.builder import Builder, kernel
from aot.lowering.graphs import lower_graph
from aot.lowering.maps import map_call
from aot.lowering.program import Branch, Counter, Repeat, Tensor


@kernel(ops.If)
def _if(builder: Builder, node: ops.If) -> None:
    condition, *captured = (builder.read(value) for value in node.inputs)
    results = [builder.result(value) for value in node.outputs]
    then, otherwise = (lower_graph(body, captured, results, builder.options, builder.target) for body in node.regions)
    builder.steps.append(Branch(condition, then, otherwise, node.origin))


def _row(tensor: Tensor, counter: Counter) -> Tensor:
    layout = Strided(tensor.shape[1:], tensor.strides[1:], tensor.layout.offset)
    return Tensor(tensor.buffer, tensor.dtype, layout, (*tensor.moves, (counter, tensor.strides[0])))


@kernel(ops.Loop)
def _loop(builder: Builder, node: ops.Loop) -> None:
    (body,), counter = node.regions, Counter()
    initial, scanned, captured = node.split(node.inputs[1:])
    carried = [builder.result(value) for value in node.outputs[: len(initial)]]
    stacked = [builder.result(value, lambda tensor: tensor.has_dense_rows) for value in node.outputs[len(initial) :]]
    for value, tensor in zip(initial, carried, strict=True):
        builder.copy(builder.read(value), tensor)
    inputs = [*carried, *(_row(builder.read(value), counter) for value in scanned), *map(builder.read, captured)]
    outputs = [*carried, *(_row(tensor, counter) for tensor in stacked)]

    go = None
    if node.makes_all_trips:
        body = Graph(body.inputs, body.outputs[1:])
    else:
        go = builder.copied(builder.read(node.inputs[0]))
        outputs.insert(0, go)
        for tensor in stacked:
            if tensor.layout.size:
                builder.add(map_call(literal(0, tensor.dtype), [], tensor, builder.target))
    steps = lower_graph(body, inputs, outputs, builder.options, builder.target) if node.trips else []
    builder.steps.append(Repeat(counter, node.trips, steps, go, node.must_stop, node.origin))
