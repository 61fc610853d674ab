"""Finds which stage made a wrong answer, and at which node."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from aot import ops, reference
from aot.compiler import Compilation, ModelSource
from aot.errors import CompileError
from aot.harness.build import Build
from aot.harness.metrics import EXACT, Tolerance
from aot.harness.oracle import OnnxRuntime
from aot.harness.probes import Run, built, named_values, node_of, optimized
from aot.ir import Array, Graph, Node
from aot.ir.types import is_float


@dataclass(frozen=True)
class Fault:
    stage: Literal["import", "pass", "kernel", "memory", "run"]
    name: str
    """Of the pass or kernel."""
    node: str
    """The first ONNX node whose value is wrong."""
    detail: str


def up_to(graph: Graph, count: int) -> Graph:
    """The first `count` nodes, giving every value that the rest need."""
    needed = {*graph.outputs, *(value for node in graph.nodes[count:] for value in node.inputs)}
    values = (value for node in graph.nodes[:count] for value in node.outputs)
    return Graph(graph.inputs, tuple(value for value in values if value in needed and not value.static))


def _differs(run: Callable[[], Run], graph: Graph, arguments: Sequence[Array], tolerance: Tolerance) -> bool:
    expected = reference.run(graph, arguments)
    try:
        return bool(expected) and not tolerance.agree(run()(arguments), expected)
    except (reference.RunError, CompileError):  # a wrong status, or a crash
        return True


def _first_wrong(graph: Graph, is_wrong: Callable[[Graph], bool]) -> Node:
    """Cuts the graph short instead of exposing its values, which would keep faulty fusions from happening."""
    last = len(graph.nodes) - 1
    return graph.nodes[bisect_left(range(last), True, key=lambda index: is_wrong(up_to(graph, index + 1)))]


def _kernel_fault(compilation: Compilation, node: Node) -> Fault:
    calls = zip(compilation.plan.calls, compilation.sources.kernels, strict=True)
    kernels = dict.fromkeys(name for call, name in calls if call.origin == node.origin)
    detail = "the C differs from the numpy reference of the optimised graph"
    return Fault("kernel", ", ".join(kernels) or node.op, ", ".join(node.origin), detail)


def blame_import(
    source: ModelSource | None, compilation: Compilation, arguments: Sequence[Array], tolerance: Tolerance
) -> Fault:
    """For C that agrees with the reference, but not with the oracle. With a `source`, the oracle is onnxruntime."""
    detail = "the C agrees with aotc's own reading of the model, which differs from the oracle's"
    if source is not None:
        graph = compilation.imported.graph
        values, ours = named_values(graph), reference.trace(graph, arguments)
        oracle = OnnxRuntime(source, compilation, inner=list(values))
        theirs = oracle.run(arguments)
        for name in oracle.inner:
            comparable = getattr(theirs[name], "shape", None) == values[name].shape
            if comparable and not tolerance.agree([ours[values[name]]], [theirs[name]]):
                return Fault("import", "", node_of(values[name]), detail)
    return Fault("import", "", "", detail)


def blame_integer_kernel(compilation: Compilation, arguments: Sequence[Array], build: Build) -> Fault | None:
    """Holds each node that reads and writes only integers to the reference, on the inputs that the C gave it."""
    graph = compilation.model.graph
    nodes = [
        node
        for node in graph.nodes
        if not isinstance(node, ops.View) and not any(is_float(value.dtype) for value in (*node.inputs, *node.outputs))
    ]
    values = dict.fromkeys(value for node in nodes for value in (*node.inputs, *node.outputs) if value.data is None)
    if not values:
        return None
    made = dict(zip(values, built(compilation, Graph(graph.inputs, tuple(values)), build)(arguments), strict=True))
    for node in nodes:
        operands = [made[value] if value.data is None else value.data for value in node.inputs]
        if not EXACT.agree([made[value] for value in node.outputs], reference.run_node(node, operands)):
            return _kernel_fault(compilation, node)
    return None


def blame_pass(compilation: Compilation, arguments: Sequence[Array], tolerance: Tolerance) -> Fault | None:
    def wrong_after(graph: Graph, after: Graph) -> bool:
        return _differs(lambda: partial(reference.run, after), graph, arguments, tolerance)

    imported = compilation.imported.graph
    if not wrong_after(imported, compilation.model.graph):
        return None
    history: list[tuple[str, Graph]] = []
    optimized(compilation, imported, lambda name, graph, _: history.append((name, graph)))
    name = next(name for name, graph in history if wrong_after(imported, graph))
    node = _first_wrong(imported, lambda part: wrong_after(part, optimized(compilation, part)))
    return Fault("pass", name, ", ".join(node.origin), f"--disable-pass {name} works round it")


def blame_code(compilation: Compilation, arguments: Sequence[Array], tolerance: Tolerance, build: Build) -> Fault:
    """For C that differs from the reference of its own, optimised graph."""

    def is_wrong(graph: Graph, reuse_memory: bool) -> bool:
        return _differs(
            partial(built, compilation, graph, build, reuse_memory=reuse_memory), graph, arguments, tolerance
        )

    graph = compilation.model.graph
    if graph.nodes and is_wrong(graph, reuse_memory=False):
        return _kernel_fault(compilation, _first_wrong(graph, partial(is_wrong, reuse_memory=False)))
    where = _first_wrong(graph, partial(is_wrong, reuse_memory=True)).origin if is_wrong(graph, True) else ()
    return Fault("memory", "", ", ".join(where), "each kernel is right when it shares no memory and keeps no state")
