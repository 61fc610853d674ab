"""The figures and notes that go with a verdict, and do not decide it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from aot.compiler import Compilation, ModelSource, Progress
from aot.errors import CompileError
from aot.harness.conversions import as_float
from aot.harness.devices import Answer
from aot.harness.verify import layers
from aot.harness.verify.accuracy import accuracy_of
from aot.harness.verify.loss import float_outputs
from aot.harness.verify.metrics import Tolerance, compare
from aot.harness.verify.runs import Outcome
from aot.harness.verify.verification import Verification, VerifyRequest
from aot.ir import Array
from aot.ir.types import is_float
from aot.passes.quantization import is_quantized
from aot.text import counted


class Figures:
    """Each method writes into the `result`."""

    def __init__(
        self,
        source: ModelSource,
        compilation: Compilation,
        request: VerifyRequest,
        result: Verification,
        progress: Progress,
    ) -> None:
        self._source, self._compilation, self._request = source, compilation, request
        self._result, self._progress = result, progress
        self._model = compilation.imported

    def of_outputs(self, outcomes: Sequence[Outcome], expected: Sequence[Answer], judged_by: Tolerance) -> None:
        result, tolerance = self._result, self._request.tolerance
        answers = zip((outcome.answer for outcome in outcomes), expected, strict=True)
        pairs = [(got.outputs, wanted.outputs) for got, wanted in answers if not got.status and not wanted.status]
        for index, port in enumerate(self._model.outputs):
            got, wanted = ([pair[side][index] for pair in pairs] for side in (0, 1))
            found = compare(port.name, got, wanted, judged_by if result.fault else tolerance)
            result.outputs.append(found if result.fault else replace(found, wrong=0, excused=found.wrong))
            if wanted and (how := _uninformative(wanted, tolerance)):
                result.notes.append(f"{port.name!r} is {how}, which proves little; give real inputs with --inputs")
        if not any(output.excused for output in result.outputs):
            result.excuse = ""
        if refused := [answer.status for answer in expected if answer.status]:
            note = f"the model rightly returns status {refused[0]} on {counted(len(refused), 'sample')}"
            result.notes.append(note)
            if not pairs and not result.fault:
                raise CompileError(f"nothing could be compared: {note}; give inputs that it accepts with --inputs")

    def asked_for(self, every_outcome: Sequence[Outcome]) -> None:
        """Those of each layer, of the float model and of the labels."""
        result, request, ports = self._result, self._request, self._model.outputs
        answered = [not outcome.answer.status for outcome in every_outcome]
        outcomes = list(compress(every_outcome, answered))
        if request.per_layer and not is_quantized(self._model.graph):
            self._progress("comparing each layer")
            arguments = [outcome.arguments for outcome in outcomes]
            result.layers = layers.each_tensor(self._source, self._compilation, arguments, request)
        got = [[as_float(outcome.answer.outputs[k], port) for outcome in outcomes] for k, port in enumerate(ports)]
        wanted = list(zip(*self._float_outputs(outcomes), strict=True))
        pairs = zip(ports, got, wanted, strict=False)
        result.float_outputs = [compare(port.name, own, theirs, Tolerance()) for port, own, theirs in pairs]
        if request.labels is not None and outcomes:
            result.accuracy = accuracy_of(request.labels[answered], ports[0], got[0], wanted[0] if wanted else None)

    def _float_outputs(self, outcomes: Sequence[Outcome]) -> list[list[Array]]:
        """Of the model before it was quantised, if there is one."""
        compilation, request = self._compilation, self._request
        self._progress("running the float model")
        if quantization := compilation.quantization:
            if not request.inputs:
                self._result.notes.append("these are the calibration samples; give others with --inputs")
            samples = [outcome.sample for outcome in outcomes]
            return float_outputs(quantization.original, samples, keep_state=not compilation.clock)
        if request.float_model is None:
            return []
        runs = [(outcome.arguments, outcome.answer.outputs) for outcome in outcomes]
        outputs, self._result.float_layers = layers.against_float(compilation, request.float_model, runs)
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
