"""Loop. It stays a loop in C, unless its trips are constant and differ in their shapes."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from aot import ops
from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.counting import TripCount, count_trips, trip_bound
from aot.frontend.common.node import NotConstantError
from aot.frontend.common.packing import varying_axes, with_backing_shape
from aot.frontend.common.regions import Captures, like, no_rows, stack
from aot.frontend.common.values import (
    AnyTensor,
    Bounded,
    Item,
    bounded,
    describe,
    flatten,
    map_values,
    plain_tensors,
    settled,
    unflatten,
)
from aot.frontend.onnx.library import UnsupportedError
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.intervals import assume, span
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.types import I64


@operator(
    "Loop",
    structured=True,
    limits="needs a constant bound on its trips, a condition that only counts, or --max-iterations",
)
def _loop(node: OnnxNode, most: Item | None = None, condition: Item | None = None, *carried: Item) -> Sequence[Item]:
    limit = _scalar(most, "the trip count") if most else None
    go = _scalar(condition, "the condition") if condition else constant(True)
    failure = CompileError()
    for attempt in (_rolled, _unrolled, _growing):
        try:
            results = attempt(node, limit, go, carried)
        except (UnsupportedError, limits.LimitError):
            raise
        except CompileError as error:
            if attempt is _unrolled:  # it ran the trips as they are, so the fault is the model's
                raise
            results, failure = None, error
        if results is not None:
            return results
    if isinstance(failure, NotConstantError):
        raise failure
    trips = ops.compute(lambda flag, n: flag & (n > 0), go, limit) if limit else go
    raise NotConstantError(str(failure), trips)


def _scalar(item: Item, what: str) -> Value:
    (value,) = plain_tensors([item], what)
    ops.require(value.size == 1, f"{what} must be one value, and is {value.type}")
    return ops.reshape(value, ())


def _split(results: Sequence[Item], carried: Sequence[Item]) -> tuple[Value, Sequence[Item], list[Value]]:
    """A body's results: whether to go on, the carried values and the rows."""
    ops.require(len(results) > len(carried), f"its body gives {len(results)} results for {len(carried)} carried values")
    rows = plain_tensors(results[1 + len(carried) :], "the scan outputs")
    return _scalar(results[0], "the condition"), results[1 : 1 + len(carried)], rows


def _run_body(
    node: OnnxNode, trip: Value, carried: Sequence[Item], capture: Callable[[Value], Value]
) -> Sequence[Item]:
    """A body may declare the trip's number and the condition with the shape [1], and then relies on that."""
    declared = [len(given.type.tensor_type.shape.dim) for given in node["body"].input]
    ops.require(len(declared) >= 2, "its body must take the trip's number and the condition")
    counters = [ops.with_rank(x, int(declared[k] == 1)) for k, x in enumerate((trip, constant(True)))]
    return node.scope.run_subgraph(node["body"], [*counters, *carried], capture)


def _trip_range(limit: Value | None) -> tuple[int, int]:
    fewest, most = span(limit) if limit else (0, limits.TRIPS + 1)
    return max(fewest, 0), max(most, 0)


def _any_trip(
    node: OnnxNode, most: int, carried: Sequence[Item], captures: Captures
) -> tuple[Value, list[Item], Sequence[Item]]:
    """The body, built on placeholders: the trip's number, the carried values, and its results."""
    trip, states = placeholder(I64, ()), [map_values(item, like) for item in carried]
    assume(trip, 0, max(min(most, limits.TRIPS) - 1, 0))
    return trip, states, _run_body(node, trip, list(map(settled, states)), captures)


