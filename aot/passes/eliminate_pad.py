"""Adds a `pad` to the windows of the convolution or pool that reads it, when that would pad with the same."""

from dataclasses import replace

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.types import I32
from aot.ops.reductions import neutral
from aot.passes.permutations import Transpose
from aot.passes.rewrite import Uses, rewrite


def eliminate_pad(graph: Graph) -> Graph:
    return rewrite(graph, _absorb_pads, ops.Conv, ops.Pool)


def _absorb_pads(node: Node, uses: Uses) -> Value | None:
    result = None
    while isinstance(node, ops.Conv | ops.Pool) and (wider := _with_pad(node)):
        node, result = wider, wider.output
    return result


def _with_pad(node: ops.Conv | ops.Pool) -> Node | None:
    seen = Transpose.of(node.inputs[0])
    pad = seen.base.made_by(ops.Pad) if seen else None
    if seen is None or pad is None or pad.inputs[0].size == 0 or pad.inputs[1].data is None:
        return None
    batch, *space, channels = [(0, 0) if axis is None else pad.amounts[axis] for axis in seen.axes]
    if any((*batch, *channels)):
        return None
    fill = pad.inputs[1].data.item()
    windows = tuple(
        replace(window, before=window.before + before, after=window.after + after)
        for window, (before, after) in zip(node.windows, space, strict=True)
    )
    with ops.standing_for(pad.origin, node.origin):
        inputs = (seen.applied_to(pad.inputs[0]), *node.inputs[1:])
        if isinstance(node, ops.Conv) and node.inputs[2].dtype == I32 and not node.is_padded:
            return replace(node, inputs=inputs, windows=windows, fill=fill)
        own = node.fill if isinstance(node, ops.Conv) else neutral(node.kind, pad.output.dtype)
        return replace(node, inputs=inputs, windows=windows) if fill == own else None
