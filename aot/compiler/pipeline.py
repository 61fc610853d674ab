"""Chains the stages: import, optimise, quantise, prepare, lower, plan and emit."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from aot.compiler.compilation import Compilation, without_numpy_warnings
from aot.compiler.journal import Journal, Progress, silent
from aot.compiler.plans import best_plan
from aot.emit import default_name, emit
from aot.errors import UsageError
from aot.frontend import import_model
from aot.ir import Model
from aot.options import Options
from aot.passes import optimize
from aot.quantizer import Calibration, Quantization, quantize
from aot.state import restate
from aot.streams import Clock, calls_of, import_whole, with_lengths
from aot.targets import Target
from aot.usage import checked_target

ModelSource = str | PathLike[str] | ModelProto


class _Whole(NamedTuple):
    """A model before it is streamed."""

    imported: Model
    optimized: Model
    clock: Clock | None
    quantization: Quantization | None = None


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
    journal = Journal(options, progress)
    journal.graph_after("import", imported.graph, time.perf_counter() - start)
    optimized = replace(imported, graph=optimize(imported.graph, options, target, journal.graph_after))
    whole = _Whole(imported, optimized, clock)
    if options.quantize:
        whole = _quantized(whole, target, journal)
    return _generate(whole, _calls(whole, journal), target, stem, journal)


def _imported(source: ModelProto | Path, options: Options) -> Model:
    """The quantiser takes float samples, and makes the ports integers itself."""
    return import_model(source, replace(options, quantized_io=False) if options.quantize else options)


def _quantized(whole: _Whole, target: Target, journal: Journal) -> _Whole:
    options, start = journal.options, time.perf_counter()
    calibration = Calibration(whole.optimized, options, whole.clock, journal.progress)
    quantization = quantize(whole.imported, calibration, options)
    model = quantization.model
    journal.graph_after("quantize", model.graph, time.perf_counter() - start)
    optimized = replace(model, graph=optimize(model.graph, options, target, journal.graph_after))
    return _Whole(model, optimized, whole.clock, quantization)


def compile_graph(model: Model, options: Options, target: Target) -> Compilation:
    """Code for a graph that is not optimised, but only prepared for the target."""
    return _generate(_Whole(model, model, None), [model], target, "model", Journal(options, silent))


@without_numpy_warnings
def regenerated(compilation: Compilation, options: Options) -> Compilation:
    """The same optimised graph, with other options for the stages after it."""
    journal = Journal(options, silent)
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


def _calls(whole: _Whole, journal: Journal) -> Iterator[Model]:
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


def _generate(whole: _Whole, choices: Iterable[Model], target: Target, stem: str, journal: Journal) -> Compilation:
    options = journal.options
    name = options.name or default_name(stem)
    optimizing_stages = len(journal.stages)
    plan = best_plan(choices, target, journal)
    with journal.stage("emit", "writing C"):
        sources = emit(plan, options, name, stem)
    return Compilation(options, name, stem, *whole, plan, sources, tuple(journal.stages), optimizing_stages)
