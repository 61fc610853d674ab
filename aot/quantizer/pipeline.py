"""The quantiser's steps, in order."""

from dataclasses import replace
from itertools import count

import numpy as np

from aot.errors import CompileError
from aot.ir import Array, Model
from aot.options import Options
from aot.passes.quantization import rewrite_quantization
from aot.quantizer.calibration import Calibration
from aot.quantizer.fitting.biases import correct_biases
from aot.quantizer.fitting.fitter import Fitter
from aot.quantizer.fitting.ranges import RangeChoice
from aot.quantizer.leftovers import float_work
from aot.quantizer.names import part_labels
from aot.quantizer.noise import measure_noise
from aot.quantizer.refining import refine
from aot.quantizer.result import Quantization, layer_noises
from aot.quantizer.scheme import Part
from aot.quantizer.sensitivity import Probe
from aot.quantizer.structure import with_sites
from aot.quantizer.widening import cheapest_to_widen, layers_for_8_bits
from aot.quantizer.writing import apply_scheme

_ACCEPTED = 0.85
"""Of --max-noise, as samples that nothing was fitted to have more noise."""
_AIMED_AT = 0.75
"""Of --max-noise. It is lower still, so that one round of widening is mostly enough."""
_HIGH_NOISE = 0.1
_CAREFUL_ROUNDS = 5
"""After these, everything is widened."""


def quantize(imported: Model, calibration: Calibration, options: Options) -> Quantization:
    """Quantises what is float in the calibration's model, which is the imported one after the passes."""
    quantizer = _Quantizer(imported, calibration, options)
    if options.max_noise is not None:
        return quantizer.within_noise(options.max_noise)
    result = quantizer.attempt()
    if result.worst_noise > _HIGH_NOISE and quantizer.widen_noisy_sites():
        result = min(result, quantizer.attempt(), key=lambda each: each.worst_noise)
    if result.worst_noise <= _HIGH_NOISE:
        return result
    note = "the noise is high; check the accuracy with verify --labels, or widen what causes it with --max-noise 0.05"
    return replace(result, model=replace(result.model, notes=(*result.model.notes, note)))


class _Quantizer:
    def __init__(self, imported: Model, calibration: Calibration, options: Options) -> None:
        self.imported = imported
        self.calibration = calibration
        is_wide = options.quantize == "int16"
        self.marked = with_sites(
            calibration.model, self.calibration.first, wide=is_wide, integer_ports=options.quantized_io
        )
        self.fitter = Fitter(self.marked.graph, self.calibration, per_tensor=options.updatable)
        self.bits: dict[Part, int] = {site: 16 if site.wide else 8 for site in self.fitter.channels}
        self.bits |= dict.fromkeys(self.fitter.layers, 4 if options.quantize == "int4" else 8)
        self.probe = Probe(self.marked, self.calibration, len(self.bits))
        self.powers: dict[Part, Array] = {}
        self.widened: list[Part] = []
        self.updatable = options.updatable
        if options.quantize == "int4" and not options.updatable:
            losses = self.probe.powers(self.fitter.scheme(self.bits), self.fitter.layers)
            self.bits |= dict.fromkeys(layers_for_8_bits(losses), 8)

    def attempt(self) -> Quantization:
        """With the present widths."""
        graph, calibration = self.marked.graph, self.calibration
        self.powers = self.probe.powers(self.fitter.scheme(self.bits), list(self.bits))
        changed = refine(self.fitter, self.probe, self.bits, self.powers)
        scheme = self.fitter.scheme(self.bits)
        self.powers |= self.probe.powers(scheme, changed)
        corrected = correct_biases(graph, scheme, calibration.batches("correcting biases"))
        model = apply_scheme(self.marked, corrected, updatable=self.updatable)
        model = replace(model, graph=rewrite_quantization(model.graph, updatable=self.updatable))
        return Quantization(
            original=self.imported,
            model=replace(model, notes=(*model.notes, *calibration.notes)),
            samples=calibration.count,
            noise=measure_noise(model, calibration),
            layers=layer_noises(graph, self.bits, self.powers),
            widened=part_labels(graph, self.widened),
            floats=float_work(model.graph),
        )

    def widen_noisy_sites(self) -> bool:
        """Some tensors, such as features in their own units, cannot have 8 bits at all. Ports are as the user asked."""
        narrow = [site for site in self.fitter.channels if self.bits[site] == 8 and not (site.fixed or site.is_port)]
        noisy: list[Part] = [site for site in narrow if self.powers[site].max(initial=0) > _HIGH_NOISE**2]
        self._widen(noisy)
        return bool(noisy)

    def _widen(self, parts: list[Part]) -> None:
        self.bits |= {part: 2 * self.bits[part] for part in parts}
        self.widened += parts

    def _tighten_ports(self) -> bool:
        """A port has one scale, so even 16 bits can be too few. All that is left to give is its headroom."""
        ports = [site for site in self.fitter.channels if site.is_port and not site.fixed]
        for site in ports:
            self.fitter.chooser(site, self.bits).choice = RangeChoice(exponent=0, coverage=1)
        return bool(ports)

    def within_noise(self, limit: float) -> Quantization:
        """Widens until the noise is safely under the limit, or nothing is left to widen."""
        best = latest = self.attempt()
        for round_ in count():
            if best.worst_noise <= _ACCEPTED * limit:
                break
            kept = np.square(_AIMED_AT * limit / np.maximum(list(latest.noise.values()), 1e-30))
            more = cheapest_to_widen(
                self.marked.graph, self.bits, self.powers, kept if round_ < _CAREFUL_ROUNDS else None
            )
            if not more:
                break
            self._widen(more)
            latest = self.attempt()
            best = min(best, latest, key=lambda result: result.worst_noise)
        if best.worst_noise > limit and self._tighten_ports():
            best = min(best, self.attempt(), key=lambda result: result.worst_noise)
        if best.worst_noise > limit:
            problem = f"however much is widened, the noise on the calibration samples is {best.worst_noise:.2g}"
            advice = f"ask for {best.worst_noise * 1.3:.2g}, or drop --quantize"
            raise CompileError(f"--max-noise {limit:g} is out of reach: {problem}; {advice}")
        return best
