"""Compiles random .tflite graphs, and compares an interpreter, the reference before and after the passes, and the C.

A failure is saved as a folder with model.tflite, its inputs and find.txt.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from fuzz.campaign import GROUPS, describe, setting_for
from fuzz.tflite.builder import STEPS
from fuzz.tflite.campaign import run_batch
from fuzz.tflite.checks import Oracle


def save(find, folder):
    folder.mkdir(parents=True, exist_ok=True)
    lines = [str(find.error), describe(find.setting)]
    if find.case:
        (folder / "model.tflite").write_bytes(find.case.flatbuffer)
        np.savez(folder / "inputs.npz", *map(np.stack, zip(*find.case.calls, strict=True)))
        for operator in find.case.subgraphs[0].operators:
            tensors = [x and (x.type, x.shape, x.scale, x.zero_point) for x in (*operator.inputs, *operator.outputs)]
            lines.append(f"{operator.name} {operator.options} {tensors}")
    (folder / "find.txt").write_text("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.tflite", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many graphs")
    parser.add_argument("--batch", type=int, default=40, help="graphs in one C program")
    parser.add_argument("--targets", default="host", help=f"{', '.join(GROUPS)}, or names with commas between")
    names = [step.grow.__name__ for step in STEPS]
    parser.add_argument("--steps", nargs="+", choices=names, default=(), metavar="STEP", help=", ".join(names))
    parser.add_argument("--no-code", action="store_true", help="check only the import and the passes")
    parser.add_argument("--finds", type=Path, default=Path("build/finds"), help="where failures go")
    arguments = parser.parse_args()
    targets = GROUPS.get(arguments.targets) or arguments.targets.split(",")
    seeds, tally, oracle = range(arguments.first, arguments.first + arguments.count), Counter(finds=0), Oracle()
    for start in range(0, len(seeds), arguments.batch):
        batch = seeds[start : start + arguments.batch]
        setting = setting_for(batch[0], targets)
        for find in run_batch(batch, setting, tally, oracle, code=not arguments.no_code, only=arguments.steps):
            folder = arguments.finds / (find.case.name if find.case else f"batch{batch[0]}")
            save(find, folder)
            tally["finds"] += 1
            last = find.case.subgraphs[0].operators[-1] if find.case else None
            where = f" (ends in {last.name} of {last.inputs[0].type})" if last and last.inputs else ""
            print(f"{folder}{where}: {str(find.error).splitlines()[0][:200]}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in tally.items()))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
