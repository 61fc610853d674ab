"""How much of the noise each site and each layer's weights cause, found by rounding one at a time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Model, Value
from aot.ir.types import F32
from aot.quantizer.batches import BatchEvaluator, arrays_of
from aot.quantizer.calibration import Calibration
from aot.quantizer.fitting.statistics import fold_of
from aot.quantizer.matrices import has_weights
from aot.quantizer.names import part_names
from aot.quantizer.noise import Noise, judged_outputs
from aot.quantizer.scheme import Part, Scheme, Simulation
from aot.quantizer.sites import Site

_EFFORT = 3e8
"""Elements to compute, over all parts and samples."""
_MULTIPLY_ADDS_AN_ELEMENT = 100
_MOST_SAMPLES = 128
_FEWEST_ROWS = 16


class Probe:
    """Keeps every tensor of the float model on a few samples, and computes again only what a part changes."""

    def __init__(self, marked: Model, calibration: Calibration, parts: int) -> None:
        self._graph, self._progress = marked.graph, calibration.progress
        self._names = part_names(marked.graph)
        # An error in a state shows in later frames.
        self._judged = [*judged_outputs(marked.outputs), *(len(marked.outputs) + k for k in range(len(marked.states)))]
        count = int(np.clip(_EFFORT / max(parts * _work(marked.graph), 1), 2, _MOST_SAMPLES))
        available = max(map(len, calibration.first), default=1)
        taken = np.linspace(0, available - 1, min(count, available)).astype(int)
        self._folds = fold_of(taken)
        self.has_both_folds = np.bincount(self._folds, minlength=2).min() >= _FEWEST_ROWS
        inputs = [x[taken] for x in calibration.first]
        self._exact: dict[Value, Array] = dict(zip(marked.graph.inputs, inputs, strict=True))
        for node in marked.graph.nodes:
            self._exact.update(
                zip(node.outputs, BatchEvaluator().node(node, arrays_of(node.inputs, self._exact)), strict=True)
            )

    @cached_property
    def _halves(self) -> list[dict[Value, Array]]:
        return [{value: x[self._folds == k] if len(x) > 1 else x for value, x in self._exact.items()} for k in (0, 1)]

    def powers(self, scheme: Scheme, parts: Sequence[Part]) -> dict[Part, Array]:
        """The squared noise in each output. Independent errors add up in these.

        A cell has many 16-bit sites, which lose little. Those of one of the model's nodes are tried together.
        """
        groups: dict[object, list[Part]] = {}
        for part in parts:
            is_wide = isinstance(part, Site) and scheme.grids[part].dtype.itemsize > 1
            groups.setdefault(self._names[part] if is_wide else part, []).append(part)
        found: dict[Part, Array] = {}
        for done, group in enumerate(groups.values()):
            self._progress("finding what loses most", done, len(groups))
            found |= dict.fromkeys(group, self.power(scheme.only(group)) / len(group))
        return found

    def power(self, scheme: Scheme, fold: int | None = None) -> Array:
        exact = self._exact if fold is None else self._halves[fold]
        simulation, values, changed = Simulation(scheme), dict(exact), set[Value]()
        for node in self._graph.nodes:
            if scheme.changes(node) or not changed.isdisjoint(node.inputs):
                values.update(zip(node.outputs, simulation.node(node, arrays_of(node.inputs, values)), strict=True))
                changed.update(node.outputs)
                if has_weights(node):
                    values[node.output] = _with_mean_of(exact[node.output], values[node.output])
        outputs = [self._graph.outputs[k] for k in self._judged]
        noises = [Noise() for _ in outputs]
        for noise, actual, expected in zip(noises, arrays_of(outputs, values), arrays_of(outputs, exact), strict=True):
            noise.add(actual, expected)
        return np.nan_to_num(np.square([noise.value for noise in noises]), nan=1, posinf=1)


def _with_mean_of(exact: Array, result: Array) -> Array:
    """What correcting the bias will make of a layer's result, if there are enough rows to tell."""
    errors = (result - exact).reshape(-1, result.shape[-1])
    return result - errors.mean(axis=0) if len(errors) >= _FEWEST_ROWS and result.dtype == F32 else result


def _work(graph: Graph) -> float:
    work = 0.0
    for node in graph.nodes:
        work += sum(value.size for value in node.outputs) + node.trips * sum(map(_work, node.regions))
        if isinstance(node, ops.Product):
            work += node.multiply_adds / _MULTIPLY_ADDS_AN_ELEMENT
    return work
