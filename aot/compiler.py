"""Chains the stages: import, optimise, quantise, prepare, lower, plan and emit."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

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
from aot.memory import Plan, finished, limits, plan_memory, plan_to_fit, weight_size
from aot.memory.streaming import staged_size
from aot.memory.totals import Totals
from aot.memory.tradeoff import estimated_cycles
from aot.memory.upgrades import leanest
from aot.options import Options
from aot.passes import optimize, prepare
from aot.quantizer import Calibration, Quantization, quantize
from aot.state import restate
from aot.streams import Clock, calls_of, import_whole, with_lengths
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
    """Before the passes. With --quantize, it is the model that the quantiser wrote."""
    optimized: Model
    """Whole, and with its state as it was imported."""
    clock: Clock | None
    quantization: Quantization | None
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
        """That of one call, as it was before it was prepared for the target's kernels."""
        return self.plan.program.model

    @property
    def is_restated(self) -> bool:
        """Whether a call differs from the imported model in its ports, its state or the work that it skips."""
        return self.model is not self.optimized

    @without_numpy_warnings
    def files(self, path: Path) -> dict[Path, Iterable[bytes | memoryview]]:
        """The C file at `path`, and those that go beside it."""
        check_output(path)
        name = self.options.name or default_name(path.stem)
        sources = self.sources if path.stem == self.stem else emit(self.plan, self.options, name, path.stem)
        return {path.with_name(file): chunks for file, chunks in sources.files.items()}


def silent(stage: str) -> None:
    pass


