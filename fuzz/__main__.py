"""Compiles random ONNX graphs, and compares onnxruntime, the numpy reference before and after the passes, and the C.

A failure is shrunk and saved as a folder with model.onnx, its inputs and find.txt. The same seeds and batch size give
the same graphs, targets and modes.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import onnx
from onnx import numpy_helper

from fuzz.builder import STEPS
from fuzz.campaign import GROUPS, describe, run_batch, setting_for, shrunk
from fuzz.generate import family_of


def save(find, folder):
    (folder / "test_data_set_0").mkdir(parents=True, exist_ok=True)
    text = f"{find.error}\n{describe(find.setting)}\n"
    if find.case:
        onnx.save(find.case.model, folder / "model.onnx")
        for position, (name, data) in enumerate(find.case.inputs.items()):
            onnx.save_tensor(numpy_helper.from_array(data, name), folder / "test_data_set_0" / f"input_{position}.pb")
        text += onnx.printer.to_text(find.case.model.graph)
    (folder / "find.txt").write_text(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many graphs")
    parser.add_argument("--batch", type=int, default=40, help="graphs in one C program")
    parser.add_argument("--targets", default="host", help=f"{', '.join(GROUPS)}, or names with commas between")
    families = sorted(set(map(family_of, STEPS)))
    parser.add_argument("--families", nargs="+", choices=families, default=(), help="of operators; default: all")
    parser.add_argument("--no-code", action="store_true", help="check only the import and the passes")
    parser.add_argument("--finds", type=Path, default=Path("build/finds"), help="where failures go")
    arguments = parser.parse_args()
    targets = GROUPS.get(arguments.targets) or arguments.targets.split(",")
    seeds, tally = range(arguments.first, arguments.first + arguments.count), Counter(finds=0)
    try:
        for start in range(0, len(seeds), arguments.batch):
            batch = seeds[start : start + arguments.batch]
            setting = setting_for(batch[0], targets)
            finds = run_batch(batch, setting, tally, code=not arguments.no_code, families=arguments.families)
            for find in map(shrunk, finds):
                folder = arguments.finds / (find.case.name if find.case else f"batch{batch[0]}")
                save(find, folder)
                tally["finds"] += 1
                print(f"{folder}: {str(find.error).splitlines()[0][:200]}", flush=True)
    finally:
        print(", ".join(f"{count} {what}" for what, count in tally.items()))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
