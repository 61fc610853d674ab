"""Finds where values are wanted in the end, so that their producers can write them there and no copy is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from aot import ops
from aot.ir import Graph, Value
from aot.ir.strided import Strided
from aot.lowering.in_place import MAY_ALIAS, updated_in_place
from aot.lowering.program import Tensor
from aot.lowering.tensors import scratch_tensor
from aot.targets import Target


@dataclass(frozen=True)
class Destination:
    tensor: Tensor
    read_until: int = -1
    """The position of the last node that reads what the buffer held before."""
    is_update: bool = False
    """Whether the value is made there from its own earlier version."""
    is_optional: bool = False
    """Whether it only gives a later view its strides, which the value might have elsewhere too."""


def find_destinations(
    graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor], target: Target
) -> dict[Value, Destination]:
    """Every `concat` and `pad` gets a destination. An output may share its buffer with an input, as a state does."""
    last_reads = _last_reads(graph)
    read_until = {tensor.buffer: -1 for tensor in inputs}
    for value, tensor in zip(graph.inputs, inputs, strict=True):
        read_until[tensor.buffer] = max(read_until[tensor.buffer], last_reads.get(value, -1))
    updates = updated_in_place(graph, inputs, outputs, last_reads)
    destinations = {value: Destination(tensor, is_update=True) for value, tensor in updates.items()}
    for value, tensor in zip(graph.outputs, outputs, strict=True):
        destinations.setdefault(value, Destination(tensor, read_until.get(tensor.buffer, -1)))

    def offer(value: Value, destination: Destination, layout: Strided | None) -> None:
        # Other readers would pay for a scattered layout.
        if layout and (graph.uses[value] == 1 or destination.tensor.seen_as(layout).has_dense_rows):
            seen = destination.tensor.seen_as(layout)
            destinations.setdefault(value, replace(destination, tensor=seen, is_update=False))

    for position, node in reversed(list(enumerate(graph.nodes))):
        value = node.outputs[0]
        if isinstance(node, ops.Concat | ops.Pad) and value not in updates:
            if value not in destinations or destinations[value].read_until >= position:
                destinations[value] = Destination(scratch_tensor(value.dtype, value.shape, target, value.name))
            for part, layout in parts(node, destinations[value].tensor.layout):
                offer(part, destinations[value], layout)
        elif isinstance(node, ops.View) and value not in destinations and _needs_copy(node):
            (x,) = node.inputs
            destinations.setdefault(x, Destination(scratch_tensor(x.dtype, x.shape, target, x.name), is_optional=True))
        elif isinstance(node, ops.View) and value in destinations:
            offer(node.inputs[0], destinations[value], operand_layout(node, destinations[value].tensor.layout))
        elif isinstance(node, ops.Pack) and node.is_packed and value in destinations:
            offer(node.inputs[0], destinations[value], destinations[value].tensor.layout)
    return destinations


def parts(node: ops.Concat | ops.Pad, whole: Strided) -> list[tuple[Value, Strided]]:
    """Where each operand of a `concat` or `pad` lies in the result."""
    if isinstance(node, ops.Pad):
        x = node.inputs[0]
        for axis, (before, _) in enumerate(node.amounts):
            whole = whole.sliced(axis, before, x.shape[axis])
        return [(x, whole)]
    axis, start, found = node.axis, 0, []
    for part in node.inputs:
        found.append((part, whole.sliced(axis, start, part.shape[axis])))
        start += part.shape[axis]
    return found


def _needs_copy(view: ops.View) -> bool:
    """Whether it is a view of a view that no strides can express."""
    inner = view.inputs[0].made_by(ops.View)
    return inner is not None and inner.layout.then(view.layout) is None


def operand_layout(view: ops.View, layout: Strided) -> Strided | None:
    """The layout for a view's operand that puts the view in `layout`, if the view only rearranges it."""
    (x,), taken = view.inputs, view.layout
    for axis in (axis for axis, stride in enumerate(taken.strides) if stride < 0):
        taken, layout = (each.sliced(axis, each.shape[axis] - 1, each.shape[axis], -1) for each in (taken, layout))
    order = taken.memory_order
    if view.output.size != x.size or not taken.transposed(order).is_contiguous:
        return None
    return layout.transposed(order).reshaped(x.shape)


def _last_reads(graph: Graph) -> dict[Value, int]:
    """For each value, the position of the last node that reads it, or what may only be a view of it."""
    last = dict.fromkeys(graph.outputs, len(graph.nodes))
    for position, node in reversed(list(enumerate(graph.nodes))):
        until = last[node.output] if isinstance(node, MAY_ALIAS) else position
        last.update({value: max(until, last.get(value, -1)) for value in node.inputs})
    return last
