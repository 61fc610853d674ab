"""What `import aot` offers."""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from aot import side_files
from aot.compiler import Compilation, ModelSource, compile_model
from aot.errors import CompileError, UsageError
from aot.fit import compile_to_fit
from aot.harness.build import Build
from aot.harness.runners import Runner, load
from aot.harness.verify import Verification, VerifyRequest, verifier
from aot.ir import Port
from aot.options import CustomOp, Memory, Pixels, Stream
from aot.options.keywords import from_keywords, options_of
from aot.options.kinds import Names
from aot.options.table import COMPILE_OPTIONS, COMPILER, HARNESS_OPTIONS, options_in
from aot.outputs import Files, write_files
from aot.reference import RunError
from aot.report import terminal
from aot.report.facts import report_of
from aot.usage import check_compiler_is_used, checked_keywords

__all__ = ["CompileError", "Compiled", "CustomOp", "Memory", "Pixels", "RunError", "Stream", "compile", "verify"]

_File = str | PathLike[str]


class Compiled:
    """A model as C."""

    def __init__(self, compilation: Compilation, model_file: Path | None = None) -> None:
        self._compilation, self._model_file = compilation, model_file

    @property
    def inputs(self) -> Sequence[Port]:
        return self._compilation.model.input_tensors

    @property
    def outputs(self) -> Sequence[Port]:
        return self._compilation.model.outputs

    @property
    def source(self) -> str:
        return self._compilation.sources.source

    @property
    def header(self) -> str:
        return self._compilation.sources.header

    def write(self, path: _File, *, report: Sequence[_File] = (), depfile: _File | None = None) -> list[Path]:
        """Writes the C file and what goes beside it, all or none, and gives their paths."""
        Names("files").check("report", report)
        reports = list(map(Path, report))
        side_files.check_reports(reports)
        files: Files = self._compilation.files(Path(path))
        if reports:
            files = {**files, **side_files.reports(reports, self.report())}
        if depfile is not None:
            if self._model_file is None:
                raise UsageError("depfile lists the model's files, so the model must be given as a path")
            files = side_files.with_depfile(files, Path(depfile), Path(path), self._model_file)
        write_files(files, self._model_file)
        return list(files)

    def load(
        self, *, cc: str | None = None, cflags: str = "", link: Sequence[str | Path] = (), sanitize: bool = False
    ) -> Runner:
        """Builds the C. It runs in this process, or in another if it needs an emulator or `sanitize` is set."""
        Names("files").check("link", link)
        return load(self._compilation, Build(cc=cc, cflags=cflags, link=link, sanitize=sanitize))

    def report(self) -> dict[str, Any]:
        """What `aotc report --json` prints."""
        return report_of(self._compilation)


def _compilation(model: ModelSource, keywords: Mapping[str, Any]) -> Compilation:
    options = options_of(keywords)
    if options.fit:
        compilation = compile_to_fit(model, options, from_keywords(Build, keywords))
    else:
        compilation = compile_model(model, options)
    if compilation.options.time_passes:
        print(terminal.timings(compilation.stages), file=sys.stderr)
    return compilation


def compile(model: ModelSource, **options: Any) -> Compiled:
    """Compiles a path or a ModelProto. The keywords mirror the command line's options."""
    model_file = Path(model).absolute() if isinstance(model, str | PathLike) else None
    keywords = checked_keywords(options, [*COMPILE_OPTIONS, *options_in(COMPILER)])
    check_compiler_is_used(keywords["fit"], keywords["cc"], keywords["cflags"])
    return Compiled(_compilation(model, keywords), model_file)


def verify(model: ModelSource, **options: Any) -> Verification:
    """What `aotc verify` does, with its options. A wrong answer is a result that has not `passed`, not an exception."""
    keywords = checked_keywords(options, [*COMPILE_OPTIONS, *HARNESS_OPTIONS])
    return verifier.verify(model, _compilation(model, keywords), VerifyRequest.of(keywords))
