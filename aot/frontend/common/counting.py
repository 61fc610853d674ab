"""Finds how often a loop runs when nothing but counters decides it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.node import SourceNode
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, arg, literal
from aot.ir.graph import producers
from aot.ir.types import I64, is_narrow
from aot.options import Options
from aot.reference import evaluate_expr

Known = Callable[[Value], Array | None]

_TRIPS_AT_ONCE = 4096
_ROUNDS = 1024


@dataclass(frozen=True)
class _InductionVariable:
    """A carried number that starts as a constant."""

    first: Array
    updated: Value
    """What the body makes of it."""


@dataclass(frozen=True)
class TripCount:
    trips: int
    last: Mapping[Value, Value]
    """The constants that the counters behind the condition are after those trips."""


def trip_bound(node: SourceNode, options: Options, most: int) -> int:
    """For a loop that cannot be counted, and that the model itself stops after `most` trips."""
    chosen = options.max_iterations
    if chosen is not None and not 1 <= chosen <= limits.TRIPS:
        raise CompileError(f"--max-iterations is {chosen}, and must be from 1 to {limits.TRIPS:,}")
    if chosen is None and most >= limits.TRIPS:
        raise node.error("its number of trips is not known at compile time; bound it with --max-iterations N")
    return min(most, chosen or most)


def count_trips(
    again: Value, trip: Value, carried: Iterable[tuple[Value, Value, Value]], most: int, known: Known
) -> TripCount | None:
    """The trips until `again` is false, or `most` of them. `trip` is the trip's number inside the body.

    `carried` lists each value as the body takes it, as it starts and as the body gives it.
    """
    counters = {trip: _InductionVariable(np.zeros((), I64), ops.compute(lambda k: k + 1, trip))}
    for state, initial, updated in carried:
        if initial.size == 1 and not is_narrow(initial.dtype) and (first := known(initial)) is not None:
            counters[state] = _InductionVariable(first, updated)
    states = list(counters)
    formulas = _formulas([again, *(counter.updated for counter in counters.values())], states, known)
    needed = [0]
    pending = [again, counters[trip].updated]
    for value in pending:
        if value not in formulas:
            return None
        read = [term.value for term in formulas[value].terms() if term.op == "arg" and term.value not in needed]
        needed += read
        pending += [counters[states[k]].updated for k in read]
    updates = {k: formulas[counters[states[k]].updated] for k in needed}
    found = _run(formulas[again], updates, {k: counters[states[k]].first.reshape(()) for k in needed}, most)
    if found is None:
        return None
    trips, last = found
    return TripCount(trips, {states[k]: constant(last[k].reshape(states[k].shape)) for k in needed})


def _formulas(values: list[Value], counters: list[Value], known: Known) -> dict[Value, Expr]:
    """In terms of the counters, those of `values` that follow from them and from constants, a number at a time."""
    found = {counter: arg(position, counter.dtype) for position, counter in enumerate(counters)}

    def is_found(value: Value) -> bool:
        if value not in found and value.size == 1 and (data := known(value)) is not None:
            found[value] = literal(data, value.dtype)
        return value in found

    for node in producers(values):
        if isinstance(node, ops.Map | ops.View) and node.output.size == 1 and all(map(is_found, node.inputs)):
            operands = [found[operand] for operand in node.inputs]
            found[node.output] = node.expr.substitute(operands) if isinstance(node, ops.Map) else operands[0]
    return {value: found[value] for value in values if is_found(value)}


def _run(
    again: Expr, updates: Mapping[int, Expr], state: Mapping[int, Array], most: int
) -> tuple[int, Mapping[int, Array]] | None:
    """Guesses that each counter keeps its step, tries many trips at once, and accepts those before a guess is wrong."""

    def evaluate(formula: Expr, arguments: Mapping[int, Array]) -> Array:
        listed = [arguments.get(k, np.zeros(())) for k in range(max(arguments) + 1)]
        return np.broadcast_to(evaluate_expr(formula, listed), listed[-1].shape)

    trips = 0
    for _ in range(_ROUNDS):
        guesses = {k: _progression(first, evaluate(updates[k], state)) for k, first in state.items()}
        results = {k: evaluate(update, guesses) for k, update in updates.items()}
        going = evaluate(again, guesses) & (np.arange(1, _TRIPS_AT_ONCE + 1) < most - trips)
        confirmed = np.all([results[k][:-1] == guesses[k][1:] for k in state], axis=0) & going[:-1]
        last = int(np.argmin(np.append(confirmed, False)))
        trips += last + 1
        state = {k: result[last, ...] for k, result in results.items()}
        if not going[last]:
            return trips, state
    return None


def _progression(first: Array, second: Array) -> Array:
    if first.dtype == np.bool_:
        return np.append(first, np.full(_TRIPS_AT_ONCE - 1, second))
    with np.errstate(all="ignore"):
        return np.append(first, first + (second - first) * np.arange(1, _TRIPS_AT_ONCE).astype(first.dtype))
