"""`python -m tests.lowering.microkernels.trial NAME` checks one microkernel, and prices it beside the others."""

import sys
from unittest import mock

from aot.ir.types import F32, I32
from aot.lowering import libraries
from aot.lowering.drivers.gemm_costs import tile_cost
from aot.lowering.microkernels.output_stage import OutputStage
from aot.lowering.microkernels.records import GemmMicrokernel
from aot.targets import TARGET_NAMES, resolve_target
from tests.lowering.microkernels.layers import Layers, kernels_at_random

_LAYERS = 40


def find(name):
    """The microkernel, its library, and the first target with timings that has it, or else any."""
    targets = sorted(map(resolve_target, TARGET_NAMES), key=lambda target: target.timings is None)
    for target in targets:
        for library in target.libraries:
            for microkernel in libraries.MICROKERNELS.get(library, ()):
                if microkernel.name == name:
                    return microkernel, library, target
    raise SystemExit(f"no library has a microkernel named {name!r}")


def check(name, count=_LAYERS):
    """Gives how many of so many random layers it computed. They must equal the reference."""
    microkernel, library, target = find(name)
    layers = Layers(0, microkernel.inputs)
    with mock.patch.dict(libraries.LIBRARIES, {library: libraries.drivers_of([microkernel])}), kernels_at_random(0):
        compilation = layers.check([layers.finished_layer() for _ in range(count)], target.name)
    return sum(call.selection.chosen.name.startswith(name) for call in compilation.plan.calls if call.selection)


def main(name):
    microkernel, library, target = find(name)
    if not (count := check(name)):
        raise SystemExit(f"{name} was legal for none of {_LAYERS} random layers, so nothing is checked")
    print(f"{_LAYERS} random layers are right on {target.name}. {name} computed {count}, and other kernels the rest")
    print("Modelled cycles with a plain store, and so without requantising:")
    stage = OutputStage("store", F32 if microkernel.inputs == F32 else I32)
    for other in libraries.MICROKERNELS[library]:
        if isinstance(other, GemmMicrokernel) and other.inputs == microkernel.inputs:
            cost = tile_cost(other, stage, target.tuning)
            each = cost.step_cycles / len(other.order) / other.pixels
            print(f"{other.name:32} {each:5.2f} cycles a multiply-add, and {cost.cycles:3.0f} a tile")


if __name__ == "__main__":
    main(*sys.argv[1:])
