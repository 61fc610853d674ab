"""Chooses sizes for the ranged dimensions that a model accepts together."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from aot import reference
from aot.ir import Array, Graph, Model
from aot.ir.expr import Expr
from aot.ir.model import initial_state
from aot.ir.types import I64

_TRIES = 64
_MOST_CANDIDATES = 2**20


def accepted_sizes(
    model: Model, states: Sequence[Array], share: float | None, random: np.random.Generator
) -> dict[str, int]:
    """Near a `share` of each range, or anywhere. If the state leaves none, they are sizes that the model refuses."""
    dimensions = {k: port.dimension for k, port in enumerate(model.inputs) if port.dimension}
    if not dimensions:
        return {}
    accepts = reduce(Expr.__and__, model.conditions)
    arguments = [*(np.zeros((), I64) for _ in model.inputs), *states]
    for attempt in range(_TRIES):
        for position, each in dimensions.items():
            own = share if share is not None and not attempt else random.random() ** 2
            arguments[position] = np.array(each.low + round(own * (each.high - each.low)), I64)
        # A condition often ties one size to the others, so each in turn moves as little as it must.
        for position, each in dimensions.items():
            wanted = int(arguments[position])
            candidates = np.arange(
                max(each.low, wanted - _MOST_CANDIDATES), min(each.high, wanted + _MOST_CANDIDATES) + 1
            )
            fitting = candidates[
                reference.evaluate_expr(accepts, [*arguments[:position], candidates, *arguments[position + 1 :]])
            ]
            if fitting.size:
                arguments[position] = fitting[np.abs(fitting - wanted).argmin()]
                return {each.name: int(arguments[k]) for k, each in dimensions.items()}
    return {each.name: each.low for each in dimensions.values()}


def grown_states(model: Model, arguments: Sequence[Array]) -> list[Array]:
    """The states with their lengths after a call, and their elements as before. A call that fails resets them."""
    states, first = list(arguments[len(model.inputs) :]), len(model.outputs)
    counters = [k for k, port in enumerate(model.states) if port.dimension]
    try:
        reference.check_sizes(model, arguments)
        lengths = reference.run(
            Graph(model.graph.inputs, tuple(model.graph.outputs[first + k] for k in counters)), arguments
        )
    except reference.RunError:
        return list(map(initial_state, model.states))
    for position, length in zip(counters, lengths, strict=True):
        states[position] = length
    return states
