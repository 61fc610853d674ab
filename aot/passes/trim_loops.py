"""Keeps only the steps of a loop's results that are read, and makes no trips after the last of them."""

from collections import defaultdict
from collections.abc import Sequence

from aot import ops
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.strided import Strided
from aot.passes.boxes import bounding_box
from aot.passes.eliminate_unread import eliminate_unread
from aot.passes.layouts import broadcast, sliced
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.passes.simplify_concats import simplify_concats
from aot.passes.simplify_control_flow import simplify_control_flow
from aot.passes.simplify_reshapes import simplify_reshapes


def trim_loops(graph: Graph) -> Graph:
    # With fewer trips, a loop reads less of the one before it.
    while (trimmed := in_every_region(graph, _trim)) is not graph:
        graph = eliminate_unread(simplify_control_flow(simplify_concats(simplify_reshapes(trimmed))))
    return graph


def _trim(graph: Graph) -> Graph:
    if not any(isinstance(node, ops.Loop) for node in graph.nodes):
        return graph
    read = defaultdict[Value, list[Strided]](list, {y: [Strided.dense(y.shape)] for y in graph.outputs})
    for node in graph.nodes:
        for x in node.inputs:
            read[x].append(node.layout if isinstance(node, ops.View) else Strided.dense(x.shape))

    def visit(old: ops.Loop, loop: ops.Loop, uses: Uses) -> Sequence[Value] | None:
        if not loop.makes_all_trips or not all(layout.size for y in old.outputs for layout in read[y]):
            return None
        rows = {
            position: bounding_box(y.shape, read[y])[0]
            for position, y in enumerate(old.outputs)
            if position >= loop.carried and read[y]
        }
        may_stop = not any(read[y] for y in old.outputs[: loop.carried]) and _has_no_effects(loop)
        if rows and may_stop and (trips := max(taken.stop for taken in rows.values())) < loop.trips:
            return _shortened(loop, trips)
        last_only = [position for position, taken in rows.items() if 0 < taken.start == loop.trips - 1]
        return _carrying(loop, last_only) if last_only else None

    return sweep(graph, visit, ops.Loop)


def _has_no_effects(loop: ops.Loop) -> bool:
    """A wrong index in a later trip must still fail the run."""
    nodes = loop.regions[0].all_nodes()
    return all(node.pure and not (isinstance(node, ops.Primitive) and node.checks_indices) for node in nodes)


def _shortened(loop: ops.Loop, trips: int) -> list[Value]:
    """Zeros stand for the rows that are no longer made, until the views that skip them are simplified."""
    (body,), (carried, scanned, captured) = loop.regions, loop.split(loop.inputs[1:])
    outputs = ops.loop(body, trips, loop.inputs[0], carried, [sliced(x, 0, 0, trips) for x in scanned], captured)
    missing = [broadcast(constant(0, y.dtype), (loop.trips - trips, *y.shape[1:])) for y in outputs[loop.carried :]]
    stacked = [ops.concat(parts, 0) for parts in zip(outputs[loop.carried :], missing, strict=True)]
    return [*outputs[: loop.carried], *stacked]


def _carrying(loop: ops.Loop, positions: Sequence[int]) -> list[Value]:
    """These results, of which only the last row is read, are carried. Most often they are a state already."""
    (body,), (initial, scanned, captured) = loop.regions, loop.split(loop.inputs[1:])
    go, *results = body.outputs
    states, rows = results[: loop.carried], results[loop.carried :]
    added = [y for y in dict.fromkeys(results[position] for position in positions) if y not in states]
    inputs = (
        *body.inputs[: loop.carried],
        *(placeholder(y.dtype, y.shape) for y in added),
        *body.inputs[loop.carried :],
    )
    starts = [broadcast(constant(0, y.dtype), y.shape) for y in added]
    longer = Graph(inputs, (go, *states, *added, *rows))
    outputs = ops.loop(longer, loop.trips, loop.inputs[0], [*initial, *starts], scanned, captured)
    last = dict(zip([*states, *added], outputs, strict=False))
    kept = [*outputs[: loop.carried], *outputs[loop.carried + len(added) :]]
    return [broadcast(last[results[k]], y.shape) if k in positions else y for k, y in enumerate(kept)]
