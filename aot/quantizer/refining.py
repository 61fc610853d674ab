"""Chooses the grids that matter most by the noise in the outputs, and not by the error in their own tensors.

The two can differ much. Clipping a loud frame may cost nothing behind a gate, while quiet ones decide the result.
"""

from collections.abc import Mapping

import numpy as np

from aot.ir import Array
from aot.quantizer.fitting.choosing import Chooser
from aot.quantizer.fitting.fitter import Fitter
from aot.quantizer.fitting.ranges import RangeChoice
from aot.quantizer.scheme import Part, Scheme
from aot.quantizer.sensitivity import Probe
from aot.quantizer.sites import Site

_LEAST_SHARE = 0.05
_MOST_SITES = 6
_NEEDED_GAIN = 0.75
"""Of the squared noise, so that luck alone seldom changes a choice."""


def refine(fitter: Fitter, probe: Probe, bits: Mapping[Part, int], powers: Mapping[Part, Array]) -> list[Part]:
    """Changes the fitter's choices, and gives the parts that are then different."""
    if not probe.has_both_folds:
        return []
    total = sum(power.sum() for power in powers.values())
    sites = [part for part in powers if isinstance(part, Site) and powers[part].sum() > _LEAST_SHARE * total]
    changed: list[Part] = []
    for site in sorted(sites, key=lambda site: -powers[site].sum())[:_MOST_SITES]:
        chooser, layers = fitter.chooser(site, bits), fitter.channels[site].layers
        better = _better_choice(site, chooser, probe, sum(float(powers[node].sum()) for node in layers))
        if better:
            chooser.choice = better
            changed += [site, *layers]
    return changed


def _better_choice(site: Site, chooser: Chooser, probe: Probe, power_of_weights: float) -> RangeChoice | None:
    if not chooser.alternatives:
        return None
    present = chooser.estimates.in_weights(chooser.grid) or 1

    def powers(choice: RangeChoice) -> Array:
        """On each fold."""
        grids = chooser.fitted_to_each_fold(choice)
        in_tensor = [probe.power(Scheme({site: grid}, {}), fold=1 - k).sum() for k, grid in enumerate(grids)]
        in_weights = [chooser.estimates.in_weights(grid) * power_of_weights / present for grid in grids]
        return np.asarray(np.add(in_tensor, in_weights))

    before = powers(chooser.choice)
    found = {choice: after.sum() for choice in chooser.alternatives if ((after := powers(choice)) < before).all()}
    best = min(found, key=found.__getitem__, default=None)
    return best if best and found[best] < _NEEDED_GAIN * before.sum() else None
