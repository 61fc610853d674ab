"""Runs the samples, and gives the verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from aot.compiler import Compilation, ModelSource, Progress, silent, without_numpy_warnings
from aot.errors import CompileError, UsageError
from aot.harness.build import Build
from aot.harness.devices import Answer, Device, TappedProgram
from aot.harness.oracle import dequantized
from aot.harness.remote import Board, LinkError
from aot.harness.samples import Sample, first_states, further_samples, samples_for
from aot.harness.verify import layers
from aot.harness.verify.accuracy import accuracy_of, check_labels
from aot.harness.verify.answers import agree, agree_but_for_rounding, in_numpy
from aot.harness.verify.diagnosis import Fault, blame_import, blame_pass, blame_step, differs, first_node_lost
from aot.harness.verify.follower import Follower
from aot.harness.verify.loss import first_difference, float_outputs
from aot.harness.verify.metrics import EXACT, OwnSize, Tolerance, compare
from aot.harness.verify.oracles import ORACLES
from aot.harness.verify.replay import for_signals, replay
from aot.harness.verify.steps import Steps, WrongStepError
from aot.harness.verify.verification import Request, Verification
from aot.ir import Array, Value
from aot.ir.types import is_float
from aot.passes.quantization import is_quantized
from aot.reference import RunError
from aot.samples import read_labels
from aot.text import counted

_NOT_THE_WHOLE = "every step is right, but the calls do not add up to the whole model"
_ROUNDING = "rounding alone moves them as far"
_HALVES = "the oracle may round to 16 bits after each node, which moves them as far"
_TIES = "a layer may round a tie either way, and later layers magnify that step"
_FEWEST_FOLLOWED = 8


@without_numpy_warnings
def verify(
    source: ModelSource, compilation: Compilation, request: Request, progress: Progress = silent
) -> Verification:
    if not compilation.imported.outputs:
        raise CompileError("the model has no output to compare; name one, which may be a state, with --outputs")
    if compilation.options.custom_ops and request.against != "stored":
        raise CompileError("no oracle can run a custom operator; use --against stored with a test_data_set folder")
    if compilation.quantization and (request.against != "reference" or request.float_model is not None):
        option = f"--against {request.against}" if request.float_model is None else "--float-model"
        raise UsageError(f"with --quantize, the C is compared with the float model anyway; drop {option}")
    samples = samples_for(compilation, request.inputs, request.seed, request.samples)
    if compilation.clock and compilation.clock.is_signal:
        compilation, samples = for_signals(source, compilation, samples)
    if request.labels is not None:
        request = replace(request, labels=_labels(compilation, request, len(samples)))
    if request.build.port:
        with Board(compilation, request.build) as board:
            return _Verifier(source, compilation, request, board, progress).verify(samples)
    progress("building the C")
    device = TappedProgram(compilation, request.build)
    return _Verifier(source, compilation, request, device, progress).verify(samples)


def _labels(compilation: Compilation, request: Request, count: int) -> Array:
    if not request.inputs and not compilation.quantization:
        raise UsageError("--labels needs the samples that they belong to; give those with --inputs")
    port = compilation.imported.outputs[0]
    labels = read_labels(request.labels, count, port.classes)
    check_labels(labels, port)
    return labels


@dataclass(frozen=True)
class _Frame:
    """One call of the C, or those that stand for one sample of a stream."""

    sample: Sample
    states: list[Array]
    """Before the call."""
    answer: Answer
    in_numpy: Answer | None = None
    """From the graph of the C's calls, if that is not the whole model's."""

    @property
    def arguments(self) -> list[Array]:
        return [*self.sample.inputs.values(), *self.states]


class _Verifier:
    def __init__(
        self, source: ModelSource, compilation: Compilation, request: Request, device: Device, progress: Progress
    ) -> None:
        self.source, self.compilation, self.request = source, compilation, request
        self.device, self.progress = device, progress
        self.model = compilation.imported
        self.lowered = replace(compilation.model, graph=compilation.plan.program.graph)
        if compilation.is_restated:
            self.lowered = compilation.optimized
        self.oracle = ORACLES[request.against](source, compilation)
        self.onnxruntime_source = source if request.against == "onnxruntime" else None
        is_sharp = request.against == "reference" and not request.tolerance.is_given
        self.tolerance = OwnSize() if is_sharp else request.tolerance
        self.steps = Steps(compilation, request.tolerance)
        self.calls_to_watch = request.samples if request.build.port and request.inputs else math.inf
        """A serial line is slow. In further calls, the steps are read only if the outputs are off."""
        self.wrong_step: tuple[_Frame, WrongStepError] | None = None
        self.result = Verification(
            target=compilation.target.name,
            machine=device.machine,
            against=request.against,
            samples=0,
            steps=len(compilation.plan.calls),
            notes=list(self.model.notes),
        )

    def verify(self, samples: Sequence[Sample]) -> Verification:
        result, request = self.result, self.request
        result.samples = len(samples)
        self.progress("running the C, and checking each step")
        try:
            in_batches = self.compilation.quantization and not self.compilation.is_restated
            every_frame = self._run(samples, check_steps=False) if in_batches else []
            samples = samples[: self._to_follow(every_frame)] if every_frame else samples
            frames = self._run(samples)
            if not request.inputs:
                self._exercise_idle_steps()
            status = self.device.self_test() if self.compilation.options.self_test else 0
        except LinkError:
            raise
        except CompileError as crash:
            result.fault = Fault("run", "", "", str(crash))
            return result
        result.notes += self.device.notes
        self.progress("running the oracle")
        expected = self._expected(samples)
        result.notes += self.oracle.remarks
        result.fault = self._judge(frames, expected)
        self._summarise(frames, expected)
        if status and not result.fault:
            result.fault = Fault("run", "", "", f"the self-test returned {status}")
        self._inform(every_frame or frames)
        return result

    def _to_follow(self, frames: Sequence[_Frame]) -> int:
        """How many samples to check step by step: a few, and all up to the first whose outputs are not the graph's."""
        arguments, answers = [frame.arguments for frame in frames], [frame.answer for frame in frames]
        return max((first_difference(self.compilation.model.graph, arguments, answers) or 0) + 1, _FEWEST_FOLLOWED)

    def _run(self, samples: Sequence[Sample], *, check_steps: bool = True) -> list[_Frame]:
        """As one stream, which starts again after a call that fails."""
        if self.compilation.is_restated:
            replayed = replay(
                self.compilation, samples, lambda inputs, states: self._call(Sample(inputs), states).answer
            )
            return [_Frame(sample, *each) for sample, each in zip(samples, replayed, strict=True)]
        frames: list[_Frame] = []
        for sample in samples:
            states = frames[-1].answer.states if frames and not frames[-1].answer.status else None
            frames.append(self._call(sample, states, check_steps=check_steps))
        return frames

    def _call(self, sample: Sample, states: list[Array] | None, *, check_steps: bool = True) -> _Frame:
        check_steps = check_steps and not self.wrong_step and not self.compilation.options.custom_ops
        watched = check_steps and self.calls_to_watch > 0
        self.calls_to_watch -= watched
        answer, shown = self.device.call(sample.inputs, states, watched=watched)
        frame = _Frame(sample, first_states(self.compilation.model) if states is None else states, answer)
        if check_steps and not watched and not self.steps.ends_right(frame.arguments, answer):
            # The first answer is the one to check, as a fault may not come twice.
            watched, shown = True, self.device.call(sample.inputs, states)[1]
        if watched:
            try:
                self.steps.check(frame.arguments, answer, shown)
            except WrongStepError as wrong:
                self.wrong_step = frame, wrong
        return frame

    def _exercise_idle_steps(self) -> None:
        for sample in further_samples(self.model, self.request.seed):
            if self.wrong_step or not self.steps.idle:
                return
            self._run([sample])

    def _expected(self, samples: Sequence[Sample]) -> list[Answer]:
        """The oracle runs by itself, with a state of its own."""
        answers, states = [], first_states(self.model)
        for sample in samples:
            answer = self.oracle.answer(sample, states)
            states = answer.states if answer.states and not self.compilation.clock else first_states(self.model)
            answers.append(replace(answer, states=[]))
        return answers

    def _judge(self, frames: Sequence[_Frame], expected: Sequence[Answer]) -> Fault | None:
        request = self.request
        off = [k for k, frame in enumerate(frames) if not agree(frame.answer, expected[k], self.tolerance)]
        if self.compilation.options.custom_ops:
            return Fault("run", "", "", "the reference cannot follow a custom operator to the node") if off else None
        has_ties = is_quantized(self.model.graph) and self.oracle.follows_ties
        fault = self._follow_ties(frames) if has_ties else None
        if request.against == "stored" and not off:
            return None
        if self.wrong_step:
            return self._blame_step(*self.wrong_step)
        if fault or not off:
            return fault
        if has_ties and (request.against != "stored" or request.tolerance.atol is None):
            ties = [_TIES] if self.result.quantized_layers else []
            self.result.excuse = "; ".join([*self.oracle.shortcuts, *ties]) or _ROUNDING
            if request.against == "stored":
                self.result.notes.append("a quantised model is held to its stored outputs only with --atol")
            return None
        self.progress("finding out why the outputs differ")
        for number in range(len(frames)) if self.model.states else off:
            if fault := self._beyond_rounding(frames[number]):
                self.result.notes.append(f"the first wrong answer is on sample {number}")
                return fault
        excuse = "; ".join(self.oracle.shortcuts) or (_HALVES if self.oracle.accuracy.storage else _ROUNDING)
        if request.tolerance.is_given:
            return Fault("run", "", "", f"every step is right, but the tolerance is too tight: {excuse}")
        self.result.excuse = excuse
        return None

    def _in_numpy(self, frame: _Frame) -> Answer:
        """What the C would give if it rounded as the reference does."""
        if frame.in_numpy:
            return frame.in_numpy
        if self.steps.all_equal and not self.wrong_step:
            return frame.answer
        return in_numpy(self.model, self.lowered.graph, frame.arguments)

    def _beyond_rounding(self, frame: _Frame) -> Fault | None:
        """The steps are right, so this asks whether their graph is."""
        expected = self.oracle.careful_answer(frame.sample, frame.states)
        given = dict(zip(self.model.graph.inputs, frame.arguments, strict=True))
        if agree(frame.answer, expected, self.tolerance):
            return None
        if agree_but_for_rounding(
            self._in_numpy(frame), expected, self.model, given, self.tolerance, self.oracle.accuracy
        ):
            return None
        return self._blame_graph(frame)

    def _follow_ties(self, frames: Sequence[_Frame]) -> Fault | None:
        """Each layer must be within a step of the oracle on the same inputs, and so must what follows the last."""
        tolerance, accuracy = self.request.tolerance, self.oracle.accuracy
        follower = Follower(self.compilation, self.onnxruntime_source, accuracy)
        own = list(map(self._in_numpy, frames))
        ends_equal = all(agree(frame.answer, own[k], EXACT) for k, frame in enumerate(frames))
        self.result.bit_exact = ends_equal and not self.wrong_step
        astray = []
        for frame, ours in zip(frames, own, strict=True):
            if ours.status:
                if ours.status != in_numpy(self.model, self.model.graph, frame.arguments).status:
                    astray.append(frame)
                continue
            try:
                followed = follower.follow(frame.arguments)
            except RunError:
                astray.append(frame)
                continue
            given: Mapping[Value, Array] = dict(zip(self.lowered.graph.inputs, frame.arguments, strict=True))
            is_same_graph = agree_but_for_rounding(ours, followed.ours, self.lowered, given, tolerance)
            ends_alike = agree_but_for_rounding(
                followed.ours, followed.theirs, self.model, followed.settled, tolerance, accuracy
            )
            if not (is_same_graph and ends_alike):
                astray.append(frame)
        self.result.quantized_layers = follower.worst()
        return follower.fault() or (self._blame_graph(astray[0]) if astray else None)

    def _blame_graph(self, frame: _Frame) -> Fault:
        compilation, graph, arguments = self.compilation, self.model.graph, frame.arguments
        is_wrong = partial(differs, graph, arguments=arguments, tolerance=self.tolerance)
        if frame.in_numpy:
            whole, given = in_numpy(self.lowered, self.lowered.graph, arguments), self.lowered.graph.inputs
            if not agree_but_for_rounding(
                frame.in_numpy, whole, self.lowered, dict(zip(given, arguments, strict=True)), self.tolerance
            ):
                return Fault("pass", "stream" if compilation.clock else "state", "", _NOT_THE_WHOLE)
        if not is_wrong(self.lowered.graph):
            return blame_import(self.onnxruntime_source, compilation, arguments, self.tolerance)
        return blame_pass(compilation, graph, is_wrong, first_node_lost(compilation, arguments, self.tolerance))

    def _blame_step(self, frame: _Frame, wrong: WrongStepError) -> Fault:
        def trial(compilation: Compilation, build: Build) -> WrongStepError | None:
            is_first = EXACT.agree(frame.states, first_states(compilation.model))
            answer, shown = TappedProgram(compilation, build).call(
                frame.sample.inputs, None if is_first else frame.states
            )
            try:
                Steps(compilation, self.request.tolerance).check(frame.arguments, answer, shown)
            except WrongStepError as again:
                return again
            return None

        self.progress("finding out why a step is wrong")
        return blame_step(self.compilation, wrong, self.request.build, trial)

    def _summarise(self, frames: Sequence[_Frame], expected: Sequence[Answer]) -> None:
        result, tolerance = self.result, self.request.tolerance
        answers = zip((frame.answer for frame in frames), expected, strict=True)
        pairs = [(got.outputs, wanted.outputs) for got, wanted in answers if not got.status and not wanted.status]
        for index, port in enumerate(self.model.outputs):
            got, wanted = ([pair[side][index] for pair in pairs] for side in (0, 1))
            found = compare(port.name, got, wanted, self.tolerance if result.fault else tolerance)
            result.outputs.append(found if result.fault else replace(found, wrong=0, excused=found.wrong))
            if wanted and (how := _uninformative(wanted, tolerance)):
                result.notes.append(f"{port.name!r} is {how}, which proves little; give real inputs with --inputs")
        if not any(output.excused for output in result.outputs):
            result.excuse = ""
        if not self.wrong_step:
            result.checked_steps = self.steps.checked
            result.idle_steps = self.steps.idle if self.steps.checked else []
        if refused := [answer.status for answer in expected if answer.status]:
            note = f"the model rightly returns status {refused[0]} on {counted(len(refused), 'sample')}"
            result.notes.append(note)
            if not pairs and not result.fault:
                raise CompileError(f"nothing could be compared: {note}; give inputs that it accepts with --inputs")

    def _inform(self, every_frame: Sequence[_Frame]) -> None:
        """The comparisons that do not decide the verdict."""
        result, request, ports = self.result, self.request, self.model.outputs
        answered = [not frame.answer.status for frame in every_frame]
        frames = list(compress(every_frame, answered))
        if request.per_layer and not is_quantized(self.model.graph):
            self.progress("comparing each layer")
            arguments = [frame.arguments for frame in frames]
            result.layers = layers.each_tensor(self.source, self.compilation, arguments, request)
        got = [[dequantized(frame.answer.outputs[k], port) for frame in frames] for k, port in enumerate(ports)]
        wanted = list(zip(*self._float_outputs(frames), strict=True))
        pairs = zip(ports, got, wanted, strict=False)
        result.float_outputs = [compare(port.name, own, theirs, Tolerance()) for port, own, theirs in pairs]
        if request.labels is not None and frames:
            result.accuracy = accuracy_of(request.labels[answered], ports[0], got[0], wanted[0] if wanted else None)

    def _float_outputs(self, frames: Sequence[_Frame]) -> list[list[Array]]:
        """Of the model before it was quantised, if there is one."""
        self.progress("running the float model")
        if quantization := self.compilation.quantization:
            if not self.request.inputs:
                self.result.notes.append("these are the calibration samples; give others with --inputs")
            samples = [frame.sample for frame in frames]
            return float_outputs(quantization.original, samples, keep_state=not self.compilation.clock)
        if self.request.float_model is None:
            return []
        runs = [(frame.arguments, frame.answer.outputs) for frame in frames]
        outputs, self.result.float_layers = layers.against_float(self.compilation, self.request.float_model, runs)
        return outputs


def _uninformative(expected: Sequence[Array], tolerance: Tolerance) -> str | None:
    """How an output's values, over all samples, could let wrong code pass."""
    if not any(array.size for array in expected):
        return "empty"
    if not is_float(expected[0].dtype):
        return None
    if all(np.isnan(array).all() for array in expected):
        return "all NaN"
    return "within the tolerance of zero" if tolerance.agree(list(map(np.zeros_like, expected)), expected) else None
