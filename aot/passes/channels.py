"""How channels, the last axis, pass through nodes."""

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Node, Value, constant
from aot.ir.strided import Strided
from aot.passes.quantization.tables import is_table
from aot.reference import elements


def is_dense(node: Node) -> bool:
    """Whether each output channel is a sum over all input channels, with one constant set of weights."""
    if not isinstance(node, ops.Product) or not all(value.static and value.size for value in node.inputs[1:3]):
        return False
    return node.groups == 1 if isinstance(node, ops.Conv) else set(node.inputs[1].shape[:-2]) <= {1}


def channel_axes(node: Node) -> dict[int, int] | None:
    """By input position, the axis that runs along with the output's channels. None unless those are independent."""
    if len(node.outputs) != 1 or not node.output.rank or not node.output.size or node.output.static:
        return None
    if not isinstance(node, ops.Primitive) or (node.checks_indices and not is_table(node)):
        return None
    followed = node.follows(node.output.rank - 1)
    if not followed or not all(along.is_one_to_one for along in followed.values()):
        return None
    for position, x in enumerate(node.inputs):
        if x.static or (position == 0 and is_dense(node)):
            continue
        # What is computed has its channels last too, or a single one.
        fits = followed[position].axis == x.rank - 1 if position in followed else x.shape[-1:] in ((), (1,))
        if not fits:
            return None
    return {position: along.axis for position, along in followed.items()}


def dense_source(node: Node) -> Value:
    """The value whose channels a dense node sums. A `matmul` may read several pixels as one row."""
    x = node.inputs[0]
    view = x.made_by(ops.View)
    if isinstance(node, ops.Conv) or not view or not view.layout.is_contiguous or channel_axes(view):
        return x
    (source,) = view.inputs
    return source if source.rank and source.size == x.size and x.shape[-1] % source.shape[-1] == 0 else x


def dense_weights(node: Node) -> Array:
    """As [outputs, taps, channels of the source]."""
    weights, count = elements(node.inputs[1]), node.output.shape[-1]
    rows = weights if isinstance(node, ops.Conv) else weights.reshape(-1, count).T
    return rows.reshape(count, -1, dense_source(node).shape[-1])


def dense_operands(node: Node, source: Value, weights: Array) -> list[Value]:
    """The first two inputs of a dense node, for another source and weights in the form of `dense_weights`."""
    x, old = node.inputs[:2]
    if isinstance(node, ops.Conv):
        return [source, constant(weights.reshape(*old.shape[:-1], -1))]
    matrix = weights.reshape(len(weights), -1).T
    return [ops.reshape(source, (*x.shape[:-1], len(matrix))), constant(matrix.reshape(*old.shape[:-2], *matrix.shape))]


def with_channels(node: Node, inputs: Sequence[Value], axes: dict[int, int], kept: Array) -> Value:
    """The node's `kept` channels. Of `inputs`, those that are not static have just these channels already."""
    taken = [
        constant(np.take(elements(value), kept, axes[k])) if k in axes and value.static else value
        for k, value in enumerate(inputs)
    ]
    if isinstance(node, ops.View):
        layout, count = node.layout, node.output.shape[-1]
        strides = [stride // count * len(kept) for stride in layout.strides[:-1]]
        return ops.view(
            taken[0], Strided((*layout.shape[:-1], len(kept)), (*strides, 1), layout.offset // count * len(kept))
        )
    assert isinstance(node, ops.Primitive)
    return node.resized(taken, {}).output
