"""Builds a loop that takes long values a few rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Graph, Value, constant, placeholder
from aot.passes.layouts import reshaped

_ALWAYS = constant(np.True_)


@dataclass(frozen=True)
class ChunkInputs:
    """Of the whole computation, or of one chunk."""

    carried: Sequence[Value]
    """Passed from each chunk to the next."""
    sequences: Sequence[tuple[Value, int]]
    """Each with the axis along which it is cut. A row may take several positions of it."""
    captured: Sequence[Value] = ()


def chunk_size(count: int, fewest: int, most: int) -> int:
    """One that divides `count` if there is any, as a remainder needs code of its own."""
    return next((rows for rows in range(min(most, count), fewest - 1, -1) if count % rows == 0), most)


def in_chunks(
    step: Callable[[ChunkInputs, int], ChunkInputs], whole: ChunkInputs, count: int, rows: int
) -> ChunkInputs:
    """Runs `step` on `count` rows, `rows` at a time and then on those that are left. It is told how many it has."""
    trips, left = divmod(count, rows)
    scanned = [_stacked(_rows(x, axis, count, 0, trips * rows), axis, trips) for x, axis in whole.sequences]
    chunk = ChunkInputs(
        [placeholder(x.dtype, x.shape) for x in whole.carried],
        [(placeholder(x.dtype, x.shape[1:]), axis) for x, (_, axis) in zip(scanned, whole.sequences, strict=True)],
        [placeholder(x.dtype, x.shape) for x in whole.captured],
    )
    made = step(chunk, rows)
    body = Graph(
        (*chunk.carried, *(x for x, _ in chunk.sequences), *chunk.captured),
        (_ALWAYS, *made.carried, *(y for y, _ in made.sequences)),
    )
    outputs = ops.loop(body, trips, _ALWAYS, whole.carried, scanned, whole.captured)
    carried, stacked = outputs[: len(made.carried)], outputs[len(made.carried) :]
    results = [(_joined(y, axis), axis) for y, (_, axis) in zip(stacked, made.sequences, strict=True)]
    if not left:
        return ChunkInputs(carried, results)
    rest = [(_rows(x, axis, count, count - left, left), axis) for x, axis in whole.sequences]
    last = step(ChunkInputs(carried, rest, whole.captured), left)
    pairs = zip(results, last.sequences, strict=True)
    return ChunkInputs(last.carried, [(ops.concat([most, end], axis), axis) for (most, axis), (end, _) in pairs])


def _rows(x: Value, axis: int, count: int, start: int, taken: int) -> Value:
    each = x.shape[axis] // count
    return ops.slice_axis(x, axis, start * each, (start + taken) * each)


def _stacked(x: Value, axis: int, trips: int) -> Value:
    split = (*x.shape[:axis], trips, x.shape[axis] // trips, *x.shape[axis + 1 :])
    return ops.move_axis(ops.reshape(x, split), axis, 0)


def _joined(stacked: Value, axis: int) -> Value:
    trips, *shape = stacked.shape
    shape[axis] *= trips
    return reshaped(ops.move_axis(stacked, 0, axis), shape)
