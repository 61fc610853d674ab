"""Looks at values inside a graph, by making them the outputs of another."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from aot.compiler import Compilation, compile_graph
from aot.harness.build import Build
from aot.harness.devices import TappedProgram
from aot.ir import Array, Graph, Model, Port, Value
from aot.options import Options
from aot.passes import Observer, optimize

Run = Callable[[Sequence[Array]], list[Array]]
"""Takes a graph's inputs and gives its outputs."""


def model_of(graph: Graph) -> Model:
    """The graph as a model that has only inputs and outputs."""
    inputs = tuple(Port(f"x{index}", value.type) for index, value in enumerate(graph.inputs))
    return Model(graph, inputs, tuple(Port(f"y{index}", value.type) for index, value in enumerate(graph.outputs)))


def named_values(graph: Graph) -> dict[str, Value]:
    """The ONNX tensors that are computed at run time, in order."""
    return {value.name: value for node in graph.nodes for value in node.outputs if value.name and not value.static}


def is_counterpart(array: object, value: Value, model: Model) -> bool:
    """Whether another runtime's tensor can be compared with a value, or with a corner of one whose size varies."""
    if not isinstance(array, np.ndarray) or (array.dtype, array.ndim) != (value.dtype, value.rank):
        return False
    return all(np.less_equal(array.shape, value.shape)) if model.dimensions else array.shape == value.shape


def node_of(value: Value) -> str:
    return ", ".join(value.node.origin) if value.node else ""


def optimized(compilation: Compilation, graph: Graph, observe: Observer | None = None) -> Graph:
    return optimize(graph, replace(compilation.options, dump_after=()), compilation.target, observe)


def built(compilation: Compilation, graph: Graph, build: Build) -> Run:
    """The graph as C, with the compilation's kernels but none of its limits on memory."""
    given = compilation.options
    options = Options(optimize=given.optimize, threads=given.threads, custom_ops=given.custom_ops)
    model = model_of(graph)
    runner = TappedProgram(compile_graph(model, options, compilation.target), build)
    names = [port.name for port in model.inputs]
    return lambda arguments: runner.listed(dict(zip(names, arguments, strict=True)))