def _rolled(
    node: OnnxNode, limit: Value | None, go: Value, carried: Sequence[Item], *, growing: bool = False
) -> Sequence[Item]:
    (fewest, most), captures = _trip_range(limit), Captures()
    trip, states, results = _any_trip(node, most, carried, captures)
    again, updated, rows = _split(results, carried)
    updated = list(map(_backed_like, updated, carried)) if growing else updated
    if most == 0 or node.is_known_as(go, False):
        return [*carried, *map(no_rows, rows)]
    for before, after in zip(map(describe, carried), map(describe, updated), strict=True):
        if before != after:
            raise node.error(f"its body turns {before} into {after}, which needs a constant number of trips")

    count = _count(node, again, most, trip, zip(states, carried, updated, strict=True))
    if count:
        fewest = min(fewest, count.trips) if limit else count.trips
        most = count.trips
        again = constant(True)
    exact = fewest == most <= limits.TRIPS and node.is_known_as(go, True) and node.is_known_as(again, True)
    trips = most if exact else trip_bound(node, node.options, most)
    following = ops.compute(lambda k: k + 1, trip)
    if limit and not fewest == most == trips:
        go = ops.compute(lambda flag, n: flag & (n > 0), go, limit)
        again = ops.compute(lambda flag, k, n: flag & (k < n.cast(I64)), again, following, captures(limit))
    initial, taken, given = flatten(carried), flatten(states), flatten(updated)
    carries_trip = not exact or trip in Graph((), tuple(flatten(results))).uses
    if carries_trip:
        initial.insert(0, constant(0, I64))
        taken.insert(0, trip)
        given.insert(0, following)
    body = Graph((*taken, *captures.inputs.values()), (again, *given, *rows))
    outputs = ops.loop(body, trips, go, initial, (), list(captures.inputs), must_stop=trips < most)
    last, stacked = outputs[1 if carries_trip else 0 : len(initial)], outputs[len(initial) :]
    if count and exact:
        last = tuple(count.last.get(state, value) for state, value in zip(flatten(states), last, strict=True))
    return [*unflatten(carried, last), *(stacked if exact else [bounded(each, 0, outputs[0]) for each in stacked])]


def _count(
    node: OnnxNode, again: Value, most: int, trip: Value, carried: Iterable[tuple[Item, ...]]
) -> TripCount | None:
    """`carried` lists each carried value as the body takes it, as it starts and as the body gives it."""
    library = node.scope.library
    if not library.counts_loops or node.is_known_as(again, True):
        return None
    tensors = [
        (state, initial, updated)
        for state, initial, updated in carried
        if isinstance(state, Value) and isinstance(initial, Value) and isinstance(updated, Value)
    ]
    count = count_trips(again, trip, tensors, most, node.known)
    library.loops_counted += bool(count)
    return count


def _growing(node: OnnxNode, limit: Value | None, go: Value, carried: Sequence[Item]) -> Sequence[Item]:
    """Sizes that change become extents, with room to grow on every trip by as much as on the first."""
    most = _trip_range(limit)[1]
    _, updated, _ = _split(_any_trip(node, most, carried, Captures())[2], carried)

    def enlarged(before: Item, after: Item) -> Item:
        if not isinstance(before, AnyTensor) or not isinstance(after, AnyTensor) or before.rank != after.rank:
            return before
        shape = [
            n + trip_bound(node, node.options, most) * max(m - n, 0)
            for n, m in zip(before.shape, after.shape, strict=True)
        ]
        return with_backing_shape(before, shape, varying_axes(before, after))

    return _rolled(node, limit, go, list(map(enlarged, carried, updated)), growing=True)


def _backed_like(x: Item, model: Item) -> Item:
    if not isinstance(x, AnyTensor) or not isinstance(model, Bounded) or x.rank != model.rank:
        return x
    axes = varying_axes(x, model)
    return with_backing_shape(x, model.shape, axes) if all(model.extents[axis] for axis in axes) else x


def _unrolled(node: OnnxNode, limit: Value | None, go: Value, carried: Sequence[Item]) -> Sequence[Item] | None:
    """The body once for each trip, if constants alone decide how many there are."""
    most = node.known(limit) if limit else None
    if limit and most is None:
        return None
    trips: list[list[Value]] = []
    library, start = node.scope.library, node.scope.library.nodes_imported
    for trip in itertools.count():
        if (most is not None and trip >= most) or node.is_known_as(go, False):
            break
        if not node.is_known_as(go, True):
            return None
        if trip == limits.UNROLLED_TRIPS or library.nodes_imported - start > limits.UNROLLED_NODES:
            problem = f"it needs unrolling, past the limit of {limits.UNROLLED_TRIPS:,} trips"
            problem += f" or {limits.UNROLLED_NODES:,} nodes"
            raise limits.LimitError(f"{node.label}: {problem}; keep its shapes fixed, and give --max-iterations")
        go, carried, rows = _split(_run_body(node, constant(trip, I64), carried, lambda value: value), carried)
        trips.append(rows)
    return [*carried, *(stack(rows) for rows in zip(*trips, strict=True))]
