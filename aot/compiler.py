"""Chains the stages: import, optimise, lower, plan and emit."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from onnx import ModelProto

from aot.emit import Sources, default_name, emit
from aot.errors import UsageError
from aot.frontend import import_model
from aot.ir import Graph, Model
from aot.ir.text import to_text
from aot.lowering import lower
from aot.memory import Plan, plan_memory
from aot.options import Options
from aot.passes import optimize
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

    @property
    def target(self) -> Target:
        return self.plan.program.target

    @property
    def model(self) -> Model:
        """With the optimised graph."""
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
    """Code for a graph just as it stands, with no pass run on it."""
    return _generate(model, model.graph, target, "model", _Journal(options, silent))


def _generate(imported: Model, graph: Graph, target: Target, stem: str, journal: _Journal) -> Compilation:
    options = journal.options
    name = options.name or default_name(stem)
    with journal.stage("lower", "choosing kernels and packing weights"):
        program = lower(replace(imported, graph=graph), options, target)
    with journal.stage("plan", "planning memory"):
        plan = plan_memory(program, options)
    with journal.stage("emit", "writing C"):
        sources = emit(plan, options, name, stem)
    return Compilation(options, name, stem, imported, plan, sources, tuple(journal.stages))
