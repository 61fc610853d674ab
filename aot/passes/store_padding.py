"""Pads the input of an integer convolution whose weights or bias come at run time.

Kernels skip the taps that fall on padding, and make up for its fill in the bias as they pack the weights.
"""

from dataclasses import replace

from aot import ops
from aot.ir import Graph, Node, Value
from aot.passes.rewrite import Uses, rewrite


def store_padding(graph: Graph) -> Graph:
    return rewrite(graph, _pad, ops.Conv)


def _pad(node: ops.Conv, uses: Uses) -> Value | None:
    is_packed = all(operand.data is not None for operand in node.inputs[1:3])
    return padded(node).output if fill_of(node) and not is_packed else None


def fill_of(node: Node) -> int:
    """What a layer's padding holds, or 0 if it has none."""
    return int(node.fill) if isinstance(node, ops.Conv) and any(window.is_padded for window in node.windows) else 0


def padded(node: ops.Conv) -> Node:
    """A convolution whose input holds its padding."""
    x = ops.pad(node.inputs[0], [(0, 0), *((w.before, w.after) for w in node.windows), (0, 0)], node.fill)
    windows = tuple(replace(window, before=0, after=0) for window in node.windows)
    return replace(node, inputs=(x, *node.inputs[1:]), windows=windows, fill=0)
