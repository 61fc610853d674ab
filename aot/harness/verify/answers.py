"""What a graph gives for a call, and whether two such answers differ only by rounding."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from aot import reference
from aot.harness.devices import Answer
from aot.harness.verify.metrics import Tolerance
from aot.ir import Array, Graph, Model, Value
from aot.reference.rounding import Accuracy, distance, noisy_runs

CAREFUL = Accuracy(margin=2, tails=3e-7, either_tie=True)
_HEADROOM = 2
"""A few runs with noise show only part of its range."""


def answer_of(model: Model, results: Sequence[Array]) -> Answer:
    """`results` are all that the model's graph gives."""
    count, states = len(model.outputs), len(model.states)
    outputs, shapes = list(results[:count]), iter(results[count + states :])
    for index, port in enumerate(model.outputs):
        if port.bounded:
            shape = next(shapes)
            outputs[index] = outputs[index].reshape(-1)[: shape.prod()].reshape(shape)
    return Answer(outputs, list(results[count : count + states]))


def in_numpy(model: Model, graph: Graph, arguments: Sequence[Array]) -> Answer:
    """The answer of any graph that has the model's interface."""
    try:
        reference.check_sizes(model, arguments)
        return answer_of(model, reference.run(graph, arguments))
    except reference.RunError as error:
        return Answer(status=error.status)


def agree(actual: Answer, expected: Answer, tolerance: Tolerance) -> bool:
    """States count only if `expected` has them."""
    wanted = expected.arrays
    return actual.status == expected.status and tolerance.agree(actual.arrays[: len(wanted)], wanted)


def agree_but_for_rounding(
    actual: Answer,
    expected: Answer,
    model: Model,
    given: Mapping[Value, Array],
    tolerance: Tolerance,
    accuracy: Accuracy = CAREFUL,
) -> bool:
    """The rounding is that of the model's graph, from the values `given` on."""
    if agree(actual, expected, tolerance):
        return True
    if actual.status or expected.status:
        return False
    count = len(expected.arrays)

    def shaped(results: Sequence[Array]) -> Sequence[Array]:
        return answer_of(model, results).arrays[:count]

    return is_rounding(actual.arrays[:count], expected.arrays, model.graph.outputs, given, tolerance, accuracy, shaped)


def is_rounding(
    actual: Sequence[Array],
    expected: Sequence[Array],
    values: Sequence[Value],
    given: Mapping[Value, Array],
    tolerance: Tolerance,
    accuracy: Accuracy = CAREFUL,
    shaped: Callable[[Sequence[Array]], Sequence[Array]] = list,
) -> bool:
    """Whether each element that is out of tolerance moves as far when the `values` are computed with noise."""
    runs: list[Sequence[Array]] = []
    for results in noisy_runs(values, given, accuracy):
        runs.append(shaped(results))
        tensors = zip(actual, expected, zip(*runs, strict=True), strict=True)
        if all(_moves_as_far(got, wanted, noisy, tolerance) for got, wanted, noisy in tensors):
            return True
    return False


def _moves_as_far(actual: Array, expected: Array, noisy: Sequence[Array], tolerance: Tolerance) -> bool:
    shapes = {array.shape for array in noisy}
    if shapes != {actual.shape} or shapes != {expected.shape}:
        return len(shapes) > 1 or tolerance.agree([actual], [expected])  # rounding can decide an extent
    wrong = tolerance.wrong(actual, expected)
    if not wrong.any():
        return True
    spread = np.max([distance(array, noisy[0]) for array in noisy], 0)
    allowed = _HEADROOM * np.maximum(spread, np.median(spread))
    return bool((distance(actual, expected) <= allowed)[wrong].all())
