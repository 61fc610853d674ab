"""A pool whose one window holds the whole image is a `reduce`."""

from aot import ops
from aot.ir import Graph, Value
from aot.ir.window import Window
from aot.passes.rewrite import Uses, rewrite


def rewrite_pooling(graph: Graph) -> Graph:
    return rewrite(graph, _as_reduction, ops.Pool)


def _as_reduction(node: ops.Pool, uses: Uses) -> Value | None:
    axes = [axis for axis, window in enumerate(node.windows, 1) if not window.is_pointwise]
    if not axes or not all(_holds_all(node.windows[axis - 1], node.inputs[0].shape[axis]) for axis in axes):
        return None
    return ops.Reduce(node.inputs, node.kind, tuple(axes), epilogue=node.epilogue).output


def _holds_all(window: Window, size: int) -> bool:
    return window.outputs(size) == window.dilation == 1 and window.size >= window.before + size
