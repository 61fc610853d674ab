"""Finds what reads an input, and gives it something else to read."""

from collections.abc import Mapping, Sequence

from aot import ops
from aot.ir import Node, Value
from aot.ir.graph import producers


def behind_views(value: Value) -> tuple[Value, list[ops.View]]:
    """What a value is a view of, and the views that lead from there to it."""
    views: list[ops.View] = []
    while node := value.made_by(ops.View):
        views.append(node)
        value = node.inputs[0]
    return value, views[::-1]


def viewed_like(value: Value, source: Value) -> Value:
    """The views that lead to `value`, taken of another source."""
    for node in behind_views(value)[1]:
        with ops.standing_for(node.origin):
            source = ops.view(source, node.layout)
    return source


class Readers:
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


def substituted(outputs: Sequence[Value], replacements: Mapping[Value, Value]) -> tuple[Value, ...]:
    new = dict(replacements)
    for node in producers(outputs, replacements):
        if any(operand in new for operand in node.inputs):
            with ops.standing_for(node.origin):
                rebuilt = ops.rebuild(node, [new.get(operand, operand) for operand in node.inputs])
            new.update(zip(node.outputs, rebuilt.outputs, strict=True))
    for old, value in new.items():
        if old.node:
            value.name = value.name or old.name
    return tuple(new.get(value, value) for value in outputs)
