"""`if` and `loop`."""

from collections.abc import Callable, Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Node
from aot.reference.interpreter import RunError, meaning, run

LOOP_PAST_BOUND = 2

RunRegion = Callable[[int, Sequence[Array]], list[Array]]
"""Takes the number of one of a node's regions and its inputs, and gives its outputs."""


def _control(node: Node, *operands: Array) -> list[Array]:
    return run_regions(node, operands, lambda index, inputs: run(node.regions[index], inputs))


meaning(ops.If)(_control)
meaning(ops.Loop)(_control)


def run_regions(node: Node, operands: Sequence[Array], run_region: RunRegion) -> list[Array]:
    """`if` and `loop`, with the bodies run in a way of the caller's."""
    go, *rest = operands
    if not isinstance(node, ops.Loop):
        return run_region(0 if go else 1, rest)
    carried, scanned, captured = node.split(rest)
    stacked = [np.zeros(value.shape, value.dtype) for value in node.outputs[node.carried :]]
    for trip in range(min(node.trips, int(go)) if node.is_counted else node.trips):
        if not go:
            break
        go, *results = run_region(0, [*carried, *(rows[trip, ...] for rows in scanned), *captured])
        carried = results[: node.carried]
        for rows, row in zip(stacked, results[node.carried :], strict=True):
            rows[trip] = row
    if go and node.must_stop:
        raise RunError(LOOP_PAST_BOUND, f"{', '.join(node.origin)}: the loop wants more than {node.trips} trips")
    return [*carried, *stacked]
