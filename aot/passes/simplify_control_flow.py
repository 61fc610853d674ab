"""Inlines branches and loops that are decided, and drops the operands and results that a body does not need."""

from collections.abc import Sequence

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.ir.graph import producers
from aot.passes.layouts import broadcast, reshaped
from aot.passes.rewrite import Uses, inline, rewrite


def simplify_control_flow(graph: Graph) -> Graph:
    return rewrite(graph, _simplify, ops.If, ops.Loop)


def _simplify(node: Node, uses: Uses) -> Sequence[Value] | None:
    used = [uses[value] > 0 for value in node.outputs]
    if isinstance(node, ops.Loop):
        return _unrolled(node) or _lean_loop(node, used)
    condition = node.inputs[0].data
    if condition is None:
        return _lean_branch(node, used)
    return inline(node.regions[0 if condition else 1], node.inputs[1:])


def _unrolled(node: ops.Loop) -> list[Value] | None:
    """A loop of no trips, or of one."""
    (go, *operands), (body,) = node.inputs, node.regions
    carried, scanned, captured = node.split(operands)
    stacked = node.outputs[len(carried) :]
    if (go.data is not None and not go.data) or (node.trips == 0 and not node.must_stop):
        return [*carried, *map(_zeros, stacked)]
    if go.data is None or node.trips != 1 or node.must_stop or node.is_counted:
        return None
    _, *results = inline(body, [*carried, *(reshaped(x, x.shape[1:]) for x in scanned), *captured])
    return [reshaped(result, wanted.shape) for result, wanted in zip(results, node.outputs, strict=True)]


def _lean_branch(node: Node, used: list[bool]) -> list[Value] | None:
    condition, *captured = node.inputs
    bodies = [_with_constants(body, captured) for body in node.regions]
    results = [[x for x, wanted in zip(body.outputs[: len(used)], used, strict=True) if wanted] for body in bodies]
    read = {x for outputs in results for x in _sources(outputs)}
    kept = [k for k in range(len(captured)) if any(body.inputs[k] in read for body in bodies)]
    if all(used) and len(kept) == len(captured):
        return None
    lean = [Graph(tuple(body.inputs[k] for k in kept), tuple(own)) for body, own in zip(bodies, results, strict=True)]
    outputs = iter(ops.branch(condition, [captured[k] for k in kept], *lean))
    return [next(outputs) if wanted else _zeros(x) for x, wanted in zip(node.outputs, used, strict=True)]


def _lean_loop(node: ops.Loop, used: list[bool]) -> list[Value] | None:
    go, *operands = node.inputs
    body, count = node.regions[0], node.carried
    states, rows, _ = node.split(range(len(operands)))
    steady = [k for k in states if body.outputs[1 + k] is body.inputs[k]]
    invariant = [*steady, *range(count + len(rows), len(operands))]
    body = _with_constants(body, [operands[k] if k in invariant else None for k in range(len(operands))])

    # A carried value is needed if its result is, or if anything that is needed reads it.
    needed, read = {k for k, wanted in enumerate(used) if wanted and k not in steady}, set[Value]()
    while not read or any(k not in needed and k not in steady and body.inputs[k] in read for k in states):
        needed |= {k for k in states if body.inputs[k] in read and k not in steady}
        read = _sources([body.outputs[0], *(body.outputs[1 + k] for k in needed)])
    groups = [
        [k for k in states if k in needed],
        *([k for k in group if body.inputs[k] in read] for group in (rows, invariant)),
    ]
    if len(needed) == len(used) and sum(map(len, groups)) == len(operands):
        return None
    inputs = tuple(body.inputs[k] for group in groups for k in group)
    lean = Graph(inputs, (body.outputs[0], *(body.outputs[1 + k] for k in sorted(needed))))
    outputs = ops.loop(
        lean, node.trips, go, *([operands[k] for k in group] for group in groups), must_stop=node.must_stop
    )
    results = dict(zip(sorted(needed), outputs, strict=True)) | {k: operands[k] for k in steady}
    return [results.get(k) or _zeros(x) for k, x in enumerate(node.outputs)]


def _with_constants(body: Graph, operands: Sequence[Value | None]) -> Graph:
    """The body reads those of its operands that are constants directly, so that kernels can pack them."""
    arguments = [x if x and x.data is not None else own for x, own in zip(operands, body.inputs, strict=True)]
    return body if tuple(arguments) == body.inputs else Graph(body.inputs, tuple(inline(body, arguments)))


def _sources(values: Sequence[Value]) -> set[Value]:
    return {*values, *(x for node in producers(values) for x in node.inputs)}


def _zeros(like: Value) -> Value:
    return broadcast(constant(0, like.dtype), like.shape)
