"""Compiles random ONNX graphs, and compares onnxruntime, the numpy reference before and after the passes, and the C.

A failure is shrunk and saved as a folder with model.onnx, its inputs and find.txt. The same seeds and batch size give
the same graphs, targets and modes.
"""

import sys
from collections import Counter

import onnx
from onnx import numpy_helper

from fuzz.builder import STEPS
from fuzz.campaign import describe, run_batch, shrunk
from fuzz.command import batches, parser_for, summary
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
    parser = parser_for("fuzz", __doc__, batch=40)
    families = sorted(set(map(family_of, STEPS)))
    parser.add_argument("--families", nargs="+", choices=families, default=(), help="of operators; default: all")
    arguments = parser.parse_args()
    tally = Counter(finds=0)
    try:
        for batch, setting in batches(arguments):
            finds = run_batch(batch, setting, tally, code=not arguments.no_code, families=arguments.families)
            for find in map(shrunk, finds):
                folder = arguments.finds / (find.case.name if find.case else f"batch{batch[0]}")
                save(find, folder)
                tally["finds"] += 1
                print(f"{folder}: {str(find.error).splitlines()[0][:200]}", flush=True)
    finally:
        print(summary(tally))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
