"""onnxruntime, which shares no code with aotc, run on the ONNX file itself."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, numpy_helper

from aot.compiler import Compilation, ModelSource
from aot.errors import CompileError
from aot.frontend import load_model
from aot.harness.conversions import as_c_gives, as_file_takes
from aot.harness.devices import Answer
from aot.ir import Array, DType
from aot.ir.types import is_float
from aot.samples.ranges import as_states, true_arrays

_CUT = " as onnxruntime made it"
_ACCURACY_LEVEL = (
    "the model's accuracy_level lets onnxruntime narrow the inputs of MatMulNBits, and without it the two agree"
)
_WEIGHT_INPUTS = {"QLinearConv": (3, 5), "QLinearMatMul": (3, 5), "QGemm": (3, 5), "MatMulInteger": (1, 3)}
"""Where integer products take their weights, and the weights' zero point."""


def plain_session(model: ModelProto) -> Any:
    """onnxruntime with no rewrites of its own, on one thread, and silent."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), settings)


class OnnxRuntime:
    def __init__(
        self,
        source: ModelSource,
        compilation: Compilation,
        inner: Sequence[str] = (),
        cut: Sequence[str] = (),
        *,
        shortcuts: bool = False,
    ) -> None:
        """Also gives the `inner` tensors. Those in `cut` are given too, but their readers get what the caller feeds.

        Without `shortcuts`, it computes in full precision where the model would allow it less.
        """
        self.options, self.model = compilation.options, compilation.imported
        proto = ModelProto()
        proto.CopyFrom(load_model(source if isinstance(source, ModelProto) else Path(source)))
        graph = proto.graph
        levels = [
            level for node in graph.node for level in node.attribute if level.name == "accuracy_level" and level.i > 1
        ]
        self.shortcuts = [_ACCURACY_LEVEL] if levels else []
        for level in () if shortcuts else levels:
            level.i = 0
        made = {name for node in graph.node for name in node.output}
        self.inner, self.cut = ([name for name in names if name in made] for names in (inner, cut))
        for node in graph.node:
            node.output[:] = [name + _CUT if name in cut else name for name in node.output]
        types = {value.name: value.type for node in self.model.graph.nodes for value in node.outputs}
        types |= {value.name: value.type for value in self.model.graph.inputs}
        _make_weights_unsigned(graph, {name for name, type_ in types.items() if type_.dtype == np.uint8})
        for name in self.cut:
            element = onnx.helper.np_dtype_to_tensor_dtype(types[name].dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, None))
        updates = [port.update for port in self.model.states if port.update]
        outputs = self.options.outputs or [each.name for each in graph.output if each.name not in updates]
        self.results = [*outputs, *updates]
        self.wanted = list(dict.fromkeys([*self.results, *self.inner, *(name + _CUT for name in self.cut)]))
        del graph.output[:], graph.value_info[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.wanted)
        self.dtypes = {value.name: self._dtype(value) for value in graph.input}
        ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.input}
        for value in graph.input:  # --shape may have overridden a declared 0
            for dim in value.type.tensor_type.shape.dim:
                if dim.HasField("dim_value") and not dim.dim_value:
                    dim.Clear()
        self.consts = {k: np.array(v, self.dtypes[k], ndmin=ranks[k]) for k, v in self.options.consts.items()}
        try:
            self.session = plain_session(proto)
        except ImportError:
            raise CompileError("--against onnxruntime needs that package: pip install onnxruntime") from None
        except Exception as error:  # its errors have no common base
            raise _unable("load the model", error) from None

    def _dtype(self, value: onnx.ValueInfoProto) -> DType:
        if not value.type.HasField("tensor_type"):
            raise _unable(f"be given the input {value.name!r}, which is not a tensor")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if value.name in self.options.pixels and not is_float(dtype):
            raise _unable(f"be given --pixels for the integer input {value.name!r}")
        return dtype

    def run(self, arguments: Sequence[Array], cut: Mapping[str, Array] | None = None) -> dict[str, Any]:
        """Takes the inputs and states as the C does. Gives tensors by name, as onnxruntime does."""
        feeds = dict(self.consts)
        for port, array in true_arrays(self.model, arguments):
            feeds[port.name] = as_file_takes(port, array, self.dtypes[port.name], self.options)
        feeds |= {name: cut[name] for name in self.cut} if cut else {}
        try:
            return dict(zip(self.wanted, self.session.run(self.wanted, feeds), strict=True))
        except Exception as error:
            raise _unable("run the model", error) from None

    def own(self, results: Mapping[str, Any]) -> dict[str, Array]:
        """What onnxruntime made of each tensor that was cut."""
        return {name: results[name + _CUT] for name in self.cut}

    def answer(self, results: Mapping[str, Any]) -> Answer:
        """The outputs and next states, as the C gives them."""
        arrays = [array for name in self.results for array in _tensors(results[name])]
        ports = (*self.model.outputs, *(port for port in self.model.states if port.update))
        given = [as_c_gives(port, array, self.options) for port, array in zip(ports, arrays, strict=True)]
        return Answer(given[: len(self.model.outputs)], as_states(self.model, given[len(self.model.outputs) :]))


def _unable(what: str, error: Exception | None = None) -> CompileError:
    return CompileError(f"onnxruntime cannot {what}; use --against reference" + f". It says: {error}" * bool(error))


def _make_weights_unsigned(graph: onnx.GraphProto, unsigned: set[str]) -> None:
    """On x86 without VNNI, onnxruntime's uint8 x int8 sums saturate. Adding 128 to weights and zero point is exact."""
    signed = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT8}
    for number, node in enumerate(graph.node):
        if node.op_type not in _WEIGHT_INPUTS or node.input[0] not in unsigned:
            continue
        weights, zero_point = _WEIGHT_INPUTS[node.op_type]
        node.input.extend([""] * (zero_point + 1 - len(node.input)))
        if node.input[weights] in signed and node.input[zero_point] in (*signed, ""):
            for index in (weights, zero_point):
                array = numpy_helper.to_array(signed[node.input[index]]) if node.input[index] else np.zeros(())
                node.input[index] = f"input {index} of node {number}, unsigned"
                shifted = np.asarray(array.astype(np.int16) + 128, np.uint8)
                graph.initializer.append(numpy_helper.from_array(shifted, node.input[index]))


def _tensors(result: Any) -> list[Array]:
    """A sequence is its elements, and ZipMap's list of dicts is one tensor."""
    if not isinstance(result, list):
        return [] if result is None else [result]
    if result and isinstance(result[0], dict):
        return [np.array([list(row.values()) for row in result], np.float32)]
    return result
