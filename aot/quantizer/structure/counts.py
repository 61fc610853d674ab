"""Small whole numbers in a wide type, such as a mask or a length, become floats by way of int16."""

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import arg, clamp
from aot.ir.types import F32, I16, I32, I64, integer_range
from aot.passes.rewrite import Uses, sweep
from aot.quantizer.batches import Arrays, BatchEvaluator

_SMALL = 2**12


def narrow_counts(graph: Graph, batch: Arrays) -> Graph:
    if not any(map(_converts_count, graph.nodes)):
        return graph
    watcher = _Watcher()
    watcher.run(graph, batch)

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        if old not in watcher.small:
            return None
        return ops.cast(ops.compute(lambda count: clamp(count, *integer_range(I16)).cast(I16), node.inputs[0]), F32)

    return sweep(graph, visit)


def _converts_count(node: Node) -> bool:
    return isinstance(node, ops.Map) and any(node.expr is arg(0, dtype).cast(F32) for dtype in (I32, I64))


class _Watcher(BatchEvaluator):
    def __init__(self) -> None:
        self.small: set[Node] = set()

    def node(self, node: Node, operands: Arrays) -> Arrays:
        if _converts_count(node) and not node.inputs[0].made_by(ops.Product) and np.abs(operands[0]).max() < _SMALL:
            self.small.add(node)
        return super().node(node, operands)
