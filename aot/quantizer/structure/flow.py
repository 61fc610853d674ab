"""Follows a tensor's elements through whatever only moves them, to the nodes that compute with them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from aot import ops
from aot.ir import Graph, Model, Node, Value
from aot.quantizer.structure.kinds import joins, only_selects


@dataclass(frozen=True)
class Readers:
    nodes: list[Node]
    is_output: bool


class Flow:
    def __init__(self, model: Model) -> None:
        self._outputs = set(model.graph.outputs[: len(model.outputs)])
        self.moves: dict[Value, list[Value]] = defaultdict(list)
        """Where each value's elements go next: through a view or a concat, into or out of a region, or to a state."""
        self.direct: dict[Value, list[Node]] = defaultdict(list)
        """The nodes that compute with each value itself."""
        for node in model.graph.all_nodes():
            moved = list(_moves(node))
            for source, destination in moved:
                self.moves[source].append(destination)
            for value in set(node.inputs) - {source for source, _ in moved}:
                self.direct[value].append(node)
        for update, state in zip(updates_of(model), model.graph.inputs[len(model.inputs) :], strict=True):
            self.moves[update].append(state)

    def readers(self, value: Value) -> Readers:
        places = reachable([value], self.moves)
        nodes = dict.fromkeys(node for place in places for node in self.direct[place])
        return Readers(list(nodes), not self._outputs.isdisjoint(places))

    def only_reader(self, value: Value) -> Node | None:
        """The one node that reads the value, and reads it as it is."""
        alone = len(self.direct[value]) == 1 and not self.moves[value] and value not in self._outputs
        return self.direct[value][0] if alone else None


def updates_of(model: Model) -> tuple[Value, ...]:
    return model.graph.outputs[len(model.outputs) :][: len(model.states)]


def reachable(start: Iterable[Value], edges: Mapping[Value, Iterable[Value]]) -> list[Value]:
    found = list(dict.fromkeys(start))
    seen = set(found)
    for value in found:
        fresh = [other for other in dict.fromkeys(edges.get(value, ())) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _moves(node: Node) -> Iterator[tuple[Value, Value]]:
    if only_selects(node):
        yield node.inputs[0], node.output
    elif joins(node):
        yield from ((part, node.output) for part in node.inputs if part.dtype == node.output.dtype)
    for region in node.regions:
        yield from zip(node.inputs[1:], region.inputs, strict=True)
        yield from zip(region_results(node, region), node.outputs, strict=True)
        if isinstance(node, ops.Loop):
            yield from zip(region_results(node, region)[: node.carried], region.inputs, strict=False)


def region_results(node: Node, region: Graph) -> tuple[Value, ...]:
    """The region's outputs that line up with the node's."""
    return region.outputs[1:] if isinstance(node, ops.Loop) else region.outputs
