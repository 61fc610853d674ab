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
from aot.options import Budget, Options
from aot.passes.quantization import is_quantized

_PROBES = RUNGS[::8]
"""Tried in turn before bisecting. A later one is not always smaller: a shared kernel needs layers to share it."""
_TRIES = 3
_LEAST_SPARE = 64


def compile_to_fit(
    source: ModelSource, options: Options, build: Build, stem: str = "model", progress: Progress = silent
) -> Compilation:
    budget = options.fit
    assert budget
    if options.target == "mcu" and not build.cc:
        raise UsageError("--fit measures the code with your chip's compiler; name it with --cc")
    builds = Builds(compile_model(source, options, stem, progress), build, progress)
    if found := _fastest(builds, budget):
        return replace(found.compilation, totals=found.totals)
    raise CompileError("\n".join(_refusal(source, builds, budget)))


def _fastest(builds: Builds, budget: Budget) -> Measured | None:
    def fits(rung: int) -> bool:
        return builds.within(rung, budget.ram).fits(budget)

    probe = next(filter(fits, _PROBES), None)
    if not probe:
        return None if probe is None else builds.within(probe, budget.ram)
    below = RUNGS[probe - _PROBES.step + 1 : probe]
    return _filled(builds, below.start + bisect_left(below, True, key=fits), budget)


def _filled(builds: Builds, rung: int, budget: Budget) -> Measured:
    """Spends the flash that a rung leaves. Kernels' sizes are estimates, so it may take a few tries."""
    plain = builds.within(rung, budget.ram)
    spare = budget.flash - plain.totals.flash
    for _ in range(_TRIES):
        if spare < _LEAST_SPARE:
            break
        found = builds.within(rung, budget.ram, spare)
        if found.fits(budget):
            return found
        spare -= max(found.totals.flash - budget.flash, 0) + spare // 8
    return plain


def _refusal(source: ModelSource, builds: Builds, budget: Budget) -> Iterator[str]:
    """The smallest kernels do not always need the least RAM."""
    totals = {rung: builds.within(rung, budget.ram).totals for rung in _PROBES}
    smallest = min(totals, key=lambda rung: (totals[rung].flash, totals[rung].ram))
    leanest = min(totals, key=lambda rung: (max(totals[rung].ram, budget.ram), totals[rung].flash))
    small, lean = builds.least(smallest, budget.ram), builds.least(leanest, budget.ram)
    yield f"nothing fits --fit {_spelled(budget)}. The least that would is --fit {_spelled(small)}:"
    parts = builds.within(smallest, small.ram).totals
    yield f"  RAM    {parts.ram_parts}"
    yield f"  flash  {parts.flash_parts}"
    if lean.ram < small.ram:
        yield f"With more flash, less RAM would do: --fit {_spelled(lean)}"
    yield from _advice(source, builds, smallest, budget)


def _advice(source: ModelSource, builds: Builds, rung: int, budget: Budget) -> Iterator[str]:
    """Tries each interface option, and keeps those that lower the totals, until they fit."""
    flags = []
    for flag, change in _interface_options(builds.unlimited):
        try:
            options = replace(builds.unlimited.options, **change)
            tried = Builds(compile_model(source, options, progress=builds.progress), builds.build, builds.progress)
        except CompileError:
            continue
        before, after = (each.within(rung, 0).totals for each in (builds, tried))
        if (after.ram, after.flash) < (before.ram, before.flash):
            flags.append(flag)
            builds = tried
            if builds.within(rung, budget.ram).fits(budget):
                yield f"With {' '.join(flags)}, it fits"
                return
    if flags:
        yield f"With {' '.join(flags)}, the least is --fit {_spelled(builds.least(rung, budget.ram))}"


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


def _spelled(budget: Budget) -> str:
    return f"{budget.ram},{budget.flash}"
