"""Measures the generated C: time on this machine, or emulated instructions and modelled cycles; and its memory."""

import statistics
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aot.compiler import Compilation
from aot.errors import CompileError, UsageError
from aot.harness import elf
from aot.harness.arguments import Arguments
from aot.harness.build import DRIVERS, Build, Workspace
from aot.harness.cycles import AlignmentFault, tally, tally_marks
from aot.harness.devices import time_limit
from aot.harness.measurement import Footprint, Measurement, ModelledCycles, Series, Spread
from aot.harness.runners import check_status
from aot.harness.samples import first_states
from aot.harness.sizes import grown_states
from aot.harness.toolchains import check_runnable, run_tool
from aot.ir import Array
from aot.samples.ranges import sizes_of
from aot.targets.timings import Flash

_HOST_NANOSECONDS = 300_000_000
_HOST_ROUNDS = 9
"""Of a series. Each call counts at its fastest, so that the worst is not that of an interruption."""
_HEADER_WORDS = 6
_CALLS = 4
"""How often measure.c calls a model that is slow."""


@dataclass(frozen=True)
class _Readings:
    stack: int
    calls: int
    per_call: list[float]
    per_step: list[float]


def measure(
    compilation: Compilation, inputs: Mapping[str, Array], build: Build, flash: Flash | None = None
) -> Measurement:
    """The whole call, and each step from a second build that has the step hook."""
    bench = Bench(compilation, inputs, build, flash)
    return bench.with_steps(bench.whole_call())


def measure_at_sizes(
    compilation: Compilation, series: Sequence[Mapping[str, Array]], build: Build, flash: Flash | None = None
) -> Measurement:
    """As `measure` does, the last call of a series. Each time, its state is as long as the calls before it leave it."""
    model, states = compilation.model, first_states(compilation.model)
    for inputs in series[:-1]:
        states = grown_states(model, [*inputs.values(), *states])
    grown = {k: int(states[k]) for k, port in enumerate(model.states) if port.dimension}
    bench = Bench(compilation, series[-1], build, flash, grown)
    return replace(bench.with_steps(bench.whole_call()), sizes=sizes_of(model, [*series[-1].values(), *states]))


def measure_series(
    compilation: Compilation, series: Sequence[Mapping[str, Array]], build: Build, flash: Flash | None = None
) -> Measurement:
    """Each call of a series, and then as `measure` does, the last call again from the state that they leave."""
    bench = Bench(compilation, series[-1], build, flash)
    figures = bench.run_series(series)
    return replace(bench.with_steps(bench.whole_call()), series=figures)


class Bench:
    """A model and its inputs, ready to be built and measured."""

    def __init__(
        self,
        compilation: Compilation,
        inputs: Mapping[str, Array],
        build: Build,
        flash: Flash | None = None,
        grown: Mapping[int, int] = {},
    ) -> None:
        target = compilation.target
        if flash and not target.timings:
            raise UsageError(f"cycles are not modelled for {target.name}, so neither is its flash; leave out --flash")
        self._workspace = Workspace(compilation, build)
        self._toolchain = self._workspace.toolchain
        self._timings = target.timings
        self._flash = flash
        check_runnable(target, self._toolchain)
        self._arguments = Arguments(compilation)
        self._arguments.put_inputs(inputs)
        self._resets, self._grown = True, grown
        self._in_scratch = compilation.options.io_in_scratch
        if self._in_scratch:
            self._move_inputs_to_scratch()
        self._arguments.image.tofile(self._workspace.folder / "image.bin")

    def run_series(self, series: Sequence[Mapping[str, Array]]) -> Series:
        """Later measurements start from the state that these calls leave."""
        workspace, arguments, count = self._workspace, self._arguments, len(series)
        (workspace.folder / "series.bin").write_bytes(b"".join(x.tobytes() for call in series for x in call.values()))
        starts = {key: place.start for key, place in arguments.places.items()}
        starts |= arguments.homes_in_scratch() if self._in_scratch else {}
        places = "".join(f"{{{starts['input', k]}, {x.nbytes}}}, " for k, x in enumerate(series[0].values()))
        rounds = 1 if self._toolchain.counts_instructions else _HOST_ROUNDS
        binding = self._binding(CALLS=count, ROUNDS=rounds, INPUTS=places)
        model = workspace.compile("model.o", "-c")
        program = workspace.program("series.c", model, binding, DRIVERS / self._toolchain.clock)
        status, idle, *ticks = _results(workspace, program, rounds * count)
        check_status(status)
        cycles = None
        if self._timings:
            with suppress(CompileError):  # whole_call says why cycles cannot be modelled
                tallies = tally_marks(workspace, program, count + 1, self._timings, self._flash)
                cycles = Spread.of([each.cycles for each in tallies])
        after = np.fromfile(workspace.folder / "after.bin", np.uint8)
        arguments.bytes_of("state")[:] = after[arguments.places["state", 0]]
        arguments.image.tofile(workspace.folder / "image.bin")
        self._resets = False
        return Series(count, Spread.of([self._in_units(spent - idle) for spent in ticks]), cycles)

    def whole_call(self) -> Measurement:
        """With no figures for the steps."""
        model = self._workspace.compile("model.o", "-c")
        readings = _read(self._workspace, model, self._binding(HOOKED=0))
        on_board = self._workspace.compilation.target.has_board
        measurement = Measurement(
            machine=self._toolchain.machine,
            unit="instructions" if self._toolchain.counts_instructions else "microseconds",
            total=self._in_units(statistics.median(readings.per_call)),
            fastest=self._in_units(min(readings.per_call)),
            calls=readings.calls,
            steps=[],
            stack=readings.stack,
            footprint=_footprint(self._workspace, model) if on_board else None,
        )
        if not self._timings:
            return measurement
        try:
            call = tally(self._workspace, model, self._binding(), self._timings, self._flash)[-1]
        except AlignmentFault:
            raise
        except CompileError as error:
            problem = f"modelling cycles needs a C compiler for this machine and a QEMU that loads plugins: {error}"
            if self._flash:
                raise CompileError(problem) from None
            return replace(measurement, notes=[" ".join(problem.splitlines()[:2])])
        cycles = ModelledCycles(self._timings.core, self._flash, call.cycles, call.waiting, steps=[])
        return replace(measurement, modelled_cycles=cycles)

    def with_steps(self, whole: Measurement) -> Measurement:
        hook = self._workspace.folder / "step-hook.inc"
        macro = f"{self._workspace.compilation.name.upper()}_STEP_HOOK"
        hook.write_text(f"void measure_step(int step);\n#define {macro}(step, output, size) measure_step(step)\n")
        model = self._workspace.compile("hooked.o", "-c", "-include", str(hook))
        readings = _read(self._workspace, model, self._binding(HOOKED=1))
        cycles = whole.modelled_cycles
        if cycles and self._timings:
            *steps, _rest = tally(self._workspace, model, self._binding(), self._timings, self._flash)
            cycles = replace(cycles, steps=[step.cycles for step in steps])
        return replace(whole, steps=list(map(self._in_units, readings.per_step)), modelled_cycles=cycles)

    def _move_inputs_to_scratch(self) -> None:
        for (role, index), start in self._arguments.homes_in_scratch().items():
            if role == "input":
                data = self._arguments.bytes_of(role, index)
                self._arguments.image[start : start + data.size] = data

    def _binding(self, **macros: int | str) -> str:
        emulated = self._toolchain.counts_instructions
        return self._arguments.binding(
            io_in_scratch=self._in_scratch,
            resets=self._resets,
            grown=self._grown,
            INPUTS_ARE_LOST=int(self._in_scratch),
            STEPS=len(self._workspace.compilation.plan.calls),
            BUDGET=0 if emulated else _HOST_NANOSECONDS,
            PAINTED_BYTES=(64 if emulated else 1024) << 10,
            **macros,
        )

    def _in_units(self, ticks: float) -> float:
        units = max(ticks, 0) / self._toolchain.ticks_per_unit
        return round(units) if self._toolchain.counts_instructions else units / 1000


