"""With --quantize there are often hundreds of samples, so these run them in batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from aot.harness.devices import Answer
from aot.harness.samples import Sample, first_states
from aot.harness.verify.metrics import Tolerance
from aot.ir import Array, Graph, Model
from aot.quantizer.batches import BatchEvaluator, batch_size


def float_outputs(original: Model, samples: Sequence[Sample], *, keep_state: bool) -> list[list[Array]]:
    """For each sample, of the model that the quantiser started from. Its state is its own."""
    inputs = [list((sample.unrounded or sample.inputs).values()) for sample in samples]
    states, count = first_states(original), len(original.outputs)
    if not (states and keep_state):
        return [results[:count] for results in _results(original.graph, [[*own, *states] for own in inputs])]
    outputs = []
    for arguments in inputs:
        (results,) = _results(original.graph, [[*arguments, *states]])
        outputs.append(results[:count])
        states = results[count:][: len(states)]
    return outputs


def first_difference(graph: Graph, arguments: Sequence[Sequence[Array]], answers: Sequence[Answer]) -> int | None:
    """The first call in which the C is not the graph. Floats are summed in another order here."""
    if refused := [number for number, answer in enumerate(answers) if answer.status]:
        return refused[0]
    tolerance = Tolerance(1e-6)
    for number, (answer, results) in enumerate(zip(answers, _results(graph, arguments), strict=True)):
        given = [*answer.outputs, *answer.states]
        if not tolerance.agree(given, results[: len(given)]):
            return number
    return None


def _results(graph: Graph, calls: Sequence[Sequence[Array]]) -> Iterator[list[Array]]:
    size = batch_size(graph)
    for start in range(0, len(calls), size):
        batch = calls[start : start + size]
        results = BatchEvaluator().run(graph, [np.stack(column) for column in zip(*batch, strict=True)])
        yield from ([y[k % len(y)] for y in results] for k in range(len(batch)))
