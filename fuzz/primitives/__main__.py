"""Compiles random graphs of primitives, and compares the numpy reference before and after the passes, and the C.

A failure is shrunk and saved as a folder with its inputs and find.txt, which has the graph.
"""

import sys

import numpy as np

from aot.ir.text import to_text
from fuzz.campaign import describe, shrunk
from fuzz.command import parser_for, run_campaign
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
    arguments = parser.parse_args()

    def finds_in(seeds, setting, tally):
        setting = crowded(setting, seeds[0])
        finds = run_batch(seeds, setting, tally, code=not arguments.no_code, families=arguments.families)
        return (shrunk(find, checked, shrink) for find in finds)

    return run_campaign(arguments, finds_in, save, "primitives_batch")


if __name__ == "__main__":
    sys.exit(main())
