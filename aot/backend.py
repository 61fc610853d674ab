"""ONNX's backend interface, on compiled C. `onnx.backend.test.BackendTest` takes this module."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from aot import api
from aot.errors import CompileError
from aot.frontend.common.names import element_name
from aot.frontend.common.node import NotConstantError
from aot.frontend.common.regions import inputs_behind
from aot.ir import Array

__all__ = ["Backend", "prepare", "run_model", "run_node", "supports_device"]

_MAX_ITERATIONS = 1024
_BUILD_OPTIONS = ("cc", "cflags", "link", "sanitize")
_Run = Callable[[Mapping[str, Array]], Mapping[str, Array]]


class _Prepared(base.BackendRep):
    """Compiles when it first meets a set of input shapes. An input is fixed only if a shape depends on its value."""

    def __init__(self, model: ModelProto, options: dict[str, Any]) -> None:
        self._model = model
        self._build = {name: options.pop(name) for name in _BUILD_OPTIONS if name in options}
        self._options = {"max_iterations": _MAX_ITERATIONS, **options}
        self._fixed: set[str] = set()
        self._built: dict[object, _Run] = {}
        stored = {tensor.name for tensor in model.graph.initializer}
        self._names = [info.name for info in model.graph.input if info.name not in stored]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs in graph order or by name. A sequence is a list, and an empty optional is None."""
        tensors, empty = _flattened(self._named(inputs))
        while True:
            try:
                run = self._compiled(tensors, empty)
                break
            except NotConstantError as error:
                deciding = tensors.keys() & set(inputs_behind(error.value)) - self._fixed
                if not deciding:
                    raise
                self._fixed |= deciding
        results = run({name: array for name, array in tensors.items() if name not in self._fixed})
        infos = self._model.graph.output
        outputs: list[Any] = [_output(info, results) for info in infos]
        return base.namedtupledict("Outputs", [info.name for info in infos])(*outputs)

    def _named(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        listed = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if len(listed) != len(self._names):
            raise CompileError(f"the model takes the inputs {self._names}, and is given {len(listed)}")
        return dict(zip(self._names, listed, strict=True))

    def _compiled(self, tensors: Mapping[str, Array], empty: Mapping[str, Any]) -> _Run:
        consts = {name: array for name, array in tensors.items() if name in self._fixed}
        shapes = {name: array.shape for name, array in tensors.items() if name not in consts}
        key = repr((shapes, empty)), *((name, array.shape, array.tobytes()) for name, array in consts.items())
        if key not in self._built:
            compiled = api.compile(self._model, shapes=shapes, consts={**consts, **empty}, **self._options)
            self._built[key] = compiled.load(**self._build)
        return self._built[key]


def _flattened(inputs: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
    """Each tensor under the name of its argument, and the inputs that hold none."""
    tensors: dict[str, Array] = {}
    empty = {}
    for name, given in inputs.items():
        if given is None or (isinstance(given, list) and not given):
            empty[name] = given
        elif isinstance(given, list):
            tensors |= {element_name(name, position): np.asarray(item) for position, item in enumerate(given)}
        else:
            tensors[name] = np.asarray(given)
    return tensors, empty


def _output(info: ValueInfoProto, results: Mapping[str, Array]) -> Array | list[Array] | None:
    if info.name in results:
        return results[info.name]
    items: list[Array] = []
    while (name := element_name(info.name, len(items))) in results:
        items.append(results[name])
    return None if not items and info.type.HasField("optional_type") else items


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
        """Keyword arguments are those of `aot.compile` and of `Compiled.load`, but for `shapes` and `consts`."""
        if not cls.supports_device(device):
            raise CompileError(f"the device is {device!r}, and must be CPU")
        return _Prepared(model, kwargs)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes a tensor for each input that the node names. `opset_version` defaults to the newest."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in arrays.items()}
        infos = [helper.make_tensor_value_info(name, types[name], array.shape) for name, array in arrays.items()]
        graph = helper.make_graph([node], "node", infos, [ValueInfoProto(name=name) for name in node.output if name])
        newest = defs.onnx_ml_opset_version() if node.domain == defs.ONNX_ML_DOMAIN else defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs)


prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
supports_device = Backend.supports_device
