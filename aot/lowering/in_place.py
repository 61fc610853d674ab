"""Finds state that is updated where it lies, so that a call writes only the part that changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.strided import Strided
from aot.lowering.program import Tensor

MAY_ALIAS = (ops.View, ops.Corner, ops.Pack)
"""Primitives whose result may lie in the buffer of their first operand."""


def updated_in_place(
    graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor], last_reads: Mapping[Value, int]
) -> dict[Value, Tensor]:
    """The versions that an input goes through to become the output in its own buffer, each with its tensor there."""
    positions = {node: position for position, node in enumerate(graph.nodes)}
    found: dict[Value, Tensor] = {}
    for result, tensor in zip(graph.outputs, outputs, strict=True):
        sharers = [position for position, own in enumerate(inputs) if own.buffer is tensor.buffer]
        if len(sharers) != 1 or not tensor.layout.is_contiguous or not inputs[sharers[0]].coincides_with(tensor):
            continue
        for version in _versions(graph.inputs[sharers[0]], result, positions, last_reads):
            found[version] = tensor.seen_as(replace(Strided.dense(version.shape), offset=tensor.layout.offset))
    return found


def _versions(old: Value, new: Value, positions: Mapping[Node, int], last_reads: Mapping[Value, int]) -> list[Value]:
    """From `new` back to `old`. There are none unless each is made by the last node to read the one before."""
    versions, version = [], _unshaped(new)
    while version is not old:
        node, updated = version.node, _updated(version)
        if node is None or updated is None or sum(owner(x) is updated for x in node.inputs) > 1:
            return []
        if updated.nbytes != old.nbytes or last_reads[updated] > positions[node]:
            return []
        versions.append(version)
        version = updated
    return versions


def _updated(value: Value) -> Value | None:
    """The operand that a value is an update of."""
    node = value.node
    if isinstance(node, ops.Scatter | ops.Insert):
        return _unshaped(node.inputs[0])
    if isinstance(node, ops.Concat) and node.axis == 0 and (kept := node.inputs[0].made_by(ops.View)):
        return kept.inputs[0] if kept.layout.is_contiguous else None
    if isinstance(node, ops.If):
        for body in node.regions:
            if (passed := body.outputs[node.outputs.index(value)]) in body.inputs:
                return _unshaped(node.inputs[1 + body.inputs.index(passed)])
    return None


def _unshaped(value: Value) -> Value:
    """What it is only a reshape of."""
    while (view := value.made_by(ops.View)) and view.layout.is_contiguous and value.size == view.inputs[0].size:
        value = view.inputs[0]
    return value


def owner(value: Value) -> Value:
    """The value in whose buffer it may lie."""
    while alias := value.made_by(*MAY_ALIAS):
        value = alias.inputs[0]
    return value
