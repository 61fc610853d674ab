"""Compiles random models with ranged dimensions, and runs each at both ends of its ranges and between them."""

import argparse
import sys
import traceback
from collections import Counter
from pathlib import Path

import onnx

from fuzz.campaign import GROUPS, describe, setting_for
from fuzz.sizes import checks, graphs, stretched


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.sizes", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many graphs")
    parser.add_argument("--targets", default="host", help=f"{', '.join(GROUPS)}, or names with commas between")
    parser.add_argument("--stretched", action="store_true", help="give a range to the general fuzzer's graphs")
    parser.add_argument("--no-code", action="store_true", help="check only the import")
    parser.add_argument("--finds", type=Path, default=Path("build/finds"), help="where failures go")
    arguments = parser.parse_args()
    targets, tally = GROUPS.get(arguments.targets) or arguments.targets.split(","), Counter(finds=0)
    generate, check = (stretched.generate, stretched.check) if arguments.stretched else (graphs.generate, checks.check)
    for seed in range(arguments.first, arguments.first + arguments.count):
        case, setting = generate(seed), setting_for(seed, targets)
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
    print(", ".join(f"{count} {what}" for what, count in tally.items()))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
