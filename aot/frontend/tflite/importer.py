"""From a TensorFlow Lite file to a model in the graph IR."""

from collections.abc import Sequence
from dataclasses import replace
from shlex import quote

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.inputs import checked_size, fixed_input
from aot.frontend.common.interface import build_model
from aot.frontend.common.names import check_names, paired_states
from aot.frontend.common.precision import in_float32
from aot.frontend.common.signals import signal_length
from aot.frontend.tflite.constants import element_type
from aot.frontend.tflite.items import Complex, Handle, TfliteItem, plain
from aot.frontend.tflite.operands import DeclaredTensor, Operand
from aot.frontend.tflite.reader import read_subgraphs
from aot.frontend.tflite.records import Subgraph, TensorRecord
from aot.frontend.tflite.scope import ImportState, Scope
from aot.frontend.tflite.variables import Variables
from aot.ir import Array, Model, Port, TensorType, Value, constant, placeholder
from aot.ir.graph import producers
from aot.ir.types import I8
from aot.ops.core import substituted
from aot.options import Options


def import_model(content: bytes, where: str, options: Options) -> Model:
    subgraphs = read_subgraphs(content, where)
    graph = subgraphs[0]
    sides = ([tensor.name for tensor in side] for side in (graph.outputs, graph.inputs))
    options = replace(options, states=paired_states(options.states, *sides))
    inputs = _inputs(graph, options)
    named = {tensor.name: tensor for tensor in graph.tensors}
    outputs = _output_names(graph, named, options)
    wanted = [named[name] for name in (*outputs, *options.states)]

    variables = Variables()
    shared = ImportState(subgraphs, options, any(value.shape != tensor.shape for tensor, value in inputs.items()))
    with ops.standing_for(["the inputs"]):
        held = {tensor: DeclaredTensor(tensor).held(value) for tensor, value in inputs.items()}
    items = Scope(shared, variables).run(graph, held, wanted)
    with ops.standing_for(["the outputs"]):
        results = [_stored(tensor, item) for tensor, item in zip(wanted, items, strict=True)]
    results, kept = _with_variables(results, variables)

    model = build_model(
        [value for value in inputs.values() if not value.static],
        list(zip(outputs, results, strict=False)),
        dict(zip(options.states, results[len(outputs) :], strict=True)),
        [*_notes(graph, named, options), *_rounding_notes(subgraphs, options)],
        options,
        grids={tensor.name: grid for tensor in (*inputs, *wanted) if (grid := DeclaredTensor(tensor).grid)},
        variables=kept,
    )
    limits.check_graph(model.graph)
    return replace(model, graph=in_float32(model.graph))


def _inputs(graph: Subgraph, options: Options) -> dict[TensorRecord, Value]:
    names = dict.fromkeys(tensor.name for tensor in graph.inputs)
    if len(names) < len(graph.inputs):
        raise CompileError("the graph lists an input twice; convert or download the model again")
    check_names("--shape", options.shapes, names, "input")
    check_names("--const", options.consts, names, "input")
    if options.has_ranges:
        raise CompileError("a TensorFlow Lite model cannot take a range of sizes; give one size, or convert it to ONNX")
    if options.dims:
        raise CompileError("--dim: a TensorFlow Lite model has no names for its dimensions; use --shape")
    return {tensor: _input(tensor, options) for tensor in graph.inputs}


def _input(tensor: TensorRecord, options: Options) -> Value:
    name, dtype = tensor.name, element_type(tensor)
    declared = [None if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape)]
    if name in options.consts:
        return fixed_input(name, options.consts[name], dtype, declared)
    shape = tuple(options.shapes.get(name, tensor.shape))
    if signal := signal_length(name, [size is None and name not in options.shapes for size in declared], options):
        shape = tuple(signal[1] if axis == signal[0] % len(shape) else size for axis, size in enumerate(shape))
    sizes = tuple(size for size in map(checked_size, shape) if isinstance(size, int))
    if not len(sizes) == len(shape) == len(declared):
        raise CompileError(f"--shape: input {name!r} has the shape {list(tensor.shape)}, and cannot take {list(shape)}")
    limits.check_type(TensorType(dtype, sizes), f"input {name!r}")
    return placeholder(dtype, sizes, name)


