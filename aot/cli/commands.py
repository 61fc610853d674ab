"""What each verb does. Each gives the exit status."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from aot.cli.parser import options_of
from aot.cli.progress import progress
from aot.compiler import Compilation, Progress, compile_model
from aot.errors import CompileError, UsageError
from aot.frontend import external_files, supported_operators
from aot.harness.bench import Measurement, measure
from aot.harness.build import Build
from aot.harness.metrics import Tolerance
from aot.harness.samples import samples_for
from aot.harness.stack import stack_bound
from aot.harness.verification import Request
from aot.harness.verify import verify
from aot.outputs import write_together
from aot.report import terminal
from aot.report.facts import Facts, as_json, report_of, verification_facts
from aot.report.page import page
from aot.report.wording import Table
from aot.text import printable
from aot.usage import check_output

Files = dict[Path, Iterable[bytes | memoryview]]
_REPORT_FORMS: dict[str, Callable[[Facts], str]] = {".json": as_json, ".html": page}


def _compile(arguments: Namespace, doing: Progress, stem: str = "model") -> Compilation:
    for path in getattr(arguments, "report", ()):
        if path.suffix.lower() not in _REPORT_FORMS:
            raise UsageError(f"the report {str(path)!r} must be a file whose name ends in .json or .html")
    compilation = compile_model(arguments.model, options_of(arguments), stem, doing)
    if arguments.time_passes:
        print(terminal.timings(compilation.stages), file=sys.stderr)
    return compilation


def _build(arguments: Namespace) -> Build:
    sanitize = getattr(arguments, "sanitize", False)
    return Build(cc=arguments.cc, cflags=arguments.cflags, link=arguments.link, sanitize=sanitize)


def _measure(arguments: Namespace, compilation: Compilation, doing: Progress) -> Measurement:
    doing("building and measuring")
    sample = samples_for(compilation, arguments.inputs, arguments.seed, 1)[0]
    return measure(compilation, sample.inputs, _build(arguments))


def _reports(paths: Sequence[Path], facts: Facts) -> Files:
    return {path: [_REPORT_FORMS[path.suffix.lower()](facts).encode(errors="replace")] for path in paths}


def _dependencies(output: Path, model: Path) -> bytes:
    def escaped(path: Path) -> str:
        return re.sub(r"([ #])", r"\\\1", str(path)).replace("$", "$$")

    read = (path.absolute() for path in (model, *external_files(model)))
    return os.fsencode(f"{escaped(output)}: {' '.join(map(escaped, read))}\n")


def _write(files: Files, model: Path) -> None:
    if at_risk := [path for path in files if path.suffix not in (".c", ".h") and path.exists()]:
        read = [model, *external_files(model)]
        for path in at_risk:
            if any(source.exists() and path.samefile(source) for source in read):
                raise CompileError(f"writing {path} would overwrite the model; choose another name or folder")
    write_together(files)


def compile_command(arguments: Namespace) -> int:
    output = arguments.output
    check_output(output)
    with progress() as doing:
        compilation = _compile(arguments, doing, output.stem)
        doing("writing files")
        facts = report_of(compilation)
        files = compilation.files(output) | _reports(arguments.report, facts)
        if arguments.depfile:
            files[arguments.depfile] = [_dependencies(output, arguments.model)]
        _write(files, arguments.model)
    if not arguments.quiet:
        print(printable(f"Wrote {', '.join(map(str, files))}"), terminal.summary(facts), sep="\n")
    return 0


def verify_command(arguments: Namespace) -> int:
    request = Request(
        inputs=arguments.inputs,
        seed=arguments.seed,
        samples=arguments.samples,
        against=arguments.against,
        tolerance=Tolerance(arguments.rtol, arguments.atol),
        per_layer=arguments.per_layer,
        float_model=arguments.float_model,
        build=_build(arguments),
    )
    with progress() as doing:
        result = verify(arguments.model, _compile(arguments, doing), request, doing)
    if arguments.json:
        print(as_json(verification_facts(result)), end="")
    else:
        print(terminal.verification(result, per_layer=arguments.per_layer))
    return 0 if result.passed else 1


def bench_command(arguments: Namespace) -> int:
    with progress() as doing:
        compilation = _compile(arguments, doing)
        facts = report_of(compilation, _measure(arguments, compilation, doing))
    print(as_json(facts) if arguments.json else terminal.bench(facts) + "\n", end="")
    return 0


def report_command(arguments: Namespace) -> int:
    with progress() as doing:
        compilation = _compile(arguments, doing)
        measurement = _measure(arguments, compilation, doing) if arguments.measure else None
        doing("reporting")
        wants_stack = arguments.stack or arguments.cc or arguments.cflags
        facts = report_of(
            compilation, measurement, stack_bound(compilation, _build(arguments)) if wants_stack else None
        )
        _write(_reports(arguments.report, facts), arguments.model)
    if arguments.json:
        print(as_json(facts), end="")
    elif arguments.report:
        print(printable(f"Wrote {', '.join(map(str, arguments.report))}"))
    else:
        print(terminal.report(facts))
    return 0


def ops_command(arguments: Namespace) -> int:
    rows = [[name, domain or "ai.onnx", limits] for domain, name, limits in supported_operators()]
    print(terminal.table(Table("", ["operator", "domain", "limits"], rows), widest=None))
    return 0


COMMANDS = {
    "compile": compile_command,
    "verify": verify_command,
    "bench": bench_command,
    "report": report_command,
    "ops": ops_command,
}
