"""Holds a quantised model to one step per layer against ONNX's meaning.

Either neighbour of a rounding tie is right, but later layers can magnify the choice without limit. So each layer
is judged alone, on the quantised inputs that the compiled model really gave it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Model, Port, Value
from aot.reference import run_node


@dataclass(frozen=True)
class LayerDifference:
    node: str
    steps: int
    """The largest distance from ONNX's result."""
    share: float
    """Of the elements, those that differ at all."""

    @staticmethod
    def between(node: str, ours: Array, theirs: Array) -> "LayerDifference":
        distance = np.abs(ours.astype(np.int64) - theirs.astype(np.int64))
        return LayerDifference(node, int(distance.max()), float(np.mean(distance > 0)))


@dataclass(frozen=True)
class Followed:
    layers: list[LayerDifference]
    outputs: list[Array]
    """ONNX's outputs, given the compiled model's choice in every layer."""
    own: dict[Value, Array]
    """ONNX's result for each layer."""

    @property
    def faults(self) -> list[LayerDifference]:
        return [layer for layer in self.layers if layer.steps > 1]


def made_by(value: Value, scalar_op: str) -> bool:
    while isinstance(value.node, ops.View):
        value = value.node.inputs[0]
    return isinstance(value.node, ops.Map) and value.node.expr.op == scalar_op


def quantized_values(graph: Graph) -> list[Value]:
    maps = (node for node in graph.nodes if isinstance(node, ops.Map) and not node.output.static)
    return [node.output for node in maps if node.expr.op == "quantize"]


def with_layer_outputs(model: Model) -> Model:
    """An imported model, with each quantised tensor as a further output."""
    graph, count = model.graph, len(model.outputs)
    values = quantized_values(graph)
    taken = {port.name for port in model.outputs}
    prefix = "layer" + "_" * max(map(len, taken), default=0)
    ports = [Port(f"{prefix}{number}", value.type) for number, value in enumerate(values)]
    outputs = (*graph.outputs[:count], *values, *graph.outputs[count:])
    return replace(model, graph=Graph(graph.inputs, outputs), outputs=(*model.outputs, *ports))


def follow_layers(model: Model, inputs: Sequence[Array], produced: Sequence[Array]) -> Followed:
    """`produced` is what `with_layer_outputs(model)`, once compiled, gives for `inputs`."""
    graph = model.graph
    chosen = dict(zip(quantized_values(graph), produced[len(model.outputs) :], strict=False))
    values = {value: np.asarray(array) for value, array in zip(graph.inputs, inputs, strict=True)}

    def read(value: Value) -> Array:
        return values[value] if value.data is None else value.data

    layers, own = [], {}
    for node in graph.nodes:
        for value, result in zip(node.outputs, run_node(node, [read(x) for x in node.inputs]), strict=True):
            values[value] = chosen.get(value, result)
            if value in chosen and value.size:
                layers.append(LayerDifference.between(", ".join(node.origin), chosen[value], result))
                own[value] = result
    return Followed(layers, [read(value) for value in graph.outputs], own)
