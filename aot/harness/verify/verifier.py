"""Runs the samples, and gives the verdict."""

from collections.abc import Sequence
from dataclasses import replace

from aot.compiler import Compilation, ModelSource, Progress, silent, without_numpy_warnings
from aot.errors import CompileError, UsageError
from aot.harness.devices import Device, TappedProgram
from aot.harness.remote import Board, LinkError
from aot.harness.samples import Sample, samples_for
from aot.harness.verify.accuracy import check_labels
from aot.harness.verify.diagnosis import Fault
from aot.harness.verify.figures import Figures
from aot.harness.verify.judge import Judge
from aot.harness.verify.loss import first_difference
from aot.harness.verify.oracles import ORACLES, Oracle
from aot.harness.verify.replay import for_signals
from aot.harness.verify.runs import Outcome, Runs
from aot.harness.verify.verification import Verification, VerifyRequest
from aot.ir import Array
from aot.samples import read_labels
from aot.samples.ranges import sizes_of

_FEWEST_FOLLOWED = 8


@without_numpy_warnings
def verify(
    source: ModelSource, compilation: Compilation, request: VerifyRequest, progress: Progress = silent
) -> Verification:
    if not compilation.imported.outputs:
        raise CompileError("the model has no output to compare; name one, which may be a state, with --outputs")
    if compilation.options.custom_ops and request.against != "stored":
        raise CompileError("no oracle can run a custom operator; use --against stored with a test_data_set folder")
    if compilation.quantization and (request.against != "reference" or request.float_model is not None):
        option = f"--against {request.against}" if request.float_model is None else "--float-model"
        raise UsageError(f"with --quantize, the C is compared with the float model anyway; drop {option}")
    samples = samples_for(compilation, request.inputs, request.seed, request.samples)
    if compilation.quantization and compilation.clock and not request.inputs and request.labels is None:
        samples = _spread(samples, request.samples)  # each costs a call for every few frames
    if compilation.clock and compilation.clock.is_signal:
        compilation, samples = for_signals(source, compilation, samples)
    if request.labels is not None:
        request = replace(request, labels=_labels(compilation, request, len(samples)))
    oracle = ORACLES[request.against](source, compilation)
    if request.build.port:
        with Board(compilation, request.build) as board:
            return _verify_on(board, oracle, request, samples, progress)
    progress("building the C")
    return _verify_on(TappedProgram(compilation, request.build), oracle, request, samples, progress)


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    """So many, from all over the list."""
    return samples[:: max(len(samples) // count, 1)][:count]


def _labels(compilation: Compilation, request: VerifyRequest, count: int) -> Array:
    if not request.inputs and not compilation.quantization:
        raise UsageError("--labels needs the samples that they belong to; give those with --inputs")
    port = compilation.imported.outputs[0]
    labels = read_labels(request.labels, count, port.classes)
    check_labels(labels, port)
    return labels


def _verify_on(
    device: Device, oracle: Oracle, request: VerifyRequest, samples: Sequence[Sample], progress: Progress
) -> Verification:
    compilation = oracle.compilation
    result = Verification(
        target=compilation.target.name,
        machine=device.machine,
        against=request.against,
        samples=len(samples),
        steps=len(compilation.plan.calls),
        notes=list(compilation.imported.notes),
    )
    runs = Runs(compilation, request, device, progress)
    try:
        in_batches = compilation.quantization and not compilation.is_restated
        every_outcome = runs.outcomes(samples, check_steps=False) if in_batches else []
        outcomes = runs.outcomes(samples[: _to_follow(compilation, every_outcome)] if every_outcome else samples)
        if not request.inputs:
            runs.exercise_idle_steps()
        status = device.self_test() if compilation.options.self_test else 0
    except LinkError:
        raise
    except CompileError as crash:
        result.fault = Fault("run", "", "", str(crash))
        return result
    if runs.steps.checked and not runs.wrong_step:
        result.checked_steps, result.idle_steps = runs.steps.checked, runs.steps.idle

    tried = dict.fromkeys(tuple(sizes_of(compilation.imported, outcome.arguments).items()) for outcome in outcomes)
    result.sizes = [dict(sizes) for sizes in tried if sizes]

    progress("running the oracle")
    expected = oracle.answers([outcome.sample for outcome in outcomes])
    result.notes += [*device.notes, *oracle.remarks]
    judge = Judge(oracle, request, runs, result, progress)
    result.fault = judge.fault(outcomes, expected)

    figures = Figures(oracle.source, compilation, request, result, progress)
    figures.of_outputs(outcomes, expected, judge.tolerance)
    if status and not result.fault:
        result.fault = Fault("run", "", "", f"the self-test returned {status}")
    figures.asked_for(every_outcome or outcomes)
    return result


def _to_follow(compilation: Compilation, outcomes: Sequence[Outcome]) -> int:
    """How many samples to check step by step: a few, and all up to the first whose outputs are not the graph's."""
    arguments, answers = [outcome.arguments for outcome in outcomes], [outcome.answer for outcome in outcomes]
    return max((first_difference(compilation.model.graph, arguments, answers) or 0) + 1, _FEWEST_FOLLOWED)
