"""Chains the stages: import, optimise, prepare, lower, plan and emit."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from onnx import ModelProto

from aot import ops
from aot.emit import Sources, default_name, emit
from aot.errors import UsageError
from aot.frontend import import_model
from aot.ir import Graph, Model, Port, Value, placeholder
from aot.ir.text import to_text
from aot.lowering import lower
from aot.lowering.program import Program, calls
from aot.memory import Plan, limits, plan_memory, plan_to_fit, weight_size
from aot.memory.streaming import staged_size
from aot.memory.totals import Totals
from aot.options import Options
from aot.passes import optimize, prepare
from aot.targets import Target
from aot.usage import check_output, checked_target

ModelSource = str | PathLike[str] | ModelProto
Progress = Callable[[str], None]
"""Takes what is being done now."""

without_numpy_warnings = np.errstate(all="ignore")
"""Decorates each way in. Infinity and NaN are ordinary values in a model, and code that minds them tests for them."""


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float
    operations: Counter[str] | None = None
    """For the import and each pass: how many nodes of each primitive the graph has after it."""


@dataclass(frozen=True)
class Compilation:
    """What the stages made of one model."""

    options: Options
    name: str
    stem: str
    imported: Model
    plan: Plan
    sources: Sources
    stages: tuple[Stage, ...]
    optimizing_stages: int
    """How many of them made the optimised graph."""
    totals: Totals | None = None
    """As --fit measured them."""

    @property
    def io_size(self) -> int:
        """The bytes of the inputs and outputs that the caller has to find room for."""
        ports = [*self.plan.program.inputs, *self.plan.program.outputs]
        return 0 if self.options.io_in_scratch else sum(buffer.size for buffer in ports)

    @property
    def target(self) -> Target:
        return self.plan.program.target

    @property
    def model(self) -> Model:
        """With the optimised graph, as it was before it was prepared for the target's kernels."""
        return self.plan.program.model

    @without_numpy_warnings
    def files(self, path: Path) -> dict[Path, Iterable[bytes | memoryview]]:
        """The C file at `path`, and those that go beside it."""
        check_output(path)
        name = self.options.name or default_name(path.stem)
        sources = self.sources if path.stem == self.stem else emit(self.plan, self.options, name, path.stem)
        return {path.with_name(file): chunks for file, chunks in sources.files.items()}


def silent(stage: str) -> None:
    pass


class _Journal:
    """Times the stages, announces them and dumps the graphs that were asked for."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.stages: list[Stage] = []
        self._first_attempt: int | None = None

    def begin_attempt(self) -> None:
        """Earlier attempts took time, but their graphs are no part of the result."""
        if self._first_attempt is None:
            self._first_attempt = len(self.stages)
        abandoned = self.stages[self._first_attempt :]
        self.stages[self._first_attempt :] = [replace(stage, operations=None) for stage in abandoned]

    @contextmanager
    def stage(self, name: str, doing: str) -> Iterator[None]:
        self.progress(doing)
        start = time.perf_counter()
        yield
        self.stages.append(Stage(name, time.perf_counter() - start))

    def graph_after(self, name: str, graph: Graph, seconds: float) -> None:
        self.stages.append(Stage(name, seconds, Counter(node.op for node in graph.all_nodes())))
        self.progress(f"optimising, after {name}")
        if {name, "all"} & set(self.options.dump_after):
            print(f"// after {name}\n{to_text(graph)}\n", file=sys.stderr)


@without_numpy_warnings
def compile_model(
    source: ModelSource, options: Options, stem: str = "model", progress: Progress = silent
) -> Compilation:
    """`stem` is that of the C file."""
    target, journal = checked_target(options), _Journal(options, progress)
    if not isinstance(source, str | PathLike | ModelProto):
        raise UsageError(f"the model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    progress("importing")
    start = time.perf_counter()
    imported = import_model(source if isinstance(source, ModelProto) else Path(source), options)
    journal.graph_after("import", imported.graph, time.perf_counter() - start)
    graph = optimize(imported.graph, options, target, journal.graph_after)
    return _generate(imported, graph, target, stem, journal)


def compile_graph(model: Model, options: Options, target: Target) -> Compilation:
    """Code for a graph that is not optimised, but only prepared for the target."""
    return _generate(model, model.graph, target, "model", _Journal(options, silent))


@without_numpy_warnings
def regenerated(compilation: Compilation, options: Options) -> Compilation:
    """The same optimised graph, with other options for the stages after it."""
    journal = _Journal(options, silent)
    journal.stages = list(compilation.stages[: compilation.optimizing_stages])
    return _generate(compilation.imported, compilation.model.graph, compilation.target, compilation.stem, journal)


def _generate(imported: Model, graph: Graph, target: Target, stem: str, journal: _Journal) -> Compilation:
    options = journal.options
    name = options.name or default_name(stem)
    optimizing_stages = len(journal.stages)
    plan = _plan(replace(imported, graph=graph), target, journal)
    with journal.stage("emit", "writing C"):
        sources = emit(plan, options, name, stem)
    return Compilation(options, name, stem, imported, plan, sources, tuple(journal.stages), optimizing_stages)


def _plan(model: Model, target: Target, journal: _Journal) -> Plan:
    """Where the kernels that were asked for pass a limit, tries those that save flash, and then those that save RAM."""
    options = journal.options
    limits.check_limits(options, target)
    program = _lowered(model, options, target, journal)
    if (
        options.optimize == "speed"
        and options.max_flash is not None
        and weight_size(program, options) > options.max_flash
    ):
        options = replace(options, optimize="flash")
        program = _lowered(model, options, target, journal)
    with journal.stage("plan", "planning memory"):
        plans = [plan_memory(program, options)]
    if options.optimize != "ram" and not limits.fits(plans[-1], options):
        options = replace(options, optimize="ram")
        program = _lowered(model, options, target, journal)
        with journal.stage("plan", "planning memory"):
            plans.append(plan_to_fit(program, options))
    if not limits.fits(plans[-1], options):
        raise limits.refusal(min(plans, key=limits.ram), options)
    return plans[-1]


def _lowered(model: Model, options: Options, target: Target, journal: _Journal) -> Program:
    journal.begin_attempt()
    half = limits.half_size(options, target)
    fits = partial(_fits, options, target, half) if half else None
    graph = prepare(model.graph, options, target, fits, journal.graph_after)
    with journal.stage("lower", "choosing kernels and packing weights"):
        program = lower(replace(model, graph=graph), options, target)
    return replace(program, model=model)


def _fits(options: Options, target: Target, room: int, value: Value) -> bool:
    """Lowers the layer that makes a value alone, to see whether its packed weights fit in `room` bytes."""
    assert value.node
    inputs = [x if x.static else placeholder(x.dtype, x.shape) for x in value.node.inputs]
    alone = Graph(tuple(x for x in inputs if not x.static), ops.rebuild(value.node, inputs).outputs)
    ports = tuple(Port("", x.type) for x in alone.inputs)
    program = lower(Model(prepare(alone, options, target), ports, (Port("", value.type),)), options, target)
    return all(staged_size([call]) <= room for call in calls(program.steps))
