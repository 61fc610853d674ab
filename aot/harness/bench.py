"""Measures the generated C: time on this machine, instructions under an emulator, and stack, RAM and flash."""

import statistics
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from aot.compiler import Compilation
from aot.errors import CompileError
from aot.harness.arguments import Arguments
from aot.harness.build import DRIVERS, Build, Workspace
from aot.harness.runners import check_status
from aot.harness.toolchains import check_runnable, run_tool
from aot.ir import Array

_HOST_NANOSECONDS = 300_000_000
_HEADER_WORDS = 6


@dataclass(frozen=True)
class Footprint:
    """Of a microcontroller's image that holds `run_in` and the library routines that it calls, in bytes."""

    flash: int
    code: int
    """The part of `flash` that is not constant data."""
    statics: int


@dataclass(frozen=True)
class Measurement:
    machine: str
    unit: Literal["microseconds", "instructions"]
    total: float
    """Of one call, built without the step hook. A time is the median."""
    fastest: float
    calls: int
    steps: list[float]
    """Each step's part of one call, at its fastest, less the cost of measuring it."""
    stack: int
    """The most bytes that this call used, library routines included."""
    footprint: Footprint | None


@dataclass(frozen=True)
class _Readings:
    stack: int
    calls: int
    per_call: list[float]
    per_step: list[float]


def measure(compilation: Compilation, inputs: Mapping[str, Array], build: Build) -> Measurement:
    workspace = Workspace(compilation, build)
    toolchain = workspace.toolchain
    check_runnable(compilation.target, toolchain)
    plain = workspace.compile("model.o", "-c")
    hook = workspace.folder / "step-hook.inc"
    macro = f"{compilation.name.upper()}_STEP_HOOK"
    hook.write_text(f"void measure_step(int step);\n#define {macro}(step, output, size) measure_step(step)\n")
    hooked = workspace.compile("hooked.o", "-c", "-include", str(hook))
    whole, stepwise = _read(workspace, plain, inputs, hooked=False), _read(workspace, hooked, inputs, hooked=True)

    def in_units(ticks: float) -> float:
        units = max(ticks, 0) / toolchain.ticks_per_unit
        return round(units) if toolchain.emulator else units / 1000

    return Measurement(
        machine=toolchain.machine,
        unit="instructions" if toolchain.emulator else "microseconds",
        total=in_units(statistics.median(whole.per_call)),
        fastest=in_units(min(whole.per_call)),
        calls=whole.calls,
        steps=[in_units(ticks) for ticks in stepwise.per_step],
        stack=whole.stack,
        footprint=_footprint(workspace, plain) if compilation.target.is_microcontroller else None,
    )


def _read(workspace: Workspace, model: Path, inputs: Mapping[str, Array], *, hooked: bool) -> _Readings:
    compilation, toolchain = workspace.compilation, workspace.toolchain
    steps, in_scratch = len(compilation.plan.calls), compilation.options.io_in_scratch
    arguments = Arguments(compilation, workspace.source)
    arguments.put_inputs(inputs)
    for (role, index), start in arguments.homes_in_scratch().items() if in_scratch else ():
        if role == "input":
            arguments.image[start:][: arguments.bytes_of(role, index).size] = arguments.bytes_of(role, index)
    arguments.image.tofile(workspace.folder / "image.bin")
    binding = arguments.binding(
        io_in_scratch=in_scratch,
        INPUTS_ARE_LOST=int(in_scratch),
        HOOKED=int(hooked),
        STEPS=steps,
        BUDGET=0 if toolchain.emulator else _HOST_NANOSECONDS,
        STACK_ROOM=(64 if toolchain.emulator else 1024) << 10,
    )
    program = workspace.program("measure.c", model, binding, DRIVERS / toolchain.clock)
    if toolchain.clock == "clock_trace.c":
        _run_traced(workspace, program)
    else:
        run_tool([*toolchain.emulator, program], workspace.folder)
    words = np.fromfile(workspace.folder / "result.bin", np.uint64).tolist()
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
    size = workspace.toolchain.compiler[0].removesuffix("gcc") + "size"

    def sections(file: Path) -> dict[str, int]:
        rows = map(str.split, run_tool([size, "-A", file]).splitlines())
        return {row[0]: int(row[1]) for row in rows if len(row) == 3 and row[1].isdecimal()}

    text, data = map(int, run_tool([size, image]).splitlines()[1].split()[:2])
    constants = (".rodata", workspace.compilation.options.weights_section or ".rodata")
    weights = sum(length for name, length in sections(model).items() if name.startswith(constants))
    return Footprint(flash=text + data, code=text + data - weights, statics=data + sections(image).get(".bss", 0))