class _Whole(NamedTuple):
    """A model before it is streamed."""

    imported: Model
    optimized: Model
    clock: Clock | None
    quantization: Quantization | None = None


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
    target = checked_target(options)
    if not isinstance(source, str | PathLike | ModelProto):
        raise UsageError(f"the model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    progress("importing")
    start = time.perf_counter()
    load = partial(_imported, source if isinstance(source, ModelProto) else Path(source))
    imported, clock, options = import_whole(load, options)
    journal = _Journal(options, progress)
    journal.graph_after("import", imported.graph, time.perf_counter() - start)
    optimized = replace(imported, graph=optimize(imported.graph, options, target, journal.graph_after))
    whole = _Whole(imported, optimized, clock)
    if options.quantize:
        whole = _quantized(whole, target, journal)
    return _generate(whole, _calls(whole, journal), target, stem, journal)


def _imported(source: ModelProto | Path, options: Options) -> Model:
    """The quantiser takes float samples, and makes the ports integers itself."""
    return import_model(source, replace(options, quantized_io=False) if options.quantize else options)


def _quantized(whole: _Whole, target: Target, journal: _Journal) -> _Whole:
    options, start = journal.options, time.perf_counter()
    calibration = Calibration(whole.optimized, options, whole.clock, journal.progress)
    quantization = quantize(whole.imported, calibration, options)
    model = quantization.model
    journal.graph_after("quantize", model.graph, time.perf_counter() - start)
    optimized = replace(model, graph=optimize(model.graph, options, target, journal.graph_after))
    return _Whole(model, optimized, whole.clock, quantization)


def compile_graph(model: Model, options: Options, target: Target) -> Compilation:
    """Code for a graph that is not optimised, but only prepared for the target."""
    return _generate(_Whole(model, model, None), [model], target, "model", _Journal(options, silent))


@without_numpy_warnings
def regenerated(compilation: Compilation, options: Options) -> Compilation:
    """The same optimised graph, with other options for the stages after it."""
    journal = _Journal(options, silent)
    journal.stages = list(compilation.stages[: compilation.optimizing_stages])
    whole = _Whole(compilation.imported, compilation.optimized, compilation.clock, compilation.quantization)
    return _generate(whole, _calls(whole, journal), compilation.target, compilation.stem, journal)


@without_numpy_warnings
def with_signal_lengths(source: ModelSource, compilation: Compilation, lengths: Mapping[str, int]) -> Compilation:
    """The same code, beside the whole model for signals of other lengths."""
    options = with_lengths(replace(compilation.options, dump_after=()), lengths)
    imported = import_model(source if isinstance(source, ModelProto) else Path(source), options)
    optimized = replace(imported, graph=optimize(imported.graph, options, compilation.target))
    return replace(compilation, options=options, imported=imported, optimized=optimized)


def _calls(whole: _Whole, journal: _Journal) -> Iterator[Model]:
    """Models of one call: the one for the options as they are, and then those that may need less RAM."""
    options, start, last = journal.options, time.perf_counter(), None
    frugal = replace(options, optimize="ram")
    for call in calls_of(whole.optimized, whole.clock):
        for each in [frugal] if last else [options, frugal]:
            restated = restate(call, each)
            if last and restated.states == last.states:
                continue
            if restated is not whole.optimized:
                journal.graph_after("state", restated.graph, time.perf_counter() - start)
            yield (last := restated)
            start = time.perf_counter()


def _generate(whole: _Whole, choices: Iterable[Model], target: Target, stem: str, journal: _Journal) -> Compilation:
    options = journal.options
    name = options.name or default_name(stem)
    optimizing_stages = len(journal.stages)
    plan = _best_plan(choices, target, journal)
    with journal.stage("emit", "writing C"):
        sources = emit(plan, options, name, stem)
    return Compilation(options, name, stem, *whole, plan, sources, tuple(journal.stages), optimizing_stages)


def _best_plan(choices: Iterable[Model], target: Target, journal: _Journal) -> Plan:
    """That of the first model that fits the limits, or for `--optimize ram` the smallest."""
    options, plans = journal.options, list[Plan]()
    for model in choices:
        state_size = sum(x.nbytes for x in model.graph.inputs[len(model.inputs) :])
        if options.optimize == "ram" and any(limits.ram(plan) <= state_size for plan in plans):
            continue
        plans.append(_plan(model, target, journal))
        if options.optimize != "ram" and limits.fits(plans[-1], options):
            return plans[-1]
    best = min(plans, key=lambda plan: (not limits.fits(plan, options), limits.ram(plan)))
    if not limits.fits(best, options):
        raise limits.refusal(best, options)
    return best


def _plan(model: Model, target: Target, journal: _Journal) -> Plan:
    """The best of the first attempt that is within the limits, or else the smallest."""
    options = journal.options
    limits.check_limits(options, target)
    rivals = []
    if options.optimize == "ram" and target.is_microcontroller:
        # Kernels are chosen a layer at a time, and those for speed may happen to fit together better.
        usual = replace(options, optimize="speed", max_ram=None)
        rivals = [finished(plan, usual) for plan in next(_attempts(model, usual, target, journal))]
    too_large: list[Plan] = []
    for plans in _attempts(model, options, target, journal):
        fitting = [finished(plan, options) for plan in plans if limits.fits(plan, options)]
        if fitting := fitting + [plan for plan in rivals if limits.fits(plan, options)]:
            return min(fitting, key=limits.ram if options.optimize == "ram" else estimated_cycles)
        too_large += plans
    return min(too_large + rivals, key=limits.ram)


def _attempts(model: Model, options: Options, target: Target, journal: _Journal) -> Iterator[list[Plan]]:
    """With the kernels that were asked for, unless their weights pass the limit, and then with those that save RAM."""

    def planned(planner: Callable[[Program, Options], Plan], program: Program) -> list[Plan]:
        with journal.stage("plan", "planning memory"):
            return [planner(program, options)]

    program = _lowered(model, options, target, journal)
    if (
        options.optimize == "speed"
        and options.max_flash is not None
        and weight_size(program, options) > options.max_flash
    ):
        options = replace(options, optimize="flash")
        program = _lowered(model, options, target, journal)
    yield planned(plan_memory, program)
    if options.optimize == "flash":
        yield planned(plan_to_fit, program)
    if options.optimize != "ram":
        # Rolling the fast kernels often costs less than lean ones do.
        fast = planned(plan_to_fit, program) if options.optimize == "speed" and target.is_microcontroller else []
        options = replace(options, optimize="ram")
        program = _lowered(model, options, target, journal)
        yield planned(plan_to_fit, program) + fast
    if target.is_microcontroller:
        yield planned(plan_to_fit, leanest(program))
        yield planned(plan_to_fit, _lowered(model, options, replace(target, is_short_of_ram=True), journal))


def _lowered(model: Model, options: Options, target: Target, journal: _Journal) -> Program:
    journal.begin_attempt()
    half = limits.half_size(options, target)
    fits = partial(_fits, options, target, half) if half else None
    graph = prepare(model.graph, options, target, fits, journal.graph_after)
    with journal.stage("lower", "choosing kernels and packing weights"):
        program = lower(replace(model, graph=graph), options, target)
    return replace(program, model=model)


def _fits(options: Options, target: Target, capacity: int, value: Value) -> bool:
    """Lowers the layer that makes a value alone, to see whether its packed weights fit in `capacity` bytes."""
    assert value.node
    inputs = [x if x.static else placeholder(x.dtype, x.shape) for x in value.node.inputs]
    alone = Graph(tuple(x for x in inputs if not x.static), ops.rebuild(value.node, inputs).outputs)
    ports = tuple(Port("", x.type) for x in alone.inputs)
    program = lower(Model(prepare(alone, options, target), ports, (Port("", value.type),)), options, target)
    return all(staged_size([call]) <= capacity for call in calls(program.steps))
