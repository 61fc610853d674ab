"""Streams random windows, signals and hand-written FIFOs, and compares the calls with the whole model."""

import sys
import traceback
from collections import Counter

import onnx

from fuzz.command import batches, parser_for, summary
from fuzz.streams.campaign import run_batch


def main():
    parser = parser_for("fuzz.streams", __doc__, batch=25, no_code="make the calls in numpy alone")
    arguments = parser.parse_args()
    tally = Counter(finds=0)
    for batch, setting in batches(arguments):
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
        print(summary(tally), flush=True)
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
