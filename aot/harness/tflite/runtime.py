"""Chooses an interpreter for a model, and gives it the interface that the C has."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from aot.compiler import Compilation
from aot.errors import CompileError
from aot.frontend.tflite import OperatorRecord, Subgraph, TensorRecord, read_subgraphs, with_outputs
from aot.harness.conversions import as_c_gives, as_file_takes
from aot.harness.devices import Answer
from aot.harness.tflite.interpreter import LITERT, MICRO, Interpreter, RefusalError
from aot.ir import Array, Port
from aot.ir.types import F32, integer_range

_ARENA_BYTES_AN_ELEMENT = 16
"""Room for any type, and for a kernel's own scratch."""
_SPARE_ARENA_BYTES = 1 << 20
_PRODUCTS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "SVDF", "LSTM", "RNN"}
_PRODUCTS |= {"UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"}
_ROUNDED_BY_LITERT = {"FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM", "GELU", "EXP", "LOG", "SQRT", "REDUCE_PROD"}
"""In another way than by aotc, where they are quantised."""
_LAST_IN_FLOAT32 = "0.dev20261012203412"
_SCALED_IN_DOUBLE = {"FULLY_CONNECTED", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF", "DIV", "ABS", "RSQRT"}
_SCALED_IN_DOUBLE |= {"SUB", "RELU", "LEAKY_RELU", "HARD_SWISH"}
"""Those whose multipliers later wheels of TensorFlow Lite Micro derive in double."""


class TfliteRuntime:
    """TensorFlow Lite Micro, or LiteRT for a model that it does not take. Its calls are one stream."""

    def __init__(self, flatbuffer: bytes, compilation: Compilation) -> None:
        self._options, self._model = compilation.options, compilation.imported
        self._subgraphs = read_subgraphs(flatbuffer, "the model")
        self._inputs, tensors = self._subgraphs[0].inputs, self._subgraphs[0].tensors
        self._states = [port for port in self._model.states if port.update]
        self._results = [*(port.name for port in self._model.outputs), *(port.update for port in self._states)]
        self._wanted = list(dict.fromkeys(self._results))
        places = {tensor.name: place for place, tensor in enumerate(tensors)}
        self._flatbuffer = with_outputs(flatbuffer, [places[name] for name in self._wanted])
        self._interpreter: Interpreter | None = None
        self.note = ""
        """Says which interpreter ran, once one has."""
        self.difference = ""
        """Why its answers cannot be the same as aotc's, if they cannot."""

    def answer(self, arguments: Sequence[Array]) -> Answer:
        """Takes the inputs and states as the C does. The model's own variables stay inside the interpreter."""
        given = dict(zip((*self._model.inputs, *self._states), arguments, strict=False))
        inputs = [self._input(tensor, given) for tensor in self._inputs]
        try:
            arrays = self._interpreter.run(inputs) if self._interpreter else self._first_run(inputs)
        except RefusalError as error:
            raise CompileError(
                f"TensorFlow Lite cannot run the model; use --against reference. It says: {error}"
            ) from None
        results = dict(zip(self._wanted, arrays, strict=True))
        ports = (*self._model.outputs, *self._states)
        found = [as_c_gives(p, results[name], self._options) for p, name in zip(ports, self._results, strict=True)]
        count = len(self._model.outputs)
        return Answer(found[:count], [*found[count:], *arguments[len(given) :]])

    def _input(self, tensor: TensorRecord, given: dict[Port, Array]) -> Array:
        dtype = np.dtype(tensor.type_name)
        if tensor.name in self._options.consts:
            return np.array(self._options.consts[tensor.name], dtype, ndmin=len(tensor.shape))
        port = next(port for port in given if port.name == tensor.name)
        if port.name not in self._options.pixels or not tensor.quantization or dtype == F32:
            return as_file_takes(port, given[port], dtype, self._options)
        real = as_file_takes(replace(port, scale=None), given[port], F32, self._options)
        steps = np.rint(real / tensor.quantization.scales[0]) + tensor.quantization.zero_points[0]
        return np.asarray(steps.clip(*integer_range(dtype)), dtype)

    def _first_run(self, inputs: Sequence[Array]) -> list[Array]:
        if not MICRO.is_installed and not LITERT.is_installed:
            raise CompileError(f"--against tflite needs an interpreter: pip install {MICRO.package} {LITERT.package}")
        reason = next(self._against_micro(inputs), "")
        if not reason:
            tensors = [tensor for graph in self._subgraphs for tensor in graph.tensors]
            arena = _ARENA_BYTES_AN_ELEMENT * sum(math.prod(tensor.shape) + 16 for tensor in tensors)
            try:
                self._interpreter, self.note = Interpreter(), f"the oracle is {MICRO.title}"
                self.difference = next(_differences_of_micro(self._subgraphs), "")
                self._interpreter.load_micro(self._flatbuffer, len(self._wanted), arena + _SPARE_ARENA_BYTES)
                return self._interpreter.run(inputs)
            except RefusalError as error:
                reason = f"does not take the model ({error})"
        if not LITERT.is_installed:
            raise CompileError(f"--against tflite: {MICRO.title} {reason}; pip install {LITERT.package}")
        self._interpreter, self.note = Interpreter(), f"the oracle is {LITERT.title}, as {MICRO.title} {reason}"
        self.difference = next(_differences_of_litert(self._subgraphs), "")
        self._interpreter.load_litert(self._flatbuffer, [array.shape for array in inputs])
        return self._interpreter.run(inputs)

    def _against_micro(self, inputs: Sequence[Array]) -> Iterator[str]:
        """It would run these models without complaint, and wrongly."""
        if not MICRO.is_installed:
            yield f"is not installed (pip install {MICRO.package})"
        if any(array.shape != tensor.shape for array, tensor in zip(inputs, self._inputs, strict=True)):
            yield "cannot resize an input"
        for graph in self._subgraphs:
            if any(tensor.sparsity for tensor in graph.tensors):
                yield "does not read sparse weights"
            if any(map(_lacks_a_shape, graph.operators)):
                yield "needs a fixed shape for every tensor"
        if any(_is_dynamic_range(self._subgraphs)):
            yield "has no kernels for dynamic range"


def _lacks_a_shape(record: OperatorRecord) -> bool:
    if record.name == "SLICE":
        return any(sizes and sizes.data is None for sizes in record.inputs[2:]) and bool(record.outputs[0].open_axes)
    return record.is_custom and not all(y.shape for y in record.outputs)


def _is_dynamic_range(subgraphs: Sequence[Subgraph]) -> Iterator[bool]:
    for record in (record for graph in subgraphs for record in graph.operators if record.name in _PRODUCTS):
        types = {tensor.type_name for tensor in record.inputs if tensor}
        yield "float32" in types and bool(types & {"int8", "uint8", "int4"})


def _differences_of_litert(subgraphs: Sequence[Subgraph]) -> Iterator[str]:
    if any(_is_dynamic_range(subgraphs)):
        yield "LiteRT quantises the activations of a dynamic-range model, which aotc keeps in float"
    for name in _quantized_among(subgraphs, _ROUNDED_BY_LITERT):
        yield f"LiteRT rounds {name} in its own way"


def _differences_of_micro(subgraphs: Sequence[Subgraph]) -> Iterator[str]:
    if version(MICRO.package) > _LAST_IN_FLOAT32:
        for name in _quantized_among(subgraphs, _SCALED_IN_DOUBLE):
            yield f"{MICRO.package} after {_LAST_IN_FLOAT32} derives the multiplier of {name} in another way"


def _quantized_among(subgraphs: Sequence[Subgraph], names: Collection[str]) -> Iterator[str]:
    for record in (record for graph in subgraphs for record in graph.operators if record.name in names):
        if record.outputs and record.outputs[0].type_name in ("int8", "uint8", "int16"):
            yield record.name