def _output_names(graph: Subgraph, named: dict[str, TensorRecord], options: Options) -> list[str]:
    declared = [tensor.name for tensor in graph.outputs]
    for option, names in (("--outputs", options.outputs), ("--state", options.states)):
        for name in names:
            if name not in named:
                listed = ", ".join(map(repr, declared))
                raise CompileError(f"{option}: the model has no tensor {name!r}; its outputs are {listed}")
    if not declared and not options.outputs:
        raise CompileError("the graph has no outputs; choose some with --outputs")
    return list(options.outputs) or [name for name in declared if name not in options.states]


def _stored(tensor: TensorRecord, item: TfliteItem) -> Value:
    if isinstance(item, Handle | Complex):
        raise CompileError(f"the output {tensor.name!r} is {tensor.type_name}, so C cannot pass it")
    stored = Operand(tensor, plain(item)).stored
    stored.name = stored.name or tensor.name
    return stored


def _first_value(variables: Variables, handle: Handle) -> Array:
    entry, declared = variables.entries[handle], variables.declared[handle]
    if handle not in variables.initial:
        return np.full(entry.shape, declared.zero_point if entry.dtype == I8 else 0, entry.dtype)
    data = variables.initial[handle]
    if (data.dtype, data.size) != (entry.dtype, entry.size):
        raise CompileError(f"the variable {handle.name!r} is {entry.type}, and starts as {constant(data).type}")
    return data.reshape(entry.shape)


def _with_variables(
    results: Sequence[Value], variables: Variables
) -> tuple[list[Value], list[tuple[Port, Value, Value]]]:
    """A variable that is never written is a constant. Of the others, those that the results depend on are state."""
    for handle, entry in variables.entries.items():
        limits.check_type(entry.type, f"the variable {handle.name!r}")
    written = variables.written
    fixed = {
        entry: constant(_first_value(variables, handle))
        for handle, entry in variables.entries.items()
        if handle not in written
    }
    values = substituted([*results, *(variables.current[handle] for handle in written)], fixed)
    results, updates = values[: len(results)], dict(zip(written, values[len(results) :], strict=True))

    needed: list[Handle] = []
    while True:
        roots = [*results, *(updates[handle] for handle in needed)]
        read = {*roots, *(operand for node in producers(roots) for operand in node.inputs)}
        found = [handle for handle in written if variables.entries[handle] in read]
        if found == needed:
            break
        needed = found
    entries = [variables.entries[handle] for handle in needed]
    ports = [Port(x.name, x.type, initial=_first_value(variables, h)) for h, x in zip(needed, entries, strict=True)]
    return list(results), list(zip(ports, entries, map(updates.__getitem__, needed), strict=True))


def _notes(graph: Subgraph, named: dict[str, TensorRecord], options: Options) -> list[str]:
    notes, settled = [], (*options.shapes, *options.consts, *options.streams)
    for tensor in graph.inputs:
        if any(tensor.open_axes) and tensor.name not in settled:  # a batch of 1 is usual
            example = quote(f"{tensor.name}={','.join(map(str, tensor.shape))}")
            notes.append(f"{tensor.name!r} has open dimensions, taken as in --shape {example}")
    for output, name in options.states.items():
        if name in named and DeclaredTensor(named[output]).grid != DeclaredTensor(named[name]).grid:
            notes.append(f"{output!r} is copied to {name!r} as it is, although their scales or zero points differ")
    return notes


def _rounding_notes(subgraphs: Sequence[Subgraph], options: Options) -> list[str]:
    if not options.rounding or any(tensor.quantization for graph in subgraphs for tensor in graph.tensors):
        return []
    return ["--rounding has no effect here, as the file has no quantised tensor"]
