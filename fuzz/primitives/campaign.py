"""Runs batches of seeds, in the targets and modes of the ONNX fuzzer."""

from dataclasses import replace

import numpy as np

from aot.compiler import without_numpy_warnings
from aot.harness.probes import model_of
from fuzz.builder import Dice
from fuzz.campaign import Find, bisected
from fuzz.checks import FindError, Optimized, RefusalError, check_passes, stage
from fuzz.primitives.generate import generate
from fuzz.tolerance import Tolerance


def crowded(setting, seed):
    """More often in the modes that make tensors share memory."""
    dice = Dice(np.random.default_rng([seed, 2]))
    modes = {name: value for name, value in (("optimize", "ram"), ("io_in_scratch", True)) if dice.chance(0.25)}
    flags = {name: True for name in ("with_states", "is_squeezed") if dice.chance(0.25)}
    return replace(setting, options=replace(setting.options, **modes), quantize=None, **flags)


@without_numpy_warnings
def checked(case, setting):
    with stage("the reference"):
        tolerance = Tolerance(case.graph, case.inputs)
    if case.skips_passes:
        return Optimized(case.graph, tolerance, tolerance.outputs, has_oracle=False)
    return check_passes(model_of(case.graph), tolerance, setting.options, has_oracle=False)


def run_batch(seeds, setting, tally, *, code=True, families=()):
    """Yields what is wrong. Without `code`, it stops short of the C."""
    passed = []
    for seed in seeds:
        case = generate(seed, families)
        try:
            passed.append((case, checked(case, setting)))
        except RefusalError:
            tally["refused"] += 1
        except FindError as error:
            yield Find(error, case, setting)
        tally["graphs"] += 1
    if code and passed:
        yield from bisected(passed, setting)
        tally[f"on {setting.options.target}"] += len(passed)
        tally["sanitized"] += len(passed) * setting.build.sanitize
