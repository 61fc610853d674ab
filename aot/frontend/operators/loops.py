"""Loop. It stays a loop in C, unless its shapes differ from trip to trip."""

from collections.abc import Sequence
from itertools import count

from aot import ops
from aot.errors import CompileError
from aot.frontend import limits
from aot.frontend.intervals import assume, span
from aot.frontend.library import UnsupportedError
from aot.frontend.regions import Captures, like, no_rows, stack
from aot.frontend.registry import NotConstantError, OnnxNode, operator
from aot.frontend.values import Item, bounded, describe, flatten, map_values, plain_tensors, unflatten
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.types import I64


@operator(
    "Loop",
    structured=True,
    limits="needs a constant trip count or --max-iterations; shapes may change only if the trips are constant",
)
def _loop(node: OnnxNode, most: Item | None = None, condition: Item | None = None, *carried: Item) -> Sequence[Item]:
    limit = _scalar(most, "the trip count") if most else None
    go = _scalar(condition, "the condition") if condition else constant(True)
    try:
        return _rolled(node, limit, go, carried)
    except (UnsupportedError, limits.LimitError):
        raise
    except CompileError as error:
        results = _unrolled(node, limit, go, carried)
        if results is not None:
            return results
        if isinstance(error, NotConstantError):
            raise
        trips = ops.compute(lambda flag, n: flag & (n > 0), go, limit) if limit else go
        raise NotConstantError(str(error), trips) from None


def _scalar(item: Item, what: str) -> Value:
    (value,) = plain_tensors([item], what)
    ops.require(value.size == 1, f"{what} must be one value, and is {value.type}")
    return ops.reshape(value, ())


def _is(node: OnnxNode, flag: Value, truth: bool) -> bool:
    fixed = node.known(flag)
    return fixed is not None and bool(fixed) == truth


def _split(results: Sequence[Item], carried: Sequence[Item]) -> tuple[Value, Sequence[Item], list[Value]]:
    """A body's results: whether to go on, the carried values and the rows."""
    ops.require(len(results) > len(carried), f"its body gives {len(results)} results for {len(carried)} carried values")
    rows = plain_tensors(results[1 + len(carried) :], "the scan outputs")
    return _scalar(results[0], "the condition"), results[1 : 1 + len(carried)], rows


def _rolled(node: OnnxNode, limit: Value | None, go: Value, carried: Sequence[Item]) -> Sequence[Item]:
    fewest, most = (max(bound, 0) for bound in span(limit)) if limit else (0, limits.TRIPS + 1)
    trip, states, captures = placeholder(I64, ()), [map_values(item, like) for item in carried], Captures()
    assume(trip, 0, max(min(most, limits.TRIPS) - 1, 0))
    results = node.scope.run_subgraph(node["body"], [trip, constant(True), *states], captures)
    again, updated, rows = _split(results, carried)
    if most == 0 or _is(node, go, False):
        return [*carried, *map(no_rows, rows)]
    for before, after in zip(map(describe, carried), map(describe, updated), strict=True):
        if before != after:
            raise node.error(f"its body turns {before} into {after}, which needs a constant number of trips")

    exact = fewest == most <= limits.TRIPS and _is(node, go, True) and _is(node, again, True)
    trips = most if exact else _bound(node, most)
    following = ops.compute(lambda k: k + 1, trip)
    if limit and not fewest == most == trips:
        go = ops.compute(lambda flag, n: flag & (n > 0), go, limit)
        again = ops.compute(lambda flag, k, n: flag & (k < n.cast(I64)), again, following, captures(limit))
    counted = not exact or any(trip in inner.inputs for inner in Graph((), tuple(flatten(results))).nodes)
    counted = counted or trip in flatten(results)
    body = Graph(
        (*[trip] * counted, *flatten(states), *captures.inputs.values()),
        (again, *[following] * counted, *flatten(updated), *rows),
    )
    initial = [*[constant(0, I64)] * counted, *flatten(carried)]
    outputs = ops.loop(body, trips, go, initial, (), list(captures.inputs), must_stop=trips < most)
    last, stacked = unflatten(carried, outputs[counted : len(initial)]), outputs[len(initial) :]
    return [*last, *(stacked if exact else [bounded(each, 0, outputs[0]) for each in stacked])]


def _bound(node: OnnxNode, most: int) -> int:
    chosen = node.options.max_iterations
    if chosen is not None and not 1 <= chosen <= limits.TRIPS:
        raise CompileError(f"--max-iterations is {chosen}, and must be from 1 to {limits.TRIPS:,}")
    if chosen is None and most >= limits.TRIPS:
        raise node.error("its number of trips is not known at compile time; bound it with --max-iterations N")
    return min(most, chosen or most)


def _unrolled(node: OnnxNode, limit: Value | None, go: Value, carried: Sequence[Item]) -> Sequence[Item] | None:
    """The body once for each trip, if constants alone decide how many there are."""
    most = node.known(limit) if limit else None
    if limit and most is None:
        return None
    trips: list[list[Value]] = []
    library, start = node.scope.library, node.scope.library.nodes_imported
    for trip in count():
        if (most is not None and trip >= most) or _is(node, go, False):
            break
        if not _is(node, go, True):
            return None
        if trip == limits.UNROLLED_TRIPS or library.nodes_imported - start > limits.UNROLLED_NODES:
            problem = f"it needs unrolling, past the limit of {limits.UNROLLED_TRIPS:,} trips"
            problem += f" or {limits.UNROLLED_NODES:,} nodes"
            raise limits.LimitError(f"{node.label}: {problem}; keep its shapes fixed, and give --max-iterations")
        inputs = [constant(trip, I64), constant(True), *carried]
        go, carried, rows = _split(node.scope.run_subgraph(node["body"], inputs, lambda value: value), carried)
        trips.append(rows)
    return [*carried, *(stack(rows) for rows in zip(*trips, strict=True))]
