"""The command line that the fuzzers of random graphs share."""

import argparse
from pathlib import Path

from fuzz.campaign import GROUPS, setting_for


def parser_for(module, description, *, count=200, batch=None, no_code="check only the import and the passes"):
    """Without `batch`, each graph is a program of its own."""
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=count, help="how many graphs")
    if batch:
        parser.add_argument("--batch", type=int, help="graphs in one C program")
    parser.set_defaults(batch=batch or 1)
    parser.add_argument("--targets", default="host", help=f"{', '.join(GROUPS)}, or names with commas between")
    parser.add_argument("--no-code", action="store_true", help=no_code)
    parser.add_argument("--finds", type=Path, default=Path("build/finds"), help="where failures go")
    return parser


def batches(arguments):
    """The seeds of each program, and its setting."""
    targets = GROUPS.get(arguments.targets) or arguments.targets.split(",")
    seeds = range(arguments.first, arguments.first + arguments.count)
    for start in range(0, len(seeds), arguments.batch):
        yield seeds[start : start + arguments.batch], setting_for(seeds[start], targets)


def summary(tally):
    return ", ".join(f"{count} {what}" for what, count in tally.items())
