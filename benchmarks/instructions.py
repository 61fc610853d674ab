"""Counts the instructions of one call on the large cores that run under QEMU, and fails if one is above its limit.

A count says nothing of a core's speed, but it is the same on every run.
"""

import argparse
from pathlib import Path

import engines

from aot.harness.bench import Bench
from aot.harness.build import Build

TARGETS = ("armv8-a", "armv8-a+dotprod", "armv7-a", "rv64gcv")
LIMITS = {
    "kws_f32": (1.18e6, 1.18e6, 1.9e6, 0.8e6),
    "kws_int8": (1.39e6, 0.65e6, 1.7e6, 0.9e6),
}
"""For each of the targets, by the name of an MLPerf Tiny model."""


def count(subject: engines.Subject, target: str) -> tuple[float, int]:
    """Instructions and multiply-adds."""
    compilation, inputs = engines.verified(subject, target)
    measurement = Bench(compilation, inputs, Build()).whole_call()
    if measurement.unit != "instructions":
        raise SystemExit(f"this machine runs {target} itself, so `aotc bench` can time it")
    return measurement.total, sum(call.macs for call in compilation.plan.calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of *.onnx or */model.onnx")
    if not (models := engines.find_models(parser.parse_args().models)):
        parser.error("found no model")

    print(f"| Model | {' | '.join(f'`{target}`' for target in TARGETS)} |", "|---|" + "--:|" * len(TARGETS), sep="\n")
    excesses = []
    for subject in map(engines.Subject.read, models):
        counts = [count(subject, target) for target in TARGETS]
        cells = [f"{total / 1e3:,.0f}" + (f" ({total / macs:.2f})" if macs else "") for total, macs in counts]
        print(f"| {subject.name} | {' | '.join(cells)} |", flush=True)
        for target, (total, _), limit in zip(TARGETS, counts, LIMITS.get(subject.name, ()), strict=False):
            if total > limit:
                excesses.append(f"{subject.name} takes {total:,.0f} instructions on {target}, above {limit:,.0f}")
    if excesses:
        raise SystemExit("\n".join(excesses))


if __name__ == "__main__":
    main()
