"""Finds the fastest build that fits, or says what would."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from shlex import quote
from typing import Any

from aot.compiler import Compilation, ModelSource, Progress, compile_model, silent
from aot.errors import CompileError, UsageError
from aot.fit.builds import RUNGS, Builds, Measured
from aot.harness.build import Build
from aot.memory.totals import Totals
from aot.options import Budget, Options
from aot.passes.quantization import is_quantized


def compile_to_fit(
    source: ModelSource, options: Options, build: Build, stem: str = "model", progress: Progress = silent
) -> Compilation:
    budget = options.fit
    assert budget
    if options.target == "mcu" and not build.cc:
        raise UsageError("--fit measures the code with your chip's compiler; name it with --cc")
    unlimited = compile_model(source, options, stem, progress)
    builds = Builds(unlimited, build, progress)
    if found := _fastest(builds, budget):
        return replace(found.compilation, totals=found.totals)
    lines = [f"nothing fits --fit {_spelled(budget)}", *_least(builds, budget)]
    raise CompileError("\n".join([*lines, *_advice(source, unlimited, builds, build, progress)]))


def _fastest(builds: Builds, budget: Budget) -> Measured | None:
    fastest = builds.within(RUNGS[0], budget.ram)
    if fastest.fits(budget):
        return fastest
    smallest = builds.within(RUNGS[-1], budget.ram).totals
    if smallest.flash > budget.flash or min(smallest.ram, fastest.totals.ram) > budget.ram:
        return None
    first = bisect_left(RUNGS, True, key=lambda rung: builds.within(rung, budget.ram).totals.flash <= budget.flash)
    on_later_rungs = (builds.within(rung, budget.ram) for rung in RUNGS[first:])
    return next((found for found in on_later_rungs if found.fits(budget)), None)


def _least(builds: Builds, budget: Budget) -> Iterator[str]:
    """The smallest kernels do not always need the least RAM."""
    small, fast = builds.least(RUNGS[-1], budget.ram), builds.least(RUNGS[0], budget.ram)
    yield f"The least that would is --fit {_spelled(small)}:"
    yield from _itemised(builds.within(RUNGS[-1], small.ram).totals)
    if fast.ram < small.ram > budget.ram:
        yield f"With more flash, less RAM would do: --fit {_spelled(fast)}"


def _advice(
    source: ModelSource, unlimited: Compilation, builds: Builds, build: Build, progress: Progress
) -> Iterator[str]:
    """Tries each interface option, and keeps those that lower the totals."""
    options, flags = unlimited.options, list[str]()
    budget = options.fit
    assert budget
    best = builds.within(RUNGS[-1], 0).totals
    for flag, change in _interface_options(unlimited):
        try:
            tried = Builds(compile_model(source, replace(options, **change), progress=progress), build, progress)
        except CompileError:
            continue
        totals = tried.within(RUNGS[-1], 0).totals
        if (totals.ram, totals.flash) < (best.ram, best.flash):
            options, flags, best, builds = replace(options, **change), [*flags, flag], totals, tried
    if flags:
        least = builds.least(RUNGS[-1], budget.ram)
        fits = least.ram <= budget.ram and least.flash <= budget.flash
        yield f"With {' '.join(flags)}, " + ("it fits" if fits else f"the least is --fit {_spelled(least)}")


def _interface_options(compilation: Compilation) -> Iterator[tuple[str, dict[str, Any]]]:
    options, model = compilation.options, compilation.model
    if not options.quantized_io and is_quantized(compilation.imported.graph):
        yield "--quantized-io", {"quantized_io": True}
    if not options.io_in_scratch:
        yield "--io-in-scratch", {"io_in_scratch": True}
    images = [port.name for port in model.inputs if len(port.type.shape) > 2 and port.name not in options.channels_last]
    if images:
        flags = " ".join(f"--channels-last {quote(name)}" for name in images)
        yield flags, {"channels_last": [*options.channels_last, *images]}


def _itemised(totals: Totals) -> Iterator[str]:
    yield f"  RAM    {totals.ram_parts}"
    yield f"  flash  {totals.flash_parts}"


def _spelled(budget: Budget) -> str:
    return f"{budget.ram},{budget.flash}"
