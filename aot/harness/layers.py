"""Comparisons inside a model, tensor by tensor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

from aot import ops, reference
from aot.compiler import Compilation, ModelSource
from aot.errors import CompileError
from aot.frontend import import_model
from aot.harness.diagnosis import Fault
from aot.harness.metrics import Comparison, Tolerance, compare
from aot.harness.oracle import OnnxRuntime, dequantized
from aot.harness.probes import Run, built, named_values, node_of, optimized
from aot.harness.quantized import Layer, follow_layers, with_layer_outputs
from aot.harness.verification import Request
from aot.ir import Array, Graph, Port, Value
from aot.ir.types import is_float


def each_tensor(
    source: ModelSource, compilation: Compilation, frames: Sequence[Sequence[Array]], request: Request
) -> list[Comparison]:
    """Builds the model again with every ONNX tensor as an output."""
    graph = compilation.imported.graph
    values = named_values(graph)
    if request.against == "onnxruntime":
        oracle = OnnxRuntime(source, compilation, inner=list(values))
        results = [oracle.run(arguments) for arguments in frames]
        values = {name: values[name] for name in oracle.inner if all(_fits(r[name], values[name]) for r in results)}
    else:
        traces = (reference.trace(graph, arguments) for arguments in frames)
        results = [{name: trace[value] for name, value in values.items()} for trace in traces]
    if not values:
        return []
    run = built(compilation, optimized(compilation, Graph(graph.inputs, tuple(values.values()))), request.build)
    actual = [run(arguments) for arguments in frames]
    return [
        compare(node_of(value), [got[k] for got in actual], [wanted[name] for wanted in results], request.tolerance)
        for k, (name, value) in enumerate(values.items())
    ]


def _fits(array: object, value: Value) -> bool:
    return isinstance(array, np.ndarray) and (array.dtype, array.shape) == (value.dtype, value.shape)


def _made_by(value: Value, scalar_op: str) -> bool:
    while isinstance(value.node, ops.View):
        value = value.node.inputs[0]
    return isinstance(value.node, ops.Map) and value.node.expr.op == scalar_op


class Follower:
    """An oracle for a quantised model, which takes the compiled model's side at each rounding tie."""

    def __init__(self, source: ModelSource, compilation: Compilation, request: Request, in_c: bool) -> None:
        self.compilation = compilation
        self.model = imported = compilation.imported
        self.oracle, self.cut = None, {}
        if request.against == "onnxruntime":
            self.cut = {
                name: value for name, value in named_values(imported.graph).items() if _made_by(value, "quantize")
            }
            self.oracle = OnnxRuntime(source, compilation, cut=list(self.cut))
            self.model = replace(imported, outputs=tuple(replace(port, bounded=False) for port in imported.outputs))
        exposed = with_layer_outputs(imported).graph.outputs
        self.graph = optimized(compilation, Graph(imported.graph.inputs, (*exposed, *self.cut.values())))
        self.produce: Run = (
            built(compilation, self.graph, request.build) if in_c else partial(reference.run, self.graph)
        )
        self.seen: list[tuple[Sequence[Array], list[Layer]]] = []

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        produced = self.produce(arguments)
        count = len(produced) - len(self.cut)
        if self.oracle is None:
            followed = follow_layers(self.compilation.imported, arguments, produced[:count])
            self.seen.append((arguments, followed.layers))
            return followed.outputs
        ours = dict(zip(self.cut, produced[count:], strict=True))
        results = self.oracle.run(arguments, ours)
        distances = {name: np.abs(ours[name].astype(np.int64) - own) for name, own in self.oracle.own(results).items()}
        found = [
            Layer(node_of(self.cut[k]), int(d.max()), float(np.mean(d > 0))) for k, d in distances.items() if d.size
        ]
        self.seen.append((arguments, found))
        return self.oracle.outputs(results)

    def worst(self) -> list[Layer]:
        return [
            Layer(runs[0].node, max(run.steps for run in runs), float(np.mean([run.share for run in runs])))
            for runs in zip(*(found for _, found in self.seen), strict=True)
        ]

    def fault(self) -> Fault | None:
        far = ((arguments, layer) for arguments, found in self.seen for layer in found if layer.steps > 1)
        if not (first := next(far, None)):
            return None
        arguments, layer = first
        produced = self.produce(arguments)
        detail = f"it is {layer.steps} steps from the oracle's result, and 1 is allowed"
        if not follow_layers(self.compilation.imported, arguments, produced).faults:
            return Fault("import", "", layer.node, f"{detail}; it agrees with aotc's own reading of the model")
        by_numpy = follow_layers(self.compilation.imported, arguments, reference.run(self.graph, arguments))
        return Fault("pass" if by_numpy.faults else "kernel", "", layer.node, detail)


def against_float(
    compilation: Compilation, source: ModelSource, runs: Sequence[tuple[Sequence[Array], Sequence[Array]]]
) -> tuple[list[Comparison], list[Comparison]]:
    """The C's outputs, and the tensors that have the same name in both models, beside those of the float original."""
    quantized, options = compilation.imported, replace(compilation.options, quantized_io=False)
    original = import_model(source if isinstance(source, ModelProto) else Path(source), options)
    ports = (*quantized.inputs, *quantized.states)

    def shapes(ports: Sequence[Port]) -> list[list[int]]:
        return [list(port.type.shape) for port in ports]

    ours, theirs = shapes((*ports, *quantized.outputs)), shapes((*original.inputs, *original.states, *original.outputs))
    if ours != theirs:
        raise CompileError(
            f"--float-model: its inputs and outputs have the shapes {theirs}, but the model's have {ours}"
        )

    pairs = _counterparts(quantized.graph, named_values(original.graph))
    outputs: list[list[tuple[Array, Array]]] = [[] for _ in quantized.outputs]
    tensors: dict[str, list[tuple[Array, Array]]] = {name: [] for name in pairs}
    for arguments, got in runs:
        given = zip(arguments, ports, original.graph.inputs, strict=True)
        floats = [(dequantized(a, port) if is_float(v.dtype) else a).astype(v.dtype) for a, port, v in given]
        wanted, have = reference.trace(original.graph, floats), reference.trace(quantized.graph, arguments)
        for found, array, port, value in zip(outputs, got, quantized.outputs, original.graph.outputs, strict=False):
            found.append((dequantized(array, port), wanted.get(value, array)))
        for name, (value, counterpart) in pairs.items():
            tensors[name].append((have[value], wanted[counterpart]))

    def compared(name: str, found: Sequence[tuple[Array, Array]]) -> Comparison:
        return compare(name, [pair[0] for pair in found], [pair[1] for pair in found], Tolerance())

    by_output = [compared(port.name, found) for port, found in zip(quantized.outputs, outputs, strict=True)]
    return by_output, [compared(node_of(pairs[name][1]), found) for name, found in tensors.items()]


def _counterparts(graph: Graph, originals: dict[str, Value]) -> dict[str, tuple[Value, Value]]:
    """By the name of a float tensor: what the quantised graph's next layer reads in its place, and itself."""
    found = named_values(graph)
    for node in graph.nodes:
        if isinstance(node, ops.Map) and node.expr.op == "dequantize" and not node.output.static:
            steps = node.inputs[0]
            before = steps.node.inputs[0].name if steps.node and _made_by(steps, "quantize") else ""
            found |= dict.fromkeys((before, steps.name.removesuffix("_quantized")), node.output)
    return {
        name: (found[name], value)
        for name, value in originals.items()
        if name in found and found[name].type == value.type
    }
