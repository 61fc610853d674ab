"""Runs batches of seeds."""

from dataclasses import replace

import numpy as np

from fuzz.streams.checks import check_code, prepared
from fuzz.streams.graphs import generate


@np.errstate(all="ignore")
def run_batch(seeds, setting, tally, *, code=True):
    """Gives each case that fails, or None for the batch's program, with the error."""
    # In floats, a rounding tie that went the other way at an earlier call would stay in the state.
    disabled = tuple(name for name in setting.options.disable_passes if name != "rewrite_quantization")
    setting = replace(setting, options=replace(setting.options, disable_passes=disabled))
    finds, trials = [], []
    for seed in seeds:
        case = generate(seed)
        tally[f"{case.kind}s"] += 1
        try:
            trials.append(prepared(case, setting.options, seed))
        except Exception as error:  # every graph that is drawn can be streamed, so a refusal is a find too
            finds.append((case, error))
    if code and trials:
        try:
            check_code(trials, setting)
            tally[f"on {setting.options.target}"] += len(trials)
            return finds
        except Exception as error:
            finds.append((None, error))
    for trial in trials:  # where the C is wrong, this tells a wrong graph from wrong code
        try:
            trial.check("numpy", trial.in_numpy())
        except Exception as error:
            finds.append((trial.case, error))
    return finds
