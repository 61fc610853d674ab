"""What each network costs on a board. `python -m tests.budgets.budgets` measures it again and rewrites budgets.txt."""

from pathlib import Path
from typing import NamedTuple

from aot.compiler import compile_model
from aot.harness.bench import Bench
from aot.harness.build import Build
from aot.options import Options
from aot.targets.timings import TYPICAL_FLASH
from tests.budgets.networks import INT8, inputs_for, network

FILE = Path(__file__).with_name("budgets.txt")
HEADING = """\
# Modelled cycles without wait states and with the typical flash, and bytes of RAM and flash, from Debian 12's gcc.
# `python -m tests.budgets.budgets` rewrites the figures. To add a row, give its first three columns and run that.
"""


class Case(NamedTuple):
    network: str
    target: str
    optimize: str


class Cost(NamedTuple):
    cycles: int
    slow_flash: int
    ram: int
    flash: int


def budgets():
    """The figures of each case, as they are written."""
    rows = [line.split() for line in FILE.read_text().splitlines() if line and not line.startswith("#")]
    return {Case(*row[:3]): [int(cell) for cell in row[3:]] for row in rows[1:]}


def measured(case):
    quantized = case.network in INT8
    options = Options(target=case.target, optimize=case.optimize, io_in_scratch=True, quantized_io=quantized)
    compilation = compile_model(network(case.network), options)
    found = Bench(compilation, inputs_for(compilation), Build(), TYPICAL_FLASH).whole_call()
    return Cost(
        cycles=found.modelled_cycles.total - found.modelled_cycles.waiting,
        slow_flash=found.modelled_cycles.total,
        ram=compilation.plan.scratch_size + found.footprint.statics + found.stack,
        flash=found.footprint.flash,
    )


def line(case, cells):
    return "".join(f"{word:<16}" for word in case).rstrip().ljust(40) + "".join(f"{cell:>12}" for cell in cells) + "\n"


def rewrite():
    lines = [HEADING, line(Case._fields, Cost._fields)]
    for case, old in budgets().items():
        cost = measured(case)
        lines.append(line(case, [f"{figure:_}" for figure in cost]))
        print(line(case, [f"{new / was - 1:+.1%}" for new, was in zip(cost, old, strict=False)]), end="", flush=True)
    FILE.write_text("".join(lines))


if __name__ == "__main__":
    rewrite()
