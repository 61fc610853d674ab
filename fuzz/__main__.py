"""Compiles random ONNX graphs, and compares onnxruntime, the numpy reference before and after the passes, and the C.

A failure is shrunk and saved as a folder with model.onnx, its inputs and find.txt. The same seeds and batch size give
the same graphs, targets and modes.
"""

import sys

import onnx
from onnx import numpy_helper

from fuzz.builder import STEPS
from fuzz.campaign import describe, run_batch, shrunk
from fuzz.command import parser_for, run_campaign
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

    def finds_in(seeds, setting, tally):
        return map(shrunk, run_batch(seeds, setting, tally, code=not arguments.no_code, families=arguments.families))

    return run_campaign(arguments, finds_in, save, "batch")


if __name__ == "__main__":
    sys.exit(main())
