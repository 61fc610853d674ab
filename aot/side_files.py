"""The files that are written besides the C: reports and the depfile."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from aot.errors import CompileError, UsageError
from aot.frontend import external_files
from aot.outputs import Files
from aot.report.facts import Facts, as_json
from aot.report.page import page

_REPORT_FORMS: dict[str, Callable[[Facts], str]] = {".json": as_json, ".html": page}


def check_reports(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in _REPORT_FORMS:
            raise UsageError(f"the report {str(path)!r} must be a file whose name ends in .json or .html")


def reports(paths: Sequence[Path], facts: Facts) -> Files:
    return {path: [_REPORT_FORMS[path.suffix.lower()](facts).encode(errors="replace")] for path in paths}


def with_depfile(files: Files, depfile: Path, output: Path, model: Path) -> Files:
    if os.path.realpath(depfile) in map(os.path.realpath, files):
        raise UsageError(f"--depfile {depfile} is also another of the outputs; choose another name")
    # Data that no node reads need not exist, and Make would stop for want of it.
    read = [path.absolute() for path in (model, *external_files(model)) if os.path.exists(path)]
    return {**files, depfile: [os.fsencode(f"{_for_make(output)}: {' '.join(map(_for_make, read))}\n")]}


def _for_make(path: Path) -> str:
    """The model names its external data, and Make would run what follows a semicolon or a line break."""
    text = path.as_posix()
    if found := re.search(r"[;|\\\0-\x1f]", text):
        raise CompileError(f"--depfile: Make cannot take the {found[0]!r} in {text!r}; rename the file")
    return re.sub(r"([ #])", r"\\\1", text).replace("$", "$$")
