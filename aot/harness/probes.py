"""Runs graphs frame by frame, in numpy or as C, to look at any of their values."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from aot.compiler import Compilation, compile_graph
from aot.harness.build import Build
from aot.harness.runners import load_watched
from aot.harness.samples import first_states
from aot.ir import Array, Graph, Model, Port, Value
from aot.options import Options
from aot.passes import Observer, optimize

Run = Callable[[Sequence[Array]], list[Array]]
"""Takes a graph's inputs and gives its outputs."""


class Stream:
    """Carries a model's state from one run of its graph to the next, as the generated C does."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.states = first_states(model)

    def arguments(self, inputs: dict[str, Array]) -> list[Array]:
        return [*inputs.values(), *self.states]

    def advance(self, results: Sequence[Array]) -> list[Array]:
        """Takes all that the graph gave, and returns the model's outputs in their true shapes."""
        count, states = len(self.model.outputs), len(self.states)
        self.states, shapes = list(results[count : count + states]), iter(results[count + states :])
        outputs = list(results[:count])
        for index, port in enumerate(self.model.outputs):
            if port.bounded:
                shape = next(shapes)
                outputs[index] = outputs[index].reshape(-1)[: shape.prod()].reshape(shape)
        return outputs


def plain(graph: Graph) -> Model:
    """The graph as a model that has only inputs and outputs."""
    inputs = tuple(Port(f"x{index}", value.type) for index, value in enumerate(graph.inputs))
    return Model(graph, inputs, tuple(Port(f"y{index}", value.type) for index, value in enumerate(graph.outputs)))


def named_values(graph: Graph) -> dict[str, Value]:
    """The ONNX tensors that are computed at run time, in order."""
    return {value.name: value for node in graph.nodes for value in node.outputs if value.name and not value.static}


def node_of(value: Value) -> str:
    return ", ".join(value.node.origin) if value.node else ""


def optimized(compilation: Compilation, graph: Graph, observe: Observer | None = None) -> Graph:
    return optimize(graph, replace(compilation.options, dump_after=()), compilation.target, observe)


def built(compilation: Compilation, graph: Graph, build: Build, *, reuse_memory: bool = True) -> Run:
    """The graph as C, with the compilation's kernels but none of its limits on memory."""
    given = compilation.options
    options = Options(
        optimize=given.optimize,
        threads=given.threads,
        custom_ops=given.custom_ops,
        debug_memory=None if reuse_memory else "no-reuse",
    )
    model = plain(graph)
    runner = load_watched(compile_graph(model, options, compilation.target), build)
    names = [port.name for port in model.inputs]
    return lambda arguments: runner.listed(dict(zip(names, arguments, strict=True)))
