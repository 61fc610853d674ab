"""Takes a model's state apart, and puts it together again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Model, Node, Port, Value


@dataclass(frozen=True)
class StateVariable:
    """One tensor of the state."""

    port: Port
    old: Value
    """An input of the graph."""
    new: Value
    """An output of the graph, which is `old` at the next call."""

    @staticmethod
    def of(old: Value, new: Value, initial: Array | None = None) -> "StateVariable":
        start = np.broadcast_to(initial, old.shape) if initial is not None and any(initial.tobytes()) else None
        return StateVariable(Port(old.name, old.type, initial=start), old, new)

    def after(self, changed: Mapping[Value, Value]) -> "StateVariable":
        """The same variable in a graph whose values have `changed`."""
        return replace(self, new=changed.get(self.new, self.new))


def variables_of(model: Model) -> list[StateVariable]:
    olds, news = model.graph.inputs[len(model.inputs) :], model.graph.outputs[len(model.outputs) :]
    return [StateVariable(*parts) for parts in zip(model.states, olds, news, strict=False)]


def with_variables(model: Model, variables: Sequence[StateVariable], changed: Mapping[Value, Value]) -> Model:
    """The model with another state, and with those of its outputs that have `changed`."""
    graph, count = model.graph, len(model.outputs)
    results = [changed.get(y, y) for y in (*graph.outputs[:count], *graph.outputs[count + len(model.states) :])]
    inputs = (*graph.inputs[: len(model.inputs)], *(variable.old for variable in variables))
    outputs = (*results[:count], *(variable.new for variable in variables), *results[count:])
    return replace(model, graph=Graph(inputs, outputs), states=tuple(variable.port for variable in variables))


def rebuild_nodes(graph: Graph, changed: dict[Value, Value], rule: Callable[[Node], Value | None]) -> None:
    """Adds to `changed` what the rule makes of each node, or else the node on its changed operands.

    Unlike a pass's rule, this one sees the old operands and may change a type.
    """
    for node in graph.nodes:
        with ops.standing_for(node.origin):
            if offered := rule(node):
                changed[node.output] = offered
            elif any(x in changed for x in node.inputs):
                rebuilt = ops.rebuild(node, [changed.get(x, x) for x in node.inputs])
                for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
                    changed[old], new.name = new, old.name
