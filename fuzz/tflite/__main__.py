"""Compiles random .tflite graphs, and compares an interpreter, the reference before and after the passes, and the C.

A failure is saved as a folder with model.tflite, its inputs and find.txt.
"""

import sys
from collections import Counter

import numpy as np

from fuzz.campaign import describe
from fuzz.command import batches, parser_for, summary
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
    parser = parser_for("fuzz.tflite", __doc__, batch=40)
    names = [step.grow.__name__ for step in STEPS]
    parser.add_argument("--steps", nargs="+", choices=names, default=(), metavar="STEP", help=", ".join(names))
    arguments = parser.parse_args()
    tally, oracle = Counter(finds=0), Oracle()
    for batch, setting in batches(arguments):
        for find in run_batch(batch, setting, tally, oracle, code=not arguments.no_code, only=arguments.steps):
            folder = arguments.finds / (find.case.name if find.case else f"batch{batch[0]}")
            save(find, folder)
            tally["finds"] += 1
            last = find.case.subgraphs[0].operators[-1] if find.case else None
            where = f" (ends in {last.name} of {last.inputs[0].type})" if last and last.inputs else ""
            print(f"{folder}{where}: {str(find.error).splitlines()[0][:200]}", flush=True)
    print(summary(tally))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
