"""Computes before a loop what would be the same on every trip."""

from collections.abc import Sequence
from dataclasses import replace

from aot import ops
from aot.ir import Graph, Node, Value, placeholder
from aot.passes.rewrite import Uses, inline, rewrite, sweep


def hoist_invariants(graph: Graph) -> Graph:
    return rewrite(graph, _hoist, ops.Loop)


def _hoist(node: ops.Loop, uses: Uses) -> Sequence[Value] | None:
    (body,), go = node.regions, node.inputs[0]
    surely_runs = go.data is not None and bool(go.data) and node.trips > 0
    captured = tuple(node.split(body.inputs)[2])
    invariant, hoisted = set(captured), dict[Value, Value]()
    for inner in body.nodes:
        may_fail = isinstance(inner, ops.Primitive) and inner.checks_indices
        safe = inner.pure and not inner.regions and (surely_runs or not may_fail)
        if safe and all(x in invariant or x.data is not None for x in inner.inputs):
            invariant.update(inner.outputs)

    def visit(old: Node, _: Node, uses: Uses) -> Sequence[Value] | None:
        if old.outputs[0] not in invariant or (isinstance(old, ops.View) and not old.inputs[0].made_by(ops.View)):
            return None
        hoisted.update({x: placeholder(x.dtype, x.shape) for x in old.outputs})
        return [hoisted[x] for x in old.outputs]

    rest = sweep(body, visit)
    passed = {x: own for x, own in hoisted.items() if own in rest.uses}
    if not passed:
        return None
    before = inline(Graph(captured, tuple(passed)), node.split(node.inputs[1:])[2])
    lean = Graph((*body.inputs, *passed.values()), rest.outputs)
    return replace(node, inputs=(*node.inputs, *before), regions=(lean,)).outputs
