"""Runs batches of seeds, in the targets and modes of the ONNX fuzzer."""

from dataclasses import replace

import numpy as np

from aot.compiler import without_numpy_warnings
from aot.harness.probes import model_of
from fuzz.builder import Dice
from fuzz.campaign import run_cases
from fuzz.checks import Optimized, check_passes, stage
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
    return run_cases((generate(seed, families) for seed in seeds), checked, setting, tally, code=code)
