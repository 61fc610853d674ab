"""Splits a layer whose weights are too large for fast memory into a concat of narrower layers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Graph, Model, Node, Port, Value, constant, placeholder
from aot.lowering import lower
from aot.lowering.program import calls
from aot.memory.streaming import staged_size
from aot.options import Options
from aot.passes.rewrite import rewrite
from aot.reference import known
from aot.targets import Target


def tiled(model: Model, options: Options, target: Target, room: int) -> Model:
    def fits(value: Value) -> bool:
        """Only lowering knows how much room weights take once they are packed."""
        assert value.node
        inputs = [x if x.static else placeholder(x.dtype, x.shape) for x in value.node.inputs]
        alone = Graph(tuple(x for x in inputs if not x.static), ops.rebuild(value.node, inputs).outputs)
        ports = tuple(Port("", x.type) for x in alone.inputs)
        program = lower(Model(alone, ports, (Port("", value.type),)), options, target)
        return all(staged_size([call]) <= room for call in calls(program.steps))

    def rule(node: Node, _: object) -> Value | None:
        has_weights = node.op in ("conv", "matmul") and node.inputs[0].static != node.inputs[1].static
        return _split(node, fits) if has_weights and node.output.size and not fits(node.output) else None

    return replace(model, graph=rewrite(model.graph, rule))


def _split(node: Node, fits: Callable[[Value], bool]) -> Value | None:
    """None if even the narrowest part is too large."""
    axis = node.output.rank - (2 if node.op == "matmul" and node.inputs[0].static else 1)
    total, groups = node.output.shape[axis], node.attrs.get("groups", 1)
    unit = total // groups if groups > 1 else 1
    widths = [count * unit for count in _counts(total // unit)]
    low, high = 0, len(widths)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if fits(_part(node, axis, 0, widths[middle])) else (low, middle)
    if not low and unit == 1:
        return None
    width = widths[low - 1] if low else unit
    parts = [_part(node, axis, start, min(start + width, total)) for start in range(0, total, width)]
    if not low:  # one group is still too large
        parts = [_split(part.node, fits) or part for part in parts if part.node]
    return ops.concat(parts, axis)


def _counts(total: int) -> list[int]:
    """Widths below `total` that fill whole vectors."""
    return [count for count in (1, 2, 4, 8, 12, *range(16, total, 8)) if count < total]


def _part(node: Node, axis: int, start: int, stop: int) -> Value:
    """The layer that makes `start` up to `stop` of one axis of the result."""
    x, weights, bias, *extras = node.inputs
    extras = [extra if extra.shape[axis] == 1 else _cut(extra, axis, start, stop) for extra in extras]
    if axis < node.output.rank - 1:
        return ops.rebuild(node, [_cut(x, axis, start, stop), weights, bias, *extras]).output
    changes = {}
    if node.attrs.get("groups", 1) > 1:
        outputs, inputs = weights.shape[0] // node["groups"], weights.shape[-1]
        x = _cut(x, axis, start // outputs * inputs, stop // outputs * inputs)
        changes["groups"] = (stop - start) // outputs
    weights = _cut(weights, 0 if node.op == "conv" else axis, start, stop)
    return ops.rebuild(node, [x, weights, _cut(bias, 0, start, stop), *extras], **changes).output


def _cut(value: Value, axis: int, start: int, stop: int) -> Value:
    data = known(value)
    if data is None:
        return ops.slice_axis(value, axis, start, stop)
    return constant(np.take(data, range(start, stop), axis), name=value.name)
