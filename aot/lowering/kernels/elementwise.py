"""`map`, and the primitives that come down to strides and copies: `view`, `concat` and `pad`."""

import numpy as np

from aot import ops
from aot.ir.expr import literal
from aot.lowering.builder import Builder, kernel
from aot.lowering.destinations import parts
from aot.lowering.maps import map_call
from aot.lowering.program import Tensor
from aot.lowering.tensors import constant_tensor
from aot.lowering.unrolling import cost


def _suits(y: Tensor, inputs: list[Tensor]) -> bool:
    """A result that would be transposed on the way is better computed first, unless it is wider than its operands."""
    if max((x.dtype.itemsize for x in inputs if x.shape == y.shape), default=y.dtype.itemsize) < y.dtype.itemsize:
        return True
    innermost = [axis for axis in y.layout.memory_order if y.shape[axis] > 1][-1:]
    strides = [x.broadcast(y.shape).strides[axis] for x in inputs for axis in innermost]
    return all(abs(stride) <= 4 for stride in strides) or y.layout.is_contiguous or y.shape[innermost[0]] <= 4


@kernel(ops.Map)
def _map(builder: Builder, node: ops.Map) -> None:
    inputs, destination = [builder.read(value) for value in node.inputs], builder.destinations.get(node.output)
    in_place = destination is not None and all(
        x.buffer is not destination.tensor.buffer or x.coincides_with(destination.tensor) for x in inputs
    )
    y = builder.result(node.output, lambda tensor: _suits(tensor, inputs), in_place=in_place)
    y = builder.limited(y, builder.demands.of(node.output))
    threads = builder.threads(node.output.size * (cost(node.expr) + 8))
    builder.add(map_call(node.expr, inputs, y, builder.target, threads, price=builder.price))


@kernel(ops.Parameter)
def _parameter(builder: Builder, node: ops.Parameter) -> None:
    builder.tensors[node.output] = constant_tensor(np.asarray(node.inputs[0].data))


@kernel(ops.View)
def _view(builder: Builder, node: ops.View) -> None:
    (x,) = node.inputs
    source = builder.read(x)
    layout = source.layout.then(node.layout)
    if layout is None:
        moved = builder.result(x, lambda destination: destination.layout.then(node.layout) is not None)
        builder.copy(source, builder.limited(moved, builder.demands.of(x)))
        source, layout = moved, moved.layout.then(node.layout)
    assert layout, "any view of a dense tensor has strides"
    builder.tensors[node.output] = source.seen_as(layout)


@kernel(ops.Concat, ops.Pad)
def _assemble(builder: Builder, node: ops.Concat | ops.Pad) -> None:
    y = builder.result(node.output, lambda tensor: True)
    for part, layout in parts(node, y.layout):
        builder.copy(builder.read(part), builder.limited(y.seen_as(layout), builder.demands.of(part)))
    if isinstance(node, ops.Concat):
        return
    x, fill = node.inputs
    rest = y.layout
    for axis, (before, after) in enumerate(node.amounts):
        for layout in (rest.sliced(axis, 0, before), rest.sliced(axis, before + x.shape[axis], after)):
            border = builder.limited(y.seen_as(layout), builder.demands.of(node.output) if layout.size else {})
            if layout.size and fill.data is not None:
                builder.add(map_call(literal(fill.data, fill.dtype), [], border, builder.target))
            else:
                builder.copy(builder.read(fill), border)
        rest = rest.sliced(axis, before, x.shape[axis])
