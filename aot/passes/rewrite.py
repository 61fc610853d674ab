"""Rebuilds a graph node by node, letting a rule replace each."""

from collections import Counter
from collections.abc import Callable, Sequence

from aot.ir import Graph, Node, Value
from aot.ops import apply, require, standing_for

Uses = Counter[Value]
Rule = Callable[[Node, Uses], Value | Sequence[Value] | None]
"""Gives the values that replace a node's outputs, or None to keep it.

The node's inputs are already rewritten, so patterns look upstream. `uses` says how many readers a value has
(0 for one that a rule has just built). It guides what is worth doing, and never what is correct.
"""


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """One sweep in dependency order, regions included."""
    new: dict[Value, Value] = {}
    uses: Uses = Counter({value: count for value, count in graph.uses.items() if value.node is None})
    for old in graph.nodes:
        inputs = tuple(new.get(value, value) for value in old.inputs)
        with standing_for(old.origin):
            node = old
            if old.regions or inputs != old.inputs:
                node = apply(old.op, inputs, [rewrite(region, rule) for region in old.regions], **old.attrs)
            for before, after in zip(old.outputs, node.outputs, strict=True):
                uses[after] = graph.uses[before]
            offered = rule(node, uses)
        results = node.outputs if offered is None else [offered] if isinstance(offered, Value) else offered
        for before, kept, after in zip(old.outputs, node.outputs, results, strict=True):
            require(after.type == before.type, f"{', '.join(old.origin)}: a pass made {after.type} of {before.type}")
            if after is not kept:
                uses[after] = max(uses[after] - 1, 0) + graph.uses[before]
            if after.node and not after.name:
                after.name = before.name
            new[before] = after
    return Graph(graph.inputs, tuple(new.get(value, value) for value in graph.outputs))
