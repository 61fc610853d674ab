"""Pads the input of an integer convolution whose weights or bias come at run time.

Kernels skip the taps that fall on padding, and make up for its fill in the bias as they pack the weights.
"""

from aot import ops
from aot.ir import Graph, Value
from aot.passes.rewrite import Uses, rewrite


def store_padding(graph: Graph) -> Graph:
    return rewrite(graph, _pad, ops.Conv)


def _pad(node: ops.Conv, uses: Uses) -> Value | None:
    is_packed = all(operand.data is not None for operand in node.inputs[1:3])
    return node.with_pad_apart(node.fill).output if fill_of(node) and not is_packed else None


def fill_of(node: ops.Product) -> int:
    """What a layer's padding holds, or 0 if it has none."""
    return int(node.fill) if node.is_padded else 0
