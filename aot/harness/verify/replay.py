"""Runs a streamed model, or one whose state has another form, on the samples of the model as it was imported."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aot.compiler import Compilation, ModelSource, with_signal_lengths
from aot.errors import CompileError
from aot.harness.devices import Answer
from aot.harness.samples import Sample, first_states, tracks_of
from aot.harness.verify.answers import in_numpy
from aot.ir import Array
from aot.samples.recordings import Inputs, call_count, calls_in, calls_up_to, follows, signals_of

Invoke = Callable[[Inputs, list[Array] | None], Answer]
"""One call of the C, from a state or else from its own reset."""

_CALLS_AT_EACH_END = 64
"""Of a long sample, the C makes so many calls. numpy makes those between, and hands its state on."""


class Replayed(NamedTuple):
    """In the imported model's terms. Its next state is the optimised graph's, which the C holds in another form."""

    states: list[Array]
    """Before the sample."""
    answer: Answer
    in_numpy: Answer
    """From the graph of the C's calls."""


def for_signals(
    source: ModelSource, compilation: Compilation, samples: Sequence[Sample]
) -> tuple[Compilation, list[Sample]]:
    """The whole model at the samples' length. Where it cannot have that, the samples are cut to the length it has."""
    tracks = tracks_of(compilation)
    lengths = [{name: sample.inputs[name].shape[track.axis] for name, track in tracks.items()} for sample in samples]
    if all(each == {name: track.length for name, track in tracks.items()} for each in lengths):
        return compilation, list(samples)
    is_alike = all(each == lengths[0] for each in lengths)
    if is_alike and call_count(samples[0].inputs, tracks) and not compilation.options.quantize:
        with suppress(CompileError):
            return with_signal_lengths(source, compilation, lengths[0]), list(samples)
    return compilation, list(signals_of(samples, tracks))


def replay(compilation: Compilation, samples: Iterable[Sample], call: Invoke) -> Iterator[Replayed]:
    whole, streaming, tracks = compilation.optimized, compilation.model.streaming, tracks_of(compilation)
    stream, states, previous = _Stream(compilation, call), first_states(whole), None
    for sample in samples:
        inputs = sample.inputs
        if streaming and (whole.states or streaming.delays is not None):
            stream, states, previous = _Stream(compilation, call), first_states(whole), None
        if not streaming:
            calls = [inputs]
        elif streaming.delays is not None:
            calls = calls_in(inputs, tracks, range(call_count(inputs, tracks)))
        else:
            is_next = previous is not None and follows(inputs, previous, tracks)
            calls = calls_up_to(inputs, tracks, 1 if is_next else streaming.warmup_calls + 1)
        expected = in_numpy(whole, whole.graph, [*inputs.values(), *states])
        answers = [_whole_answer(compilation, each, expected) for each in stream.run(calls)]
        yield Replayed(states, *answers)
        states, previous = expected.states, inputs
        if expected.status or any(answer.status for answer in answers):
            stream, states, previous = _Stream(compilation, call), first_states(whole), None


class _Stream:
    """The C and numpy side by side, each with a state of its own."""

    def __init__(self, compilation: Compilation, call: Invoke) -> None:
        self._model, self._graph, self._call = compilation.model, compilation.plan.program.graph, call
        self._c_states: list[Array] | None = None
        self._states = first_states(self._model)

    def run(self, calls: Sequence[Inputs]) -> tuple[list[Answer], list[Answer]]:
        """Up to the first call that fails."""
        from_c, from_numpy = [], []
        for number, inputs in enumerate(calls):
            answer = own = in_numpy(self._model, self._graph, [*inputs.values(), *self._states])
            if min(number, len(calls) - 1 - number) < _CALLS_AT_EACH_END:
                answer = self._call(inputs, self._c_states)
            from_c.append(answer)
            from_numpy.append(own)
            if answer.status or own.status:
                break
            self._c_states, self._states = answer.states, own.states
        return from_c, from_numpy


def _whole_answer(compilation: Compilation, answers: Sequence[Answer], expected: Answer) -> Answer:
    """A signal's last frames are never given, as they are late or depend on its end. Those are the `expected` ones."""
    streaming = compilation.model.streaming
    if not answers or answers[-1].status or expected.status:
        return answers[-1] if answers else expected
    outputs = list(answers[-1].outputs)
    for position, axis in streaming.output_axes.items() if streaming and streaming.delays else ():
        assert streaming and streaming.delays
        outputs[position] = np.array(expected.outputs[position])
        frames = np.moveaxis(outputs[position], axis, 0)
        given = np.concatenate([np.moveaxis(answer.outputs[position], axis, 0) for answer in answers])
        # A recording may end in the middle of a call.
        unsettled = streaming.tails[position] + (len(given) // len(answers) if streaming.tails[position] else 0)
        given = given[streaming.delays[position] :][: max(len(frames) - unsettled, 0)]
        frames[: len(given)] = given
    return replace(expected, outputs=outputs)
