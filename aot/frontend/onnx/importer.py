"""From an ONNX file to a model in the graph IR."""

from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.interface import build_model
from aot.frontend.common.precision import in_float32
from aot.frontend.onnx.files import read_model
from aot.frontend.onnx.inputs import Inputs
from aot.frontend.onnx.library import Library, UnsupportedError, opsets_of
from aot.frontend.onnx.order import needed_nodes
from aot.frontend.onnx.scope import Scope
from aot.ir import Graph, Model, constant
from aot.ir.types import I64
from aot.options import Options


def import_model(source: Path | str | ModelProto, options: Options) -> Model:
    proto = read_model(source)
    path = Path() if isinstance(source, ModelProto) else Path(source)
    library = Library(proto, options, path, counts_loops=True)

    def uncounted() -> Model | None:
        """A model that compiles without counting its loops' trips has the signature that it has that way."""
        try:
            return _import(proto, Library(proto, options, path, counts_loops=False)) if library.loops_counted else None
        except CompileError:
            return None

    try:
        model = _import(proto, library)
    except CompileError:
        if plain := uncounted():
            return plain
        raise
    return _with_signature_of(model, uncounted() or model)


def _with_signature_of(model: Model, other: Model) -> Model:
    """Outputs of a fixed size get the shape arguments that they have in another import of the same file."""
    if model is other:
        return model
    pairs = list(zip(model.outputs, other.outputs, strict=False))
    if len(model.outputs) != len(other.outputs) or any(port.bounded and not wanted.bounded for port, wanted in pairs):
        return other
    results = model.graph.outputs[: len(model.outputs) + len(model.states)]
    found = iter(model.graph.outputs[len(results) :])
    shapes = [
        next(found) if port.bounded else constant(port.type.shape, I64) for port, wanted in pairs if wanted.bounded
    ]
    ports = tuple(replace(port, bounded=wanted.bounded) for port, wanted in pairs)
    return replace(model, graph=Graph(model.graph.inputs, (*results, *shapes)), outputs=ports)


def _import(proto: ModelProto, library: Library) -> Model:
    options = library.options
    opsets = opsets_of(proto.opset_import)
    outputs = _output_names(proto, options)
    names = [*outputs, *options.states]
    inputs = Inputs(proto.graph, options)
    try:
        results = Scope(library, opsets).run_graph(proto.graph, inputs.items, names)
    except UnsupportedError as first:
        # Looking only now lets an unsupported operator sit in a branch that is never taken.
        raise library.unsupported(needed_nodes(proto.graph.node, names), opsets) or first from None
    updates = dict(zip(options.states, results[len(outputs) :], strict=True))
    model = build_model(inputs.arguments, list(zip(outputs, results, strict=False)), updates, inputs.notes, options)
    for node in model.graph.all_nodes():  # an operator's builder may make tensors far larger than its result
        for value in node.outputs:
            limits.check_size(value.type, ", ".join(node.origin))
    return replace(model, graph=in_float32(model.graph))


def _output_names(proto: ModelProto, options: Options) -> list[str]:
    graph = proto.graph
    tensors = {name for node in graph.node for name in node.output if name} | {value.name for value in graph.input}
    for option, names in (("--outputs", options.outputs), ("--state", options.states)):
        for name in names:
            if name not in tensors:
                outputs = ", ".join(repr(value.name) for value in graph.output)
                raise CompileError(f"{option}: the model has no tensor {name!r}; its outputs are {outputs}")
    names = list(options.outputs) or [value.name for value in graph.output]
    if not names or not all(isinstance(name, str) for name in names):
        raise CompileError("the graph has no outputs with a name in UTF-8; choose some with --outputs")
    return [name for name in names if name in options.outputs or name not in options.states]
