"""Holds the imported graph to an interpreter, over several calls. The passes and the C are checked as for ONNX."""

from dataclasses import replace

import numpy as np

from aot.compiler import without_numpy_warnings
from aot.frontend import tflite
from aot.harness.samples import first_states
from aot.harness.tflite import Interpreter, RefusalError
from aot.ir.types import is_float
from fuzz.checks import FindError, check_passes, stage
from fuzz.tflite.builder import MICRO
from fuzz.tolerance import Tolerance

_ARENA_BYTES = 4 << 20
MOST_TRIPS = 8


class Oracle:
    """One process for many graphs, until one of them stops it."""

    def __init__(self):
        self._interpreter = Interpreter()

    def answers(self, case):
        if not self._interpreter.is_alive:
            self._interpreter = Interpreter()
        try:
            if case.interpreter == MICRO:
                self._interpreter.load_micro(case.flatbuffer, len(case.allowed), _ARENA_BYTES)
            else:
                self._interpreter.load_litert(case.flatbuffer, [x.shape for x in case.calls[0]])
            return [self._interpreter.run(inputs) for inputs in case.calls]
        except RefusalError as error:
            raise FindError("the interpreter refused", error) from None


def _is_near(actual, expected, share):
    """Integers must be equal, unless a `share` of their range is allowed."""
    span = np.abs(expected).max(initial=0) + 1 if is_float(expected.dtype) else 256.0**expected.itemsize
    return actual.shape == expected.shape and (np.abs(actual.astype(float) - expected) <= share * span).all()


@without_numpy_warnings
def check_graph(case, options, oracle):
    with stage("import"):
        model = tflite.import_model(case.flatbuffer, case.name, replace(options, max_iterations=MOST_TRIPS))
    states, count = first_states(model), len(model.outputs)
    for call, (inputs, expected) in enumerate(zip(case.calls, oracle.answers(case), strict=True)):
        with stage("the reference"):
            tolerance = Tolerance(model.graph, [*inputs, *states])
        for k, (actual, wanted, share) in enumerate(zip(tolerance.outputs, expected, case.allowed, strict=False)):
            difference = tolerance.difference(k, actual, wanted, exact=not is_float(wanted.dtype))
            if difference and not (share and _is_near(actual, wanted, share)):
                raise FindError("import differs from the interpreter", f"output {k} of call {call}: {difference}")
        states = tolerance.outputs[count:]
    return check_passes(model, tolerance, options)
