"""Fits a scheme to the samples, for given widths."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Graph, Node
from aot.quantizer.calibration import Calibration
from aot.quantizer.fitting.choosing import Chooser
from aot.quantizer.fitting.ranges import RangeChoice
from aot.quantizer.fitting.statistics import Statistics
from aot.quantizer.fitting.weights import RoundedWeights, round_weights
from aot.quantizer.scheme import Part, Scheme
from aot.quantizer.sites import Site
from aot.quantizer.structure.channels import channels_of


class Fitter:
    """Remembers what it has fitted, as widening changes little at a time."""

    def __init__(self, graph: Graph, calibration: Calibration, *, per_tensor: bool = False) -> None:
        self.channels = channels_of(graph)
        if per_tensor:
            self.channels = {site: replace(c, groups=np.zeros_like(c.groups)) for site, c in self.channels.items()}
        self._statistics = Statistics(self.channels)
        self._statistics.gather(graph, calibration.batches("calibrating"))
        self._progress = calibration.progress
        self._choosers: dict[tuple[Site, tuple[int, ...]], Chooser] = {}
        self._schemes: dict[tuple[Chooser, RangeChoice], Scheme] = {}

    @property
    def layers(self) -> list[ops.Product]:
        return [node for channels in self.channels.values() for node in channels.layers]

    def chooser(self, site: Site, bits: Mapping[Part, int]) -> Chooser:
        channels = self.channels[site]
        layer_bits: dict[Node, int] = {node: bits[node] for node in channels.layers}
        key = (site, (bits[site], *layer_bits.values()))
        if key not in self._choosers:
            self._choosers[key] = Chooser(site, bits[site] > 8, self._statistics.sites[site], channels, layer_bits)
        return self._choosers[key]

    def scheme(self, bits: Mapping[Part, int]) -> Scheme:
        whole = Scheme({}, {})
        for done, site in enumerate(self.channels):
            self._progress("rounding weights", done, len(self.channels))
            chooser = self.chooser(site, bits)
            key = (chooser, chooser.choice)
            if key not in self._schemes:
                self._schemes[key] = self._fitted(site, chooser, bits)
            whole.grids.update(self._schemes[key].grids)
            whole.weights.update(self._schemes[key].weights)
        return whole

    def _fitted(self, site: Site, chooser: Chooser, bits: Mapping[Part, int]) -> Scheme:
        """A site's grid, and the weights of the layers that read it."""
        channels, grid = self.channels[site], chooser.grid
        steps = np.broadcast_to(grid.scale, channels.shape).reshape(-1)
        weights: dict[Node, RoundedWeights] = {
            node: round_weights(node, self._statistics.layers[node], steps[index], bits[node])
            for node, index in channels.layers.items()
        }
        return Scheme({site: grid}, weights)
