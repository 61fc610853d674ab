"""Turns a compilation into an object file, a shared library or a program."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aot.compiler import Compilation
from aot.errors import CompileError, UsageError
from aot.harness.toolchains import run_tool, toolchain_for, words
from aot.resources import RUNTIME_C

DRIVERS = RUNTIME_C / "harness"
_ABI_FLAGS = ("-mfloat-abi=", "-mfpu=", "-mabi=", "-march=", "-mcpu=", "-fshort-enums", "-fshort-wchar")
_SANITIZERS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-g")


@dataclass(frozen=True, kw_only=True)
class Build:
    """How the user wants the C built and run."""

    cc: str | None = None
    cflags: str = ""
    link: Sequence[str | Path] = ()
    """C sources or objects that define custom operators."""
    sanitize: bool = False
    timeout: int | None = None
    """The seconds that one call may take, if not those of `time_limit`."""
    port: str | None = None
    """Where a board serves the model, which is then not built here."""
    baud: int = 115200


class Workspace:
    """A temporary folder that holds the generated files, and lasts as long as this object."""

    def __init__(self, compilation: Compilation, build: Build) -> None:
        self.compilation, self.build = compilation, build
        self.toolchain = toolchain_for(compilation.target)
        if build.sanitize and self.toolchain.emulator:
            raise UsageError(f"sanitizers do not run under {self.toolchain.machine}; choose a target of this machine")
        if compilation.options.threads > 1 and not self.toolchain.has_openmp:
            raise UsageError(f"programs for {self.toolchain.machine} have no OpenMP library; leave out --threads")
        self.compiler = words(build.cc or "", "--cc") or list(self.toolchain.compiler)
        self.user_flags = words(build.cflags, "--cflags")
        # gcc picks the wrong C library if it is given two ABIs.
        replaced = tuple(flag.partition("=")[0] + "=" for flag in self.abi_flags)
        needed = [flag for flag in compilation.sources.flags if not flag.startswith(replaced)]
        self.flags = ["-std=c99", "-O2", *needed, *_SANITIZERS * build.sanitize]
        if compilation.target.is_microcontroller:
            self.flags += ["-ffunction-sections", "-fdata-sections"]
        self.folder = Path(tempfile.mkdtemp(prefix="aotc-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.source = self.folder / f"{compilation.stem}.c"
        for path, chunks in compilation.files(self.source).items():
            with path.open("wb") as file:
                file.writelines(chunks)

    @property
    def abi_flags(self) -> list[str]:
        """Those of the user's flags that every object of a program must agree on."""
        return [flag for flag in self.user_flags if flag.startswith(_ABI_FLAGS)]

    @cached_property
    def macros(self) -> str:
        """Those that the compiler and the generated C define."""
        return self.compile("macros.h", "-E", "-dM").read_text(errors="replace")

    def compile(self, output: str, *flags: str) -> Path:
        """Runs the user's compiler on the generated C."""
        path = self.folder / output
        weights = f'-D{self.compilation.name.upper()}_WEIGHTS_FILE="{self.source.with_suffix(".bin").as_posix()}"'
        command = [*self.compiler, *self.flags, weights, *self.user_flags, *flags, *self.toolchain.last_flags]
        run_tool([*command, self.source, "-o", path])
        return path

    def link(self, output: str, *arguments: str | Path) -> Path:
        """A board's program is linked by its own gcc, which knows the C library, whatever compiled the model."""
        if self.compilation.options.custom_ops and not self.build.link:
            raise CompileError("the model calls a custom operator; name the C file that defines it with --link")
        linker = [*self.toolchain.compiler, *self.flags, *self.abi_flags]
        if not self.toolchain.emulator:
            linker = [*self.compiler, *self.flags, *self.user_flags]
        path = self.folder / output
        run_tool([*linker, "-I", self.folder, *arguments, *self.build.link, "-lm", "-o", path])
        return path

    def program(self, driver: str, model: Path, binding: str, *arguments: str | Path) -> Path:
        """Links a main() of runtime_c/harness to the model's object file."""
        (self.folder / "driver").mkdir(exist_ok=True)
        (self.folder / "driver" / "binding.h").write_text(binding, encoding="utf-8")
        sources = [DRIVERS / driver, model, *arguments]
        return self.link("program.elf", "-I", self.folder / "driver", *sources, *self.toolchain.link_flags)
