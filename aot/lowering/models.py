"""Lowers a model: its arguments become buffers, and its graph the steps between them."""

from collections.abc import Sequence
from typing import Literal

import aot.lowering.kernels  # noqa: F401  (they register themselves)
from aot.ir import Model, Value
from aot.ir.strided import Strided
from aot.lowering.graphs import lower_graph
from aot.lowering.program import Buffer, Program, Tensor
from aot.lowering.unrolling import price_of_code
from aot.options import Options
from aot.targets import Target


def _arguments(kind: Literal["input", "output", "state", "extent"], values: Sequence[Value]) -> list[Tensor]:
    return [
        Tensor(Buffer(v.nbytes, kind, v.dtype.itemsize, position, name=v.name), v.dtype, Strided.dense(v.shape))
        for position, v in enumerate(values)
    ]


def _buffers(tensors: Sequence[Tensor]) -> list[Buffer]:
    return [tensor.buffer for tensor in tensors]


def lower(model: Model, options: Options, target: Target) -> Program:
    graph = model.graph
    inputs = _arguments("input", graph.inputs[: len(model.inputs)])
    states = _arguments("state", graph.inputs[len(model.inputs) :])
    outputs = _arguments("output", graph.outputs[: len(model.outputs)])
    extents = _arguments("extent", graph.outputs[len(outputs) + len(states) :])
    price = price_of_code(graph, options)
    steps = lower_graph(graph, [*inputs, *states], [*outputs, *states, *extents], options, target, price)
    return Program(
        model, target, steps, _buffers(inputs), _buffers(outputs), _buffers(states), _buffers(extents), graph
    )
