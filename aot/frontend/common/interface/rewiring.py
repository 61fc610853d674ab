"""Finds what reads an input, and gives it something else to read."""

from collections.abc import Sequence

from aot import ops
from aot.ir import Node, Value
from aot.ir.graph import producers


def viewed_like(value: Value, source: Value) -> Value:
    """The views that lead to `value`, taken of another source."""
    views: list[ops.View] = []
    while view := value.made_by(ops.View):
        views.append(view)
        value = view.inputs[0]
    for node in reversed(views):
        with ops.standing_for(node.origin):
            source = ops.view(source, node.layout)
    return source


class ReaderIndex:
    """The nodes that read each value, directly or through views."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        self._sources: dict[Value, Value] = {}
        self._readers: dict[Value, list[Node]] = {}
        for node in producers(outputs):
            if isinstance(node, ops.View):
                self._sources[node.output] = self._source(node.inputs[0])
            else:
                for source in dict.fromkeys(map(self._source, node.inputs)):
                    self._readers.setdefault(source, []).append(node)
        self._outputs = set(map(self._source, outputs))

    def _source(self, value: Value) -> Value:
        return self._sources.get(value, value)

    def of(self, value: Value) -> list[Node]:
        """Empty unless the value is the first operand of each, and has no other use."""
        nodes = self._readers.get(value, [])
        elsewhere = any(self._source(operand) is value for node in nodes for operand in node.inputs[1:])
        return [] if elsewhere or value in self._outputs else nodes
