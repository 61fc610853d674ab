"""The verbs that build and run the C. They are apart so that writing C does not wait for the harness to load."""

from argparse import Namespace

from aot import side_files
from aot.cli.commands import compiled
from aot.cli.progress import progress
from aot.compiler import Compilation, Progress
from aot.errors import CompileError, UsageError
from aot.harness.bench import measure, measure_at_sizes, measure_series
from aot.harness.build import Build
from aot.harness.measurement import Measurement
from aot.harness.remote import measure_on_board
from aot.harness.samples import samples_for, series_for
from aot.harness.stack import stack_bound
from aot.harness.verify import VerifyRequest, verify
from aot.options.keywords import from_keywords
from aot.outputs import write_files
from aot.reference import RunError
from aot.report import terminal
from aot.report.facts import as_json, report_of, verification_facts
from aot.text import printable

_SEEDED_CALLS = 16
_SEEDED_WINDOWS = 2
_MOST_CALLS = 1024


def _build(arguments: Namespace) -> Build:
    return from_keywords(Build, vars(arguments))


def _measure(arguments: Namespace, compilation: Compilation, doing: Progress) -> Measurement:
    if arguments.port and arguments.flash:
        raise UsageError("--flash is for modelled cycles, and a board has its own; leave out --flash or --port")
    doing("measuring on the board" if arguments.port else "building and measuring")
    is_series = compilation.is_restated and bool(compilation.model.states)
    count = 1
    if is_series:
        count = _SEEDED_WINDOWS if compilation.clock else _SEEDED_CALLS
    samples = samples_for(compilation, arguments.inputs, arguments.seed, count)
    series = series_for(compilation, samples, _MOST_CALLS)
    try:
        if arguments.port:
            return measure_on_board(compilation, series if is_series else series[:1], _build(arguments))
        if compilation.model.dimensions:
            return measure_at_sizes(compilation, series, _build(arguments), arguments.flash)
        if is_series:
            return measure_series(compilation, series, _build(arguments), arguments.flash)
        return measure(compilation, series[0], _build(arguments), arguments.flash)
    except RunError as error:
        raise CompileError(f"{error}; give inputs that it accepts with --inputs") from None


def verify_command(arguments: Namespace) -> int:
    with progress() as doing:
        result = verify(arguments.model, compiled(arguments, doing), VerifyRequest.of(vars(arguments)), doing)
    if arguments.json:
        print(as_json(verification_facts(result)), end="")
    else:
        print(terminal.verification(result, per_layer=arguments.per_layer))
    return 0 if result.passed else 1


def bench_command(arguments: Namespace) -> int:
    with progress() as doing:
        compilation = compiled(arguments, doing)
        facts = report_of(compilation, _measure(arguments, compilation, doing))
    print(as_json(facts) if arguments.json else terminal.bench(facts) + "\n", end="")
    return 0


def report_command(arguments: Namespace) -> int:
    with progress() as doing:
        compilation = compiled(arguments, doing)
        wants_measurement = arguments.measure or arguments.flash or arguments.port
        measurement = _measure(arguments, compilation, doing) if wants_measurement else None
        doing("reporting")
        wants_stack = arguments.stack or arguments.cc or arguments.cflags
        stack = stack_bound(compilation, _build(arguments)) if wants_stack else None
        facts = report_of(compilation, measurement, stack)
        write_files(side_files.reports(arguments.report, facts), arguments.model)
    if arguments.json:
        print(as_json(facts), end="")
    elif arguments.report:
        print(printable(f"Wrote {', '.join(map(str, arguments.report))}"))
    else:
        print(terminal.report(facts))
    return 0
