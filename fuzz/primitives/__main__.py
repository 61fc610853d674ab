"""Compiles random graphs of primitives, and compares the numpy reference before and after the passes, and the C.

A failure is shrunk and saved as a folder with its inputs and find.txt, which has the graph.
"""

import sys
from collections import Counter

import numpy as np

from aot.ir.text import to_text
from fuzz.campaign import describe, shrunk
from fuzz.command import batches, parser_for, summary
from fuzz.primitives.campaign import checked, crowded, run_batch
from fuzz.primitives.generate import FAMILIES
from fuzz.primitives.shrink import shrink


def save(find, folder):
    folder.mkdir(parents=True, exist_ok=True)
    lines = [str(find.error), describe(find.setting)]
    if find.case:
        np.savez(folder / "inputs.npz", *find.case.inputs)
        lines += ["without the passes" if find.case.skips_passes else "before the passes", to_text(find.case.graph)]
    (folder / "find.txt").write_text("\n".join(lines) + "\n")


def main():
    parser = parser_for("fuzz.primitives", __doc__, batch=10, no_code="check only the passes")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=(), help="of steps; default: some of all")
    arguments, tally = parser.parse_args(), Counter(finds=0)
    try:
        for batch, setting in batches(arguments):
            finds = run_batch(
                batch, crowded(setting, batch[0]), tally, code=not arguments.no_code, families=arguments.families
            )
            for find in finds:
                folder = arguments.finds / (find.case.name if find.case else f"primitives_batch{batch[0]}")
                save(shrunk(find, checked, shrink), folder)
                tally["finds"] += 1
                print(f"{folder}: {str(find.error).splitlines()[0][:200]}", flush=True)
    finally:
        print(summary(tally))
    return 1 if tally["finds"] else 0


if __name__ == "__main__":
    sys.exit(main())
