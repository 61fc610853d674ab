"""What `--against` names: each says what a model should give for a sample."""

from collections.abc import Callable, Sequence
from functools import cached_property

from aot.compiler import Compilation, ModelSource
from aot.errors import CompileError
from aot.harness.devices import Answer
from aot.harness.oracle import OnnxRuntime
from aot.harness.samples import Sample
from aot.harness.verify.answers import in_numpy
from aot.ir import Array


class Oracle:
    """The numpy reference of the graph as it was imported. Other oracles derive from it."""

    follows_ties = True
    """Whether a quantised model may differ from it by what rounding ties add up to."""

    def __init__(self, source: ModelSource, compilation: Compilation) -> None:
        self.source, self.compilation = source, compilation
        self.model = compilation.imported
        self.notes: list[str] = []
        """Why its answers may be further off than rounding explains."""

    def answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        """As a user would get it."""
        return in_numpy(self.model, self.model.graph, [*sample.inputs.values(), *states])

    def careful_answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        """Without the shortcuts that the model allows a runtime."""
        return self.answer(sample, states)


class _OnnxRuntime(Oracle):
    @cached_property
    def _plain(self) -> OnnxRuntime:
        return OnnxRuntime(self.source, self.compilation, shortcuts=True)

    @cached_property
    def _careful(self) -> OnnxRuntime:
        self.notes = self._plain.shortcuts
        return OnnxRuntime(self.source, self.compilation) if self.notes else self._plain

    def answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        return self._plain.answer(self._plain.run([*sample.inputs.values(), *states]))

    def careful_answer(self, sample: Sample, states: Sequence[Array]) -> Answer:
        return self._careful.answer(self._careful.run([*sample.inputs.values(), *states]))


class _Stored(Oracle):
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
    "stored": _Stored,
}
