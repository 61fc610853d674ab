import numpy as np

from aot import ops
from aot.ir import Array
from aot.reference.interpreter import RunError, meaning, run

LOOP_PAST_BOUND = 2


@meaning(ops.If)
def _if(node: ops.If, condition: Array, *captured: Array) -> list[Array]:
    return run(node.regions[0 if condition else 1], captured)


@meaning(ops.Loop)
def _loop(node: ops.Loop, go: Array, *operands: Array) -> list[Array]:
    carried, scanned, captured = node.split(operands)
    stacked = [np.zeros(value.shape, value.dtype) for value in node.outputs[len(carried) :]]
    for trip in range(node.trips):
        if not go:
            break
        go, *results = run(node.regions[0], [*carried, *(rows[trip] for rows in scanned), *captured])
        carried = results[: len(carried)]
        for rows, row in zip(stacked, results[len(carried) :], strict=True):
            rows[trip] = row
    if go and node.must_stop:
        raise RunError(LOOP_PAST_BOUND, f"{', '.join(node.origin)}: the loop wants more than {node.trips} trips")
    return [*carried, *stacked]
