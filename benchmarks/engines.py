"""Each engine, loaded with a model and its inputs, as a function that runs it once."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import aot
from aot.compiler import Compilation, compile_model
from aot.harness.build import Build, Workspace
from aot.harness.runners import LibraryRunner
from aot.harness.samples import samples_for
from aot.options import Options

# Neither runtime may report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

Once = Callable[[], object]


@dataclass(frozen=True)
class Subject:
    name: str
    path: Path
    inputs: dict[str, np.ndarray]
    fixed: list[str]
    """Inputs that aotc is given at compile time."""

    @classmethod
    def read(cls, path: Path) -> "Subject":
        """NAME/model.onnx takes its inputs from test_data_set_0 beside it. Any other model gets seeded ones."""
        in_folder = path.name == "model.onnx"
        name, settings = path.parent.name if in_folder else path.stem, path.with_name("case.json")
        files = sorted(path.parent.glob("test_data_set_0/input_*.pb"), key=lambda file: int(file.stem[6:]))
        if not (in_folder and files):
            return cls(name, path, samples_for(compile_model(path, Options()), (), 0, 1)[0].inputs, [])
        graph = onnx.load(path, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        names = [value.name for value in graph.input if value.name not in weights]
        tensors = zip(names, map(onnx.load_tensor, files), strict=True)
        inputs = {tensor.name or default: numpy_helper.to_array(tensor) for default, tensor in tensors}
        return cls(name, path, inputs, json.loads(settings.read_text()).get("const", []) if settings.exists() else [])

    def with_known_shapes(self) -> onnx.ModelProto:
        """So that the other engines know as much as aotc."""
        model = onnx.load(self.path)
        model.ir_version = max(model.ir_version, 4)  # before that, every weight had to be an input
        model.graph.ClearField("input")
        model.graph.ClearField("value_info")
        for name, array in self.inputs.items():
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, array.shape))
        return model


def find_models(paths: list[Path]) -> list[Path]:
    def inside(folder: Path) -> list[Path]:
        return sorted([*folder.glob("*.onnx"), *folder.glob("*/model.onnx")])

    return [model for path in paths for model in (inside(path) if path.is_dir() else [path])]


def verified(subject: Subject, target: str, threads: int = 1) -> tuple[Compilation, dict[str, np.ndarray]]:
    """The code, and the inputs that it takes at run time. Code that does not verify is not worth measuring."""
    consts = {name: subject.inputs[name].tolist() for name in subject.fixed}
    inputs = {name: array for name, array in subject.inputs.items() if name not in consts}
    shapes = {name: array.shape for name, array in inputs.items()}
    options = {"target": target, "threads": threads, "shapes": shapes, "consts": consts}
    if not (result := aot.verify(subject.path, inputs=inputs, **options)):
        raise SystemExit(f"{subject.name} does not verify: {result.fault}")
    return compile_model(subject.path, Options(**options)), inputs


def aotc(subject: Subject, threads: int, target: str = "native") -> Once:
    compilation, inputs = verified(subject, target, threads)
    library = LibraryRunner(Workspace(compilation, Build()))
    library(inputs)
    return library.again


def onnxruntime(subject: Subject, threads: int) -> Once | None:
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 4
    settings.add_session_config_entry("session.force_spinning_stop", "1")  # or it spins during the others' turns
    try:
        session = ort.InferenceSession(subject.with_known_shapes().SerializeToString(), settings)
    except ort.capi.onnxruntime_pybind11_state.Fail:  # it also checks branches that these shapes never take
        session = ort.InferenceSession(subject.path, settings)
    if any(not output.type.startswith("tensor") for output in session.get_outputs()):
        return lambda: session.run(None, subject.inputs)
    bound = session.io_binding()
    for name, array in subject.inputs.items():
        bound.bind_cpu_input(name, array)
    for output in session.get_outputs():
        bound.bind_output(output.name)
    return partial(session._sess.run_with_iobinding, bound._iobinding, None)  # below its Python wrapper


def openvino(subject: Subject, threads: int) -> Once | None:
    import openvino as ov

    core = ov.Core()
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    try:
        model = core.read_model(subject.with_known_shapes().SerializeToString())
        request = core.compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False}).create_infer_request()
        request.infer(list(subject.inputs.values()))
    except RuntimeError:
        return None
    return partial(ov._pyopenvino.InferRequest.infer, request, {}, True, False)  # below its Python wrapper


def litert(subject: Subject, threads: int) -> Once | None:
    """Runs NAME.tflite, or source.tflite beside a model.onnx, as LiteRT reads no ONNX."""
    path = subject.path
    twin = path.with_name("source.tflite") if path.name == "model.onnx" else path.with_suffix(".tflite")
    if not twin.exists():
        return None
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(twin), num_threads=threads)
    interpreter.allocate_tensors()
    for slot, array in zip(interpreter.get_input_details(), subject.inputs.values(), strict=True):
        interpreter.set_tensor(slot["index"], array.reshape(slot["shape"]))
    return interpreter.invoke


PEERS = {"onnxruntime": onnxruntime, "OpenVINO": openvino, "LiteRT": litert}
