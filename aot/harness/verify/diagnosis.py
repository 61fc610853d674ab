"""Finds which stage made a wrong answer. A stage is named only when an experiment shows it to be at fault."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from aot import reference
from aot.compiler import Compilation, ModelSource, compile_graph
from aot.errors import CompileError
from aot.harness.build import Build
from aot.harness.onnx_runtime import OnnxRuntime
from aot.harness.probes import is_counterpart, named_values, node_of
from aot.harness.toolchains import toolchain_for
from aot.harness.verify.answers import is_rounding
from aot.harness.verify.metrics import Tolerance
from aot.harness.verify.steps import WrongStepError
from aot.ir import Array, Graph
from aot.passes import optimize, prepare
from aot.samples.ranges import corner

Trial = Callable[[Compilation, Build], WrongStepError | None]
"""Builds other code for the same graph, and checks its steps on the inputs that showed the fault."""


@dataclass(frozen=True)
class Fault:
    stage: Literal["import", "pass", "kernel", "memory", "run"]
    """It is `run` where none of the others has been shown to be at fault."""
    name: str
    """Of the pass or kernel."""
    node: str
    """The first ONNX node whose value is wrong."""
    detail: str
    step: int | None = None


def blame_step(compilation: Compilation, wrong: WrongStepError, build: Build, trial: Trial) -> Fault:
    call = None if wrong.step is None else compilation.plan.calls[wrong.step]
    found = Fault("run", "", ", ".join(call.origin) if call else "", wrong.problem, wrong.step)

    def because(reason: str) -> Fault:
        return replace(found, detail=f"{found.detail}\n{reason}")

    try:
        if build.port and not trial(compilation, build):
            machine = toolchain_for(compilation.target).machine
            return because(f"the same C is right on {machine}, so look at the firmware's flags, hooks and stack")
        if build.cflags:
            build = replace(build, cflags="")
            if not trial(compilation, build):
                return because("the same C is right without --cflags, so look at those flags and any hook")
        options = replace(compilation.options, max_ram=None, memories=(), debug_memory="no-reuse", self_test=False)
        apart = compile_graph(compilation.model, options, compilation.target)
        again = trial(apart, build)
    except CompileError:  # the experiment does not build or fit, and so shows nothing
        return found
    if not again:
        found = because("every step is right when no two buffers share memory")
        has_same_kernels = len(apart.plan.rolled) == len(compilation.plan.rolled)
        return replace(found, stage="memory") if has_same_kernels else found
    if (
        call
        and wrong.step is not None
        and again.step is not None
        and apart.plan.calls[again.step].origin == call.origin
    ):
        kernels = _suspects(compilation, wrong.step)
        return replace(because("it is also wrong when no two buffers share memory"), stage="kernel", name=kernels)
    return found


def _suspects(compilation: Compilation, step: int) -> str:
    """The step's kernel, and those that prepared its operands and showed no result of their own."""
    calls = compilation.plan.calls
    read = {tensor.buffer for tensor in calls[step].operands.values()}
    unseen = [
        number
        for number, call in enumerate(calls[:step])
        if not call.values and any(call.operands[name].buffer in read for name in call.writes)
    ]
    return ", ".join(dict.fromkeys(compilation.sources.kernels[number] for number in (step, *unseen)))


def differs(graph: Graph, other: Graph, arguments: Sequence[Array], tolerance: Tolerance) -> bool:
    """Whether two graphs that should mean the same are further apart than rounding explains."""

    def results(graph: Graph) -> list[Array] | None:
        try:
            return reference.run(graph, arguments)
        except reference.RunError:
            return None

    expected, actual = results(graph), results(other)
    if expected is None or actual is None:
        return expected is not actual
    given = dict(zip(graph.inputs, arguments, strict=True))
    return not tolerance.agree(actual, expected) and not is_rounding(actual, expected, graph.outputs, given, tolerance)


def blame_pass(compilation: Compilation, graph: Graph, is_wrong: Callable[[Graph], bool], node: str) -> Fault:
    """For a graph that `is_wrong` once it is optimised."""
    name = next((name for name, after in _history(compilation, graph) if is_wrong(after)), "")
    detail = "the optimised graph does not mean what the imported one does"
    try:
        if name and not is_wrong(_history(compilation, graph, name)[-1][1]):
            detail += f"; --disable-pass {name} works round it"
    except CompileError:  # the pass cannot be left out
        pass
    return Fault("pass", name, node, detail)


def first_node_lost(compilation: Compilation, arguments: Sequence[Array], tolerance: Tolerance) -> str:
    """Cuts the graph short instead of exposing its values, which would keep faulty fusions from happening."""
    graph = compilation.imported.graph

    def is_wrong(index: int) -> bool:
        part = _up_to(graph, index + 1)
        return differs(part, _history(compilation, part)[-1][1], arguments, tolerance)

    return ", ".join(graph.nodes[bisect_left(range(len(graph.nodes) - 1), True, key=is_wrong)].origin)


def _up_to(graph: Graph, count: int) -> Graph:
    """The first `count` nodes, giving every value that the rest need."""
    needed = {*graph.outputs, *(value for node in graph.nodes[count:] for value in node.inputs)}
    values = (value for node in graph.nodes[:count] for value in node.outputs)
    return Graph(graph.inputs, tuple(value for value in values if value in needed and not value.static))


def _history(compilation: Compilation, graph: Graph, *disabled: str) -> list[tuple[str, Graph]]:
    """Each pass's name, and the graph after it."""
    history: list[tuple[str, Graph]] = []

    def observe(name: str, after: Graph, seconds: float) -> None:
        history.append((name, after))

    given, target = compilation.options, compilation.target
    options = replace(given, disable_passes=(*given.disable_passes, *disabled))
    prepare(optimize(graph, options, target, observe), options, target, None, observe)
    return history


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
            comparable = is_counterpart(theirs[name], values[name], compilation.imported)
            if comparable and not tolerance.agree([corner(ours[values[name]], theirs[name].shape)], [theirs[name]]):
                return Fault("import", "", node_of(values[name]), detail)
    return Fault("import", "", "", detail)
