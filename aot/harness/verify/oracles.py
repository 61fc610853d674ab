"""What `--against` names: each says what a model should give for a sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import ml_dtypes
from onnx import ModelProto

from aot.compiler import Compilation, ModelSource
from aot.errors import CompileError
from aot.frontend import tflite_flatbuffer
from aot.harness.devices import Answer
from aot.harness.onnx_runtime import OnnxRuntime
from aot.harness.samples import Sample, first_states
from aot.harness.tflite import TfliteRuntime
from aot.harness.verify.answers import CAREFUL, in_numpy
from aot.ir import Array
from aot.ir.types import is_float
from aot.reference import RunError, check_sizes
from aot.reference.rounding import Accuracy


class Oracle:
    """The numpy reference of the graph as it was imported. Other oracles derive from it."""

    follows_ties = True
    """Whether a quantised model may differ from it by what rounding ties add up to."""

    def __init__(self, source: ModelSource, compilation: Compilation) -> None:
        self.source, self.compilation = source, compilation
        self.model = compilation.imported

    @cached_property
    def accuracy(self) -> Accuracy:
        """aotc computes a model of 16-bit floats in float32, where another runtime may round after every node."""
        dtypes = {value.dtype for node in self.model.graph.all_nodes() for value in (*node.inputs, *node.outputs)}
        halves = [float(ml_dtypes.finfo(dtype).eps) / 2 for dtype in dtypes if is_float(dtype) and dtype.itemsize == 2]
        return replace(CAREFUL, storage=max(halves)) if halves and type(self) is not Oracle else CAREFUL

    @property
    def shortcuts(self) -> list[str]:
        """Why its answers may be further off than rounding explains."""
        return []

    @cached_property
    def _flatbuffer(self) -> bytes | None:
        return tflite_flatbuffer(self.source if isinstance(self.source, ModelProto) else Path(self.source))

    @property
    def _has_tflite_bits(self) -> bool:
        options = self.compilation.options
        return bool(self._flatbuffer) and options.rounding != "once" and not options.quantize

    @property
    def remarks(self) -> list[str]:
        """For the user, once it has answered."""
        return []

    def answers(self, samples: Sequence[Sample]) -> list[Answer]:
        """It runs by itself, with a state of its own."""
        answers, states = [], first_states(self.model)
        for sample in samples:
            answer = self.answer(sample, states)
            states = answer.states if answer.states and not self.compilation.clock else first_states(self.model)
            answers.append(replace(answer, states=[]))
        return answers

    def answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        """As a user would get it."""
        return in_numpy(self.model, self.model.graph, [*sample.inputs.values(), *states])

    def careful_answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        """Without the shortcuts that the model allows a runtime."""
        return self.answer(sample, states)


class _OnnxRuntime(Oracle):
    def __init__(self, source: ModelSource, compilation: Compilation) -> None:
        super().__init__(source, compilation)
        if self._flatbuffer:
            raise CompileError("onnxruntime cannot run a TensorFlow Lite model; use --against tflite")

    @cached_property
    def _plain(self) -> OnnxRuntime:
        return OnnxRuntime(self.source, self.compilation, shortcuts=True)

    @cached_property
    def _careful(self) -> OnnxRuntime:
        return OnnxRuntime(self.source, self.compilation) if self.shortcuts else self._plain

    @property
    def shortcuts(self) -> list[str]:
        return self._plain.shortcuts

    def answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        return self._answer(self._plain, [*sample.inputs.values(), *states])

    def careful_answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        return self._answer(self._careful, [*sample.inputs.values(), *states])

    def _answer(self, runtime: OnnxRuntime, arguments: Sequence[Array]) -> Answer:
        """It knows nothing of the ranges."""
        try:
            check_sizes(self.model, arguments)
        except RunError as error:
            return Answer(status=error.status)
        return runtime.answer(runtime.run(arguments))


class _Tflite(Oracle):
    def __init__(self, source: ModelSource, compilation: Compilation) -> None:
        super().__init__(source, compilation)
        if not self._flatbuffer:
            raise CompileError("TensorFlow Lite cannot run an ONNX model; use --against onnxruntime")
        self.follows_ties = not self._has_tflite_bits
        self._runtime = TfliteRuntime(self._flatbuffer, compilation)
        self._answers: list[tuple[Sample, Answer]] = []

    @property
    def remarks(self) -> list[str]:
        return [self._runtime.note]

    @property
    def shortcuts(self) -> list[str]:
        difference = self._runtime.difference
        return [f"{difference}, so they were held to the numpy reference instead"] if difference else []

    def answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        self._answers.append((sample, self._runtime.answer([*sample.inputs.values(), *states])))
        return self._answers[-1][1]

    def careful_answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        if self._runtime.difference:
            return super().answer(sample, states)
        if all(port.update for port in self.model.states):
            return self.answer(sample, states)
        # An interpreter's variables can be neither set nor read.
        return replace(next(answer for asked, answer in self._answers if asked is sample), states=[])


class _Stored(Oracle):
    def __init__(self, source: ModelSource, compilation: Compilation) -> None:
        super().__init__(source, compilation)
        self.follows_ties = not self._has_tflite_bits

    def answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        names = [port.name for port in self.model.outputs]
        by_name = dict(sample.stored)
        arrays = [by_name[name] for name in names] if by_name.keys() >= set(names) else [a for _, a in sample.stored]
        if len(arrays) != len(names):
            raise CompileError(f"--against stored needs --inputs to be test_data_set folders with the outputs {names}")
        return Answer(arrays)


ORACLES: dict[str, Callable[[ModelSource, Compilation], Oracle]] = {
    "reference": Oracle,
    "onnxruntime": _OnnxRuntime,
    "tflite": _Tflite,
    "stored": _Stored,
}
