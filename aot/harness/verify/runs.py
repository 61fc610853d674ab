"""Calls the C on samples, and checks its steps on the way."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aot.compiler import Compilation, Progress
from aot.harness.build import Build
from aot.harness.devices import Answer, Device, TappedProgram
from aot.harness.samples import Sample, first_states, further_samples
from aot.harness.verify.diagnosis import Fault, blame_step
from aot.harness.verify.metrics import EXACT
from aot.harness.verify.replay import replay
from aot.harness.verify.steps import Steps, WrongStepError
from aot.harness.verify.verification import VerifyRequest
from aot.ir import Array


@dataclass(frozen=True)
class Outcome:
    """What the C made of one sample: in one call, or for a stream in several."""

    sample: Sample
    states: list[Array]
    """Before the call."""
    answer: Answer
    in_numpy: Answer | None = None
    """From the graph of the C's calls, if that is not the whole model's."""

    @property
    def arguments(self) -> list[Array]:
        return [*self.sample.inputs.values(), *self.states]


class Runs:
    def __init__(self, compilation: Compilation, request: VerifyRequest, device: Device, progress: Progress) -> None:
        self._compilation, self._request, self._device = compilation, request, device
        self._progress = progress
        self._calls_to_watch = request.samples if request.build.port and request.inputs else math.inf
        """A serial line is slow. In further calls, the steps are read only if the outputs are off."""
        self.steps = Steps(compilation, request.tolerance)
        self.wrong_step: tuple[Outcome, WrongStepError] | None = None

    def outcomes(self, samples: Sequence[Sample], *, check_steps: bool = True) -> list[Outcome]:
        """As one stream, which starts again after a call that fails."""
        if self._compilation.is_restated:
            replayed = replay(
                self._compilation,
                self._announced(samples),
                lambda inputs, states: self._call(Sample(inputs), states).answer,
            )
            return [Outcome(sample, *each) for sample, each in zip(samples, replayed, strict=True)]
        outcomes: list[Outcome] = []
        for sample in self._announced(samples):
            states = outcomes[-1].answer.states if outcomes and not outcomes[-1].answer.status else None
            outcomes.append(self._call(sample, states, check_steps=check_steps))
        return outcomes

    def exercise_idle_steps(self) -> None:
        for sample in further_samples(self._compilation.imported, self._request.seed):
            if self.wrong_step or not self.steps.idle:
                return
            self.outcomes([sample])

    def blame_wrong_step(self) -> Fault:
        assert self.wrong_step
        outcome, wrong = self.wrong_step

        def trial(compilation: Compilation, build: Build) -> WrongStepError | None:
            states = None if EXACT.agree(outcome.states, first_states(compilation.model)) else outcome.states
            answer, shown = TappedProgram(compilation, build).call(outcome.sample.inputs, states)
            try:
                Steps(compilation, self._request.tolerance).check(outcome.arguments, answer, shown)
            except WrongStepError as again:
                return again
            return None

        return blame_step(self._compilation, wrong, self._request.build, trial)

    def _announced(self, samples: Sequence[Sample]) -> Iterator[Sample]:
        for number, sample in enumerate(samples, 1):
            self._progress(f"running the C on sample {number:,} of {len(samples):,}")
            yield sample

    def _call(self, sample: Sample, states: list[Array] | None, *, check_steps: bool = True) -> Outcome:
        check_steps = check_steps and not self.wrong_step and not self._compilation.options.custom_ops
        watched = check_steps and self._calls_to_watch > 0
        self._calls_to_watch -= watched
        answer, shown = self._device.call(sample.inputs, states, watched=watched)
        outcome = Outcome(sample, first_states(self._compilation.model) if states is None else states, answer)
        if check_steps and not watched and not self.steps.ends_right(outcome.arguments, answer):
            # The first answer is still the one to check, as a fault may not come twice.
            watched, shown = True, self._device.call(sample.inputs, states)[1]
        if watched:
            try:
                self.steps.check(outcome.arguments, answer, shown)
            except WrongStepError as wrong:
                self.wrong_step = outcome, wrong
        return outcome
