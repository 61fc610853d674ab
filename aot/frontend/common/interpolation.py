"""Samples a tensor along one axis after another: as views where the positions are regular, else by gathers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.node import SourceNode
from aot.frontend.common.selection import gather, take
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import I32, is_float

Filter = Callable[[Expr], Expr]
"""The weight of an element, by its distance."""

_MOST_SEPARATE_TAPS = 4


@dataclass(frozen=True)
class Taps:
    """Output k is the sum of `weights[k, t] * input[first[k] + t]`. Past its ends, the input repeats its edges."""

    first: Value
    weights: Value


def linear(distance: Expr) -> Expr:
    return call("max", 1 - distance, 0)


def cubic(a: float) -> Filter:
    return lambda d: where(
        d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0)
    )


def taps_around(node: SourceNode, places: Value, kernel: Filter, radius: int, squeeze: float, size: int | None) -> Taps:
    """A `squeeze` below 1 widens the kernel. With a `size`, elements outside it take no part."""
    reach = math.ceil(radius / squeeze)
    limits.check(2 * reach * places.size, limits.TABLE_ELEMENTS, f"{node.label}: the number of taps")
    first = ops.compute(lambda at: call("floor", at) - (reach - 1), ops.reshape(places, (-1, 1)))

    def weight(at: Expr, start: Expr, tap: Expr) -> Expr:
        found = kernel(call("abs", start + tap - at) * squeeze)
        return found if size is None else where((start + tap >= 0) & (start + tap < size), found, 0)

    weights = ops.compute(weight, ops.reshape(places, (-1, 1)), first, constant(np.arange(2 * reach), places.dtype))
    if squeeze < 1 or size is not None:
        weights = ops.scalar("div", weights, ops.reduce(weights, "add", [1]))
    return Taps(ops.reshape(ops.cast(first, I32), (-1,)), weights)


def _shrinking_first(x: Value, sizes: Mapping[int, int]) -> list[int]:
    return sorted(sizes, key=lambda axis: (sizes[axis] / x.shape[axis], -axis))


def _take_clamped(node: SourceNode, x: Value, indices: Value, axis: int) -> Value:
    return gather(node, x, ops.compute(lambda index: clamp(index, 0, x.shape[axis] - 1), indices), axis)


def pick(node: SourceNode, x: Value, indices: Mapping[int, Value]) -> Value:
    """The elements at these indices of each axis. Axes that only repeat each element make one view."""
    repeats = [1] * x.rank
    for axis in _shrinking_first(x, {axis: value.size for axis, value in indices.items()}):
        fixed, size = node.known(indices[axis]), x.shape[axis]
        times = indices[axis].size // size
        if fixed is not None and times and np.array_equal(fixed.clip(0, size - 1), np.arange(size).repeat(times)):
            repeats[axis] = times
        else:
            x = _take_clamped(node, x, indices[axis], axis)
    pairs = [(size, times) if times > 1 else (size,) for size, times in zip(x.shape, repeats, strict=True)]
    spread = ops.reshape(x, [size if k == 0 else 1 for pair in pairs for k, size in enumerate(pair)])
    return ops.reshape(ops.broadcast(spread, [size for pair in pairs for size in pair]), list(map(math.prod, pairs)))


def interpolate(node: SourceNode, x: Value, taps: Mapping[int, Taps]) -> Value:
    if not taps:
        return x
    y = ops.cast(x, next(iter(taps.values())).weights.dtype)
    runs = {axis: found for axis, each in taps.items() if (found := _runs(node, each))}
    for axis in _shrinking_first(x, {axis: each.first.size for axis, each in taps.items() if axis not in runs}):
        y = _by_gathers(node, y, axis, taps[axis])
    for axis, (first, _) in runs.items():  # while the tensor is still small
        y = with_edges(y, axis, int(first[0]), int(first[-1]) + taps[axis].weights.shape[1])
    for axis, (first, length) in runs.items():
        y = _by_runs(y, axis, first, length, taps[axis].weights)
    return ops.cast(y if is_float(x.dtype) else ops.scalar("round", y), x.dtype)


def weighted_sum(parts: Sequence[Value], weights: Sequence[Value]) -> Value:
    def total(*terms: Expr) -> Expr:
        return reduce(Expr.__add__, map(Expr.__mul__, terms[: len(parts)], terms[len(parts) :]))

    return ops.compute(total, *parts, *weights)


def _columns(weights: Value, shape: Sequence[int]) -> list[Value]:
    return [ops.reshape(ops.slice_axis(weights, 1, tap, tap + 1), shape) for tap in range(weights.shape[1])]


def _by_gathers(node: SourceNode, x: Value, axis: int, taps: Taps) -> Value:
    (outputs, count), trailing = taps.weights.shape, [1] * (x.rank - 1 - axis)
    indices = ops.scalar("add", ops.reshape(taps.first, (outputs, 1)), constant(np.arange(count), I32))
    if count <= _MOST_SEPARATE_TAPS:
        parts = [_take_clamped(node, x, column, axis) for column in _columns(indices, (outputs,))]
        return weighted_sum(parts, _columns(taps.weights, (outputs, *trailing)))
    weights = ops.reshape(taps.weights, (outputs, count, *trailing))
    total = ops.reduce(ops.scalar("mul", _take_clamped(node, x, indices, axis), weights), "add", [axis + 1])
    return ops.reshape(total, (*x.shape[:axis], outputs, *x.shape[axis + 1 :]))


def _runs(node: SourceNode, taps: Taps) -> tuple[Array, int] | None:
    """Where each input starts equally many outputs, as when enlarging by a whole factor: `first`, and how many."""
    first = node.known(taps.first)
    if first is None or taps.weights.shape[1] > _MOST_SEPARATE_TAPS or not np.isin(np.diff(first), (0, 1)).all():
        return None
    lengths = np.bincount(first - first[0])
    length = int(lengths.max())
    return (first, length) if length > 1 and (lengths[1:-1] == length).all() else None


def with_edges(x: Value, axis: int, start: int, stop: int) -> Value:
    """Positions `start` to `stop`, which may lie outside the axis."""
    sources, size = np.arange(start, stop), x.shape[axis]
    groups = [sources[sources < 0], sources[(sources >= 0) & (sources < size)], sources[sources >= size]]
    parts = [take(x, group.clip(0, size - 1), axis) for group in groups if group.size]
    return parts[0] if len(parts) == 1 else ops.concat(parts, axis)


def _by_runs(x: Value, axis: int, first: Array, length: int, weights: Value) -> Value:
    """Computes whole runs from broadcast slices, and cuts off what the first and the last have too much."""
    (outputs, count), head, tail = weights.shape, x.shape[:axis], x.shape[axis + 1 :]
    runs, skipped = x.shape[axis] - count + 1, length - int((first == first[0]).sum())
    whole = ops.pad(weights, [(skipped, runs * length - skipped - outputs), (0, 0)])
    parts = [ops.reshape(ops.slice_axis(x, axis, tap, tap + runs), (*head, runs, 1, *tail)) for tap in range(count)]
    y = weighted_sum(parts, _columns(whole, (runs, length, *[1] * len(tail))))
    return ops.slice_axis(ops.reshape(y, (*head, runs * length, *tail)), axis, skipped, skipped + outputs)
