"""Rebuilds a graph node by node, letting a rule replace each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from aot.ir import Graph, Node, Value
from aot.ir.graph import N
from aot.ops import If, Loop, rebuild, require, standing_for

Uses = Counter[Value]
RewriteRule = Callable[[N, Uses], Value | Sequence[Value] | None]
"""Gives the values that replace a node's outputs, or None to keep it.

The node's inputs are already rewritten, so patterns look upstream. `uses` says how many readers a value has
(0 for one that a rule has just built). It guides what is worth doing, and never what is correct.
"""
Visitor = Callable[[N, N, Uses], Value | Sequence[Value] | None]
"""A rule that first takes the node as it was, to look up what an analysis of the graph says about it."""


def rewrite(graph: Graph, rule: RewriteRule[N], *only: type[N]) -> Graph:
    """One sweep in dependency order, regions included. If primitives are named, the rule sees only those."""
    return in_every_region(graph, lambda region: sweep(region, lambda _, node, uses: rule(node, uses), *only))


def in_every_region(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    """Changes the innermost regions first, and the graph itself last."""

    def visit(_: Node, node: Node, uses: Uses) -> Sequence[Value] | None:
        regions = tuple(in_every_region(region, change) for region in node.regions)
        return None if regions == node.regions else replace(node, regions=regions).outputs

    return change(sweep(graph, visit, If, Loop))


def sweep(graph: Graph, visit: Visitor[N], *only: type[N]) -> Graph:
    """Leaves regions alone. If nothing changes, the result is the very same graph."""
    if only and not any(isinstance(node, only) for node in graph.nodes):
        return graph
    new: dict[Value, Value] = {}
    uses = graph.uses.copy()
    for old in graph.nodes:
        inputs = tuple(map(new.get, old.inputs, old.inputs))
        wanted = not only or isinstance(old, only)
        if not wanted and inputs == old.inputs:
            continue
        with standing_for(old.origin):
            node = old if inputs == old.inputs else rebuild(old, inputs)
            for before, after in zip(old.outputs, node.outputs, strict=True):
                uses[after] = graph.uses[before]
            offered = visit(cast(N, old), cast(N, node), uses) if wanted else None
        if offered is None and node is old:
            continue
        if isinstance(offered, Value):
            offered = [offered]
        results = node.outputs if offered is None else offered
        for before, kept, after in zip(old.outputs, node.outputs, results, strict=True):
            if after is not kept:
                if after.type != before.type:
                    require(False, f"{', '.join(old.origin)}: a pass made {after.type} of {before.type}")
                uses[after] = max(uses[after] - 1, 0) + graph.uses[before]
            if after.node and not after.name:
                after.name = before.name
            new[before] = after
    outputs = tuple(new.get(value, value) for value in graph.outputs)
    return graph if outputs == graph.outputs else Graph(graph.inputs, outputs)


def inline(graph: Graph, arguments: Sequence[Value]) -> list[Value]:
    """The graph's outputs, computed from other inputs."""
    new = dict(zip(graph.inputs, arguments, strict=True))
    for node in graph.nodes:
        with standing_for(node.origin):
            copy = rebuild(node, [new.get(value, value) for value in node.inputs])
        new.update(zip(node.outputs, copy.outputs, strict=True))
    return [new.get(value, value) for value in graph.outputs]
