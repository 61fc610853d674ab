"""Compiles random models with ranged dimensions, and runs each at both ends of its ranges and between them."""

import sys
import traceback
from collections import Counter

import onnx

from fuzz.campaign import describe
from fuzz.command import batches, parser_for, summary
from fuzz.sizes import checks, graphs, stretched


def main():
    parser = parser_for("fuzz.sizes", __doc__, count=100, no_code="check only the import")
    parser.add_argument("--stretched", action="store_true", help="give a range to the general fuzzer's graphs")
    arguments = parser.parse_args()
    tally = Counter(finds=0)
    generate, check = (stretched.generate, stretched.check) if arguments.stretched else (graphs.generate, checks.check)
    for (seed,), setting in batches(arguments):
        case = generate(seed)
        tally["graphs"] += 1
        try:
            check(case, setting, tally, code=not arguments.no_code)
        except Exception as error:  # a refusal that the check does not expect is a find too
            folder = arguments.finds / case.name
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(case.model, folder / "model.onnx")
            texts = [traceback.format_exc(), describe(setting), f"{case.dims} {case.states}"]
            (folder / "find.txt").write_text("\n".join([*texts, onnx.printer.to_text(case.model.graph)]))
            tally["finds"] += 1
            print(f"{folder}: {type(error).__name__}: {str(error)[:200]}", flush=True)
    print(summary(tally))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
