"""From an ONNX file to a model in the graph IR."""

from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from aot import ops
from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.interface import build_model
from aot.frontend.common.names import paired_states
from aot.frontend.common.packing import required
from aot.frontend.common.precision import in_float32
from aot.frontend.common.symbols import Symbols, symbols
from aot.frontend.common.values import Bounded, Item, by_axis, with_extents
from aot.frontend.onnx.files import read_model
from aot.frontend.onnx.inputs import GraphInputs
from aot.frontend.onnx.library import OperatorLibrary, UnsupportedError, opsets_of
from aot.frontend.onnx.order import needed_nodes
from aot.frontend.onnx.scope import Scope
from aot.intervals import span
from aot.ir import Graph, Model, constant
from aot.ir.expr import Expr
from aot.ir.types import I64
from aot.options import Options

_NO_ROUNDING_CHOICE = "--rounding is for .tflite files, and has no effect here: an ONNX model always rounds once"


def import_model(source: Path | str | ModelProto, options: Options) -> Model:
    proto = read_model(source)
    path = Path() if isinstance(source, ModelProto) else Path(source)
    options = _with_states_paired(proto, options)
    library = OperatorLibrary(proto, options, path, counts_loops=True)

    def uncounted() -> Model | None:
        """A model that compiles without counting its loops' trips has the signature that it has that way."""
        try:
            return (
                _import(proto, OperatorLibrary(proto, options, path, counts_loops=False))
                if library.loops_counted
                else None
            )
        except CompileError:
            return None

    try:
        model = _import(proto, library)
    except CompileError:
        if plain := uncounted():
            return plain
        raise
    return _with_signature_of(model, uncounted() or model)


def _with_states_paired(proto: ModelProto, options: Options) -> Options:
    outputs, inputs = ([str(value.name) for value in side] for side in (proto.graph.output, proto.graph.input))
    return replace(options, states=paired_states(options.states, outputs, inputs))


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


def _import(proto: ModelProto, library: OperatorLibrary) -> Model:
    """What the sizes must satisfy also bounds them, so an import that finds conditions is made again with those."""
    conditions: list[Expr] = []
    nodes_before = library.nodes_imported
    for _ in range(2):
        library.nodes_imported, inputs = nodes_before, GraphInputs(proto.graph, library.options)
        with Symbols(list(inputs.dimensions.values()), conditions).in_use() as found:
            model = _import_once(proto, library, inputs)
        if not (conditions := found.conditions):
            break
    return model


def _import_once(proto: ModelProto, library: OperatorLibrary, inputs: GraphInputs) -> Model:
    options = library.options
    opsets = opsets_of(proto.opset_import)
    outputs = _output_names(proto, options)
    names = [*outputs, *options.states]
    try:
        results = Scope(library, opsets).run_graph(proto.graph, inputs.items(), names)
    except UnsupportedError as first:
        # Looking only now lets an unsupported operator sit in a branch that is never taken.
        raise library.unsupported(needed_nodes(proto.graph.node, names), opsets) or first from None
    updates = dict(zip(options.states, results[len(outputs) :], strict=True))
    given = [(name, _as_declared(proto, name, item)) for name, item in zip(outputs, results, strict=False)]
    notes = [*inputs.notes, _NO_ROUNDING_CHOICE] if options.rounding else inputs.notes
    model = build_model(inputs.arguments, given, updates, notes, options, axes=inputs.axes)
    limits.check_graph(model.graph)
    return replace(model, graph=in_float32(model.graph))


def _as_declared(proto: ModelProto, name: str, item: Item) -> Item:
    """An output with the fixed sizes that the file declares, where the data decides them. Others fail the run."""
    if not symbols().trusts_declared_shapes or not isinstance(item, Bounded):
        return item
    dims = next((info.type.tensor_type.shape.dim for info in proto.graph.output if info.name == name), ())
    whole, extents = item.tensor, list(item.extents)
    for axis, extent in by_axis(item.extents).items() if len(dims) == item.rank else ():
        if (
            0 < (size := dims[axis].dim_value) <= item.shape[axis]
            and span(extent)[0] <= size
            and not symbols().is_given(extent)
        ):
            with ops.standing_for([f"output {name!r}"]):
                fits = ops.scalar("eq", extent, constant(size, I64))
                whole = required(ops.slice_axis(whole, axis, 0, size), fits, f"axis {axis} never has {size} entries")
            extents[axis] = None
    return with_extents(whole, extents)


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
