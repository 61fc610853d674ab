"""The verbs that need no C compiler. Each gives the exit status."""

import sys
from argparse import Namespace

from aot import side_files
from aot.cli.progress import progress
from aot.compiler import Compilation, Progress, compile_model
from aot.frontend import supported_operators
from aot.options.keywords import from_keywords, options_of
from aot.outputs import Files, write_files
from aot.report import terminal
from aot.report.facts import report_of
from aot.report.tables import ReportTable
from aot.text import printable
from aot.usage import check_compiler_is_used, check_output


def compiled(arguments: Namespace, doing: Progress, stem: str = "model") -> Compilation:
    side_files.check_reports(getattr(arguments, "report", ()))
    options = options_of(vars(arguments))
    if options.fit:
        from aot.fit import compile_to_fit  # which loads the harness
        from aot.harness.build import Build

        build = from_keywords(Build, vars(arguments))
        compilation = compile_to_fit(arguments.model, options, build, stem, doing)
    else:
        compilation = compile_model(arguments.model, options, stem, doing)
    if arguments.time_passes:
        print(terminal.timings(compilation.stages), file=sys.stderr)
    return compilation


def compile_command(arguments: Namespace) -> int:
    output = arguments.output
    check_output(output)
    check_compiler_is_used(arguments.fit, arguments.cc, arguments.cflags)
    with progress() as doing:
        compilation = compiled(arguments, doing, output.stem)
        doing("writing files")
        facts = report_of(compilation)
        contents: Files = {**compilation.files(output), **side_files.reports(arguments.report, facts)}
        if arguments.depfile:
            contents = side_files.with_depfile(contents, arguments.depfile, output, arguments.model)
        write_files(contents, arguments.model)
    for warning in facts["warnings"]:
        print(f"aotc: warning: {warning}", file=sys.stderr)
    if not arguments.quiet:
        print(printable(f"Wrote {', '.join(map(str, contents))}"), terminal.summary(facts), sep="\n")
    return 0


def ops_command(arguments: Namespace) -> int:
    rows = [[name, domain or "ai.onnx", limits] for domain, name, limits in supported_operators()]
    print(terminal.table(ReportTable("", ["operator", "domain", "limits"], rows), widest=None))
    return 0
