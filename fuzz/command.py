"""The command line that the fuzzers of random graphs share."""

import argparse
from collections import Counter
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


def run_campaign(arguments, finds_in, save, batch_name):
    """Saves what `finds_in(seeds, setting, tally)` yields for each batch, and gives the exit status."""
    tally = Counter(finds=0)
    try:
        for seeds, setting in batches(arguments):
            for find in finds_in(seeds, setting, tally):
                folder = arguments.finds / (find.case.name if find.case else f"{batch_name}{seeds[0]}")
                save(find, folder)
                tally["finds"] += 1
                print(f"{folder}: {str(find.error).splitlines()[0][:200]}", flush=True)
    finally:
        print(summary(tally))
    return 1 if tally["finds"] else 0


def summary(tally):
    return ", ".join(f"{count} {what}" for what, count in tally.items())
