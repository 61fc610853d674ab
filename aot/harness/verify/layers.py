"""Comparisons inside a model, tensor by tensor."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from aot import ops, reference
from aot.compiler import Compilation, ModelSource
from aot.errors import CompileError
from aot.frontend import import_model
from aot.harness.conversions import as_float
from aot.harness.onnx_runtime import OnnxRuntime
from aot.harness.probes import built, is_counterpart, named_values, node_of, optimized
from aot.harness.verify.metrics import Comparison, Tolerance, compare
from aot.harness.verify.quantized import made_by
from aot.harness.verify.verification import VerifyRequest
from aot.ir import Array, Graph, Port, Value
from aot.ir.types import is_float
from aot.samples.ranges import corner


def each_tensor(
    source: ModelSource, compilation: Compilation, calls: Sequence[Sequence[Array]], request: VerifyRequest
) -> list[Comparison]:
    """Builds the model again with every ONNX tensor as an output."""
    graph = compilation.imported.graph
    values = named_values(graph)
    if request.against == "onnxruntime":
        oracle = OnnxRuntime(source, compilation, inner=list(values))
        results = [oracle.run(arguments) for arguments in calls]
        values = {
            name: values[name]
            for name in oracle.inner
            if all(is_counterpart(result[name], values[name], compilation.imported) for result in results)
        }
    else:
        traces = (reference.trace(graph, arguments) for arguments in calls)
        results = [{name: trace[value] for name, value in values.items()} for trace in traces]
    if not values:
        return []
    run = built(compilation, optimized(compilation, Graph(graph.inputs, tuple(values.values()))), request.build)
    actual = [
        [corner(backing, wanted[name].shape) for backing, name in zip(run(arguments), values, strict=True)]
        for arguments, wanted in zip(calls, results, strict=True)
    ]
    return [
        compare(node_of(value), [got[k] for got in actual], [wanted[name] for wanted in results], request.tolerance)
        for k, (name, value) in enumerate(values.items())
    ]


def against_float(
    compilation: Compilation, source: ModelSource, runs: Sequence[tuple[Sequence[Array], Sequence[Array]]]
) -> tuple[list[list[Array]], list[Comparison]]:
    """The float original's outputs in each run, and a comparison of the tensors that have the same name in both."""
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
    outputs = []
    tensors: dict[str, list[tuple[Array, Array]]] = {name: [] for name in pairs}
    for arguments, got in runs:
        given = zip(arguments, ports, original.graph.inputs, strict=True)
        floats = [(as_float(a, port) if is_float(v.dtype) else a).astype(v.dtype) for a, port, v in given]
        wanted, have = reference.trace(original.graph, floats), reference.trace(quantized.graph, arguments)
        outputs.append([wanted.get(value, array) for value, array in zip(original.graph.outputs, got, strict=False)])
        for name, (value, counterpart) in pairs.items():
            tensors[name].append((have[value], wanted[counterpart]))

    def compared(name: str, found: Sequence[tuple[Array, Array]]) -> Comparison:
        return compare(name, [pair[0] for pair in found], [pair[1] for pair in found], Tolerance())

    return outputs, [compared(node_of(pairs[name][1]), found) for name, found in tensors.items()]


def _counterparts(graph: Graph, originals: dict[str, Value]) -> dict[str, tuple[Value, Value]]:
    """By the name of a float tensor: what the quantised graph's next layer reads in its place, and itself."""
    found = named_values(graph)
    for node in graph.nodes:
        if isinstance(node, ops.Map) and node.expr.op == "dequantize" and not node.output.static:
            steps = node.inputs[0]
            before = steps.node.inputs[0].name if steps.node and made_by(steps, "quantize") else ""
            found |= dict.fromkeys((before, steps.name.removesuffix("_quantized")), node.output)
    return {
        name: (found[name], value)
        for name, value in originals.items()
        if name in found and found[name].type == value.type
    }
