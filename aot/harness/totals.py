"""Measures a model's RAM and flash by linking it alone. Nothing is run."""

from pathlib import Path

from aot.compiler import Compilation
from aot.harness import elf
from aot.harness.build import Build, Workspace
from aot.harness.stack import check_compiler, deepest_stack, library_stack
from aot.harness.toolchains import run_tool
from aot.memory.totals import Totals


def measure_totals(compilation: Compilation, build: Build) -> Totals:
    workspace, plan = Workspace(compilation, build), compilation.plan
    check_compiler(workspace)
    model = workspace.compile("model.o", "-c", "-fno-lto", "-ffunction-sections", "-fdata-sections")
    linker = _linker(workspace)
    exported = elf.exported_functions(model)
    image = workspace.folder / "alone.elf"
    keep = [f"-Wl,--entry={compilation.name}_run_in", *(f"-Wl,--undefined={name}" for name in exported)]
    # What stays undefined is the user's: hooks and custom operators.
    alone = ["-nostartfiles", "-Wl,--gc-sections", "-Wl,--unresolved-symbols=ignore-all"]
    run_tool([*linker, *alone, *keep, model, "-lm", "-o", image])

    sections = elf.sections(image)
    stored = _span([section for section in sections if section.stored])
    writable = _span([section for section in sections if section.writable])
    objdump = run_tool([*linker, "-print-prog-name=objdump"]).strip()
    weights = compilation.sources.weights_size
    return Totals(
        scratch=plan.scratch_size,
        state=plan.state_size,
        io=compilation.io_size,
        statics=max(writable - plan.scratch_size - plan.state_size, 0),
        stack=deepest_stack(workspace, exported, library_stack(run_tool([objdump, "--disassemble", image]))).size,
        weights=weights,
        code=stored if compilation.options.weights_blob else max(stored - weights, 0),
    )


def _linker(workspace: Workspace) -> list[str | Path]:
    """The user's own gcc knows their C library. clang has none for a board, and borrows that of the board's gcc."""
    if workspace.toolchain.emulator and "__clang__" in workspace.macros:
        return [*workspace.toolchain.compiler, *workspace.flags, *workspace.abi_flags]
    return [*workspace.compiler, *workspace.flags, *workspace.user_flags]


def _span(sections: list[elf.Section]) -> int:
    """With the most padding that a linker script can put before each."""
    return sum(section.size + section.align - 1 for section in sections if section.name not in (".stack", ".heap"))