def _results(workspace: Workspace, program: Path, calls: int) -> list[int]:
    """Runs a driver that makes so many calls."""
    toolchain = workspace.toolchain
    seconds = time_limit(workspace.compilation, workspace.build, slow=toolchain.counts_instructions, calls=calls)
    if toolchain.clock == "clock_trace.c":
        _run_traced(workspace, program)
    else:
        run_tool([*toolchain.emulator, program], workspace.folder, seconds)
    return list(np.fromfile(workspace.folder / "result.bin", np.uint64).tolist())


def _read(workspace: Workspace, model: Path, binding: str) -> _Readings:
    steps = len(workspace.compilation.plan.calls)
    program = workspace.program("measure.c", model, binding, DRIVERS / workspace.toolchain.clock)
    words = _results(workspace, program, _CALLS)
    status, stack, rounds, calls, idle_round, idle_step = words[:_HEADER_WORDS]
    check_status(status)
    fastest = np.reshape(words[-2 * (steps + 1) : -2], (steps, 2)).tolist()
    return _Readings(
        stack=stack,
        calls=rounds * calls,
        per_call=[(spent - idle_round) / calls for spent in words[_HEADER_WORDS:][:rounds]],
        per_step=[(spent - idle_step * visits) / calls for spent, visits in fastest],
    )


def _run_traced(workspace: Workspace, program: Path) -> None:
    """Counts instructions from qemu-user's log: the length of each block as it is translated, and each run of it."""
    command = [*workspace.toolchain.emulator, "-d", "in_asm,exec,nochain", "-D", "/dev/stdout", str(program)]
    lengths: dict[bytes, int] = {}
    count = translated = 0
    with subprocess.Popen(command, cwd=workspace.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        for line in process.stdout:
            if line.startswith(b"Trace"):
                if translated:
                    lengths[line], translated = translated, 0
                count += lengths[line]
            elif line.startswith(b"0x"):
                translated += 1
            elif line == b"?\n":
                process.stdin.write(count.to_bytes(8, "little"))
                process.stdin.flush()
    if process.returncode:
        raise CompileError(f"the model crashed under {workspace.toolchain.machine}; `aotc verify` may say more")


def _footprint(workspace: Workspace, model: Path) -> Footprint:
    entry = f"-Wl,--gc-sections,--entry={workspace.compilation.name}_run_in"
    scripts = [flag for flag in workspace.toolchain.link_flags if flag.startswith(("-L", "-T"))]
    image = workspace.link("alone.elf", model, "-nostartfiles", entry, *scripts)
    sections = elf.sections(image)
    flash = sum(section.size for section in sections if section.stored)
    constants = (".rodata", workspace.compilation.options.weights_section or ".rodata")
    weights = sum(section.size for section in elf.sections(model) if section.name.startswith(constants))
    statics = sum(section.size for section in sections if section.writable and section.name != ".stack")
    return Footprint(flash=flash, code=flash - weights, statics=statics)
