"""Streams random windows, signals and hand-written FIFOs, and compares the calls with the whole model."""

import argparse
import sys
import traceback
from collections import Counter
from pathlib import Path

import onnx

from fuzz.campaign import GROUPS, setting_for
from fuzz.streams.campaign import run_batch


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.streams", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many graphs")
    parser.add_argument("--batch", type=int, default=25, help="graphs in one C program")
    parser.add_argument("--targets", default="host", help=f"{', '.join(GROUPS)}, or names with commas between")
    parser.add_argument("--no-code", action="store_true", help="make the calls in numpy alone")
    parser.add_argument("--finds", type=Path, default=Path("build/finds"), help="where failures go")
    arguments = parser.parse_args()
    targets = GROUPS.get(arguments.targets) or arguments.targets.split(",")
    seeds, tally = range(arguments.first, arguments.first + arguments.count), Counter(finds=0)
    for start in range(0, len(seeds), arguments.batch):
        batch = seeds[start : start + arguments.batch]
        setting = setting_for(batch[0], targets)
        for case, error in run_batch(batch, setting, tally, code=not arguments.no_code):
            folder = arguments.finds / (case.name if case else f"streams{batch[0]}")
            folder.mkdir(parents=True, exist_ok=True)
            text = f"{''.join(traceback.format_exception(error))}{setting}\n"
            if case:
                onnx.save(case.model, folder / "model.onnx")
                text += f"{case.options}\n{onnx.printer.to_text(case.model.graph)}"
            (folder / "find.txt").write_text(text)
            tally["finds"] += 1
            print(f"{folder}: {type(error).__name__}: {str(error)[:200]}", flush=True)
        print(", ".join(f"{count} {what}" for what, count in tally.items()), flush=True)
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
