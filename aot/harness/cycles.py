"""Models the cycles of a call on a Cortex-M, by running it under QEMU with runtime_c/harness/cycles_plugin.c."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aot.errors import CompileError
from aot.harness import elf
from aot.harness.build import DRIVERS, Workspace
from aot.harness.toolchains import host_compiler, run_tool
from aot.targets.timings import DecodedInstruction, Flash, TimingClass, Timings, Unit

_NO_WAITING = Flash(wait_states=0, line_bytes=4, code_cache_bytes=0, data_cache_bytes=0)
_DRIVER_FUNCTIONS = ("main", "measure_step")
_FUNCTION = re.compile(r"[0-9a-f]+ <(.*)>:")
_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t((?:[0-9a-f]{4} )+) *\t([a-z].*)")


class AlignmentFault(CompileError):
    """Helium's loads and stores must be aligned to their elements, which QEMU does not check."""


@dataclass(frozen=True)
class Tally:
    cycles: int
    waiting: int
    """The part of `cycles` that is spent waiting for flash."""


class _Price(NamedTuple):
    """What the core's timings say of an instruction where it stands. The plugin has the same record."""

    size: int
    duration: int
    interlock: int
    interlock_after_branch: int
    refill: int
    unit: int
    occupancy: int
    needs_alignment: bool


def tally(workspace: Workspace, model: Path, binding: str, timings: Timings, flash: Flash | None) -> list[Tally]:
    """For each step that calls the step hook, and last for the rest of the call. The inputs are in image.bin."""
    program = workspace.program("cycles.c", model, binding)
    return tally_marks(workspace, program, len(workspace.compilation.plan.calls) + 2, timings, flash)


def tally_marks(workspace: Workspace, program: Path, marks: int, timings: Timings, flash: Flash | None) -> list[Tally]:
    """For each of a driver's marks but the last, which takes what is not measured."""
    prices = dict(_prices(program, timings))
    start = min(prices)
    table = np.zeros(((max(prices) - start) // 2 + 1, len(_Price._fields)), np.uint8)
    table[[(address - start) // 2 for address in prices]] = list(prices.values())
    table.tofile(workspace.folder / "prices.bin")

    qemu, *options = workspace.toolchain.emulator
    macros = {
        "PLUGIN_VERSION": _plugin_version(qemu),
        "CODE_START": start,
        "CODE_HALFWORDS": len(table),
        "MARKS": elf.address_of("measure_marks", program),
        "MARK_COUNT": marks,
        "UNIT_COUNT": len(Unit),
        "UNALIGNED_TARGET": timings.unaligned_target,
        "UNALIGNED_TRANSFER": timings.unaligned_transfer,
        **_flash_macros(program, flash or _NO_WAITING),
    }
    definitions = [f"-D{name}={value}u" for name, value in macros.items()]
    source = DRIVERS / "cycles_plugin.c"
    run_tool([*host_compiler(), "-O2", "-shared", "-fPIC", *definitions, source, "-o", "plugin.so"], workspace.folder)
    run_tool([qemu, "-plugin", "./plugin.so", *options, program], workspace.folder)
    _check_alignment(program)
    *tallies, _start_up = np.fromfile(workspace.folder / "tallies.bin", np.uint64).reshape(marks, 2).tolist()
    return [Tally(working + waiting, waiting) for working, waiting in tallies]


def _check_alignment(program: Path) -> None:
    instruction, address, size = np.fromfile(program.with_name("misaligned.bin"), np.uint64).tolist()
    if size:
        raise AlignmentFault(
            f"a real core would fault in {elf.function_at(instruction, program)}: a Helium load or store of "
            f"{size}-byte elements is misaligned, at {address:#x}. Unless you wrote that function, aotc is at fault"
        )


def _prices(program: Path, timings: Timings) -> Iterator[tuple[int, _Price]]:
    """By address, for every instruction but the driver's."""
    listing = run_tool(["arm-none-eabi-objdump", "--disassemble", "--architecture=armv8.1-m.main", program])
    function = ""
    previous = None
    for line in listing.splitlines():
        if heading := _FUNCTION.fullmatch(line):
            function = heading[1]
        elif (found := _INSTRUCTION.match(line)) and function not in _DRIVER_FUNCTIONS:
            address, halfwords, text = found.groups()
            instruction = DecodedInstruction.parse(text)
            price = _Price(
                size=2 * len(halfwords.split()),
                duration=timings.duration(instruction),
                interlock=timings.interlock(previous, instruction),
                interlock_after_branch=timings.interlock(None, instruction),
                refill=timings.refill(instruction),
                unit=timings.rule_for[instruction.kind].unit,
                occupancy=timings.occupancy(instruction),
                needs_alignment=instruction.kind in (TimingClass.VECTOR_MEMORY, TimingClass.VECTOR_GATHER),
            )
            yield int(address, 16), price
            previous = instruction


def _flash_macros(program: Path, flash: Flash) -> dict[str, int]:
    # A board may keep its vector table far from the flash.
    read_only = [each for each in elf.sections(program) if not each.writable and each.name != ".vector_table"]
    return {
        "FLASH_START": min(section.address for section in read_only),
        "FLASH_END": max(section.address + section.size for section in read_only),
        "WAIT_STATES": flash.wait_states,
        "LINE_BYTES": flash.line_bytes,
        # Flash without a cache still keeps the line that it read last.
        "CODE_CACHE_LINES": max(flash.code_cache_bytes // flash.line_bytes, 1),
        "DATA_CACHE_LINES": max(flash.data_cache_bytes // flash.line_bytes, 1),
    }


def _plugin_version(qemu: str) -> int:
    """QEMU 9 dropped version 1 of its interface, though nothing that the plugin uses has changed."""
    major = int(re.findall(r"\d+", run_tool([qemu, "--version"]))[0])
    return 1 if major < 9 else 2
