"""Runs a graph as another right implementation might: with each result at one end or the other of its bounds.

Later nodes can magnify rounding without limit, through an edge or a cancellation, and bounds that were carried through
a whole graph would allow anything. These runs show how far it really goes.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Node, Value
from aot.ir.graph import producers
from aot.ir.types import is_float
from aot.reference.control import run_regions
from aot.reference.interpreter import RunError, known, run_node
from aot.reference.rounding.estimates import Accuracy, Bounds
from aot.reference.rounding.nodes import bounds, is_exact

_PAIRS = 4

History = list[tuple[Value, Array]]
"""Each input and result, as often as the trips of loops make it."""


def noisy_runs(wanted: Sequence[Value], given: Mapping[Value, Array], accuracy: Accuracy) -> Iterator[list[Array]]:
    """The `wanted` values in each run that does not fail. `given` has the inputs, and any value that is settled."""
    return (results for results, _ in noisy_histories(wanted, given, accuracy))


def noisy_histories(
    wanted: Sequence[Value], given: Mapping[Value, Array], accuracy: Accuracy
) -> Iterator[tuple[list[Array], History]]:
    """Runs come in pairs of opposite noise, so that one of the two pushes a value over an edge that it is close to."""
    for seed in range(_PAIRS):
        for opposite in (False, True):
            noise = _Noise(seed, opposite, accuracy)
            try:
                with np.errstate(all="ignore"):
                    results = noise.run(wanted, given)
            except RunError:
                continue
            yield results, noise.history


class _Noise:
    def __init__(self, seed: int, opposite: bool, accuracy: Accuracy) -> None:
        self._random = np.random.default_rng(seed)
        self._opposite = opposite
        self._accuracy = accuracy
        self.history: History = []

    def run(self, wanted: Sequence[Value], given: Mapping[Value, Array]) -> list[Array]:
        values = dict(given)

        def read(value: Value) -> Array:
            constant = known(value)
            return values[value] if constant is None else constant

        for node in producers(wanted, given):
            if not node.outputs[0].static:
                values.update(zip(node.outputs, self._results(node, list(map(read, node.inputs))), strict=True))
        self.history += values.items()
        return list(map(read, wanted))

    def _results(self, node: Node, operands: Sequence[Array]) -> list[Array]:
        def run_region(index: int, inputs: Sequence[Array]) -> list[Array]:
            region = node.regions[index]
            return self.run(region.outputs, dict(zip(region.inputs, inputs, strict=True)))

        if isinstance(node, ops.If | ops.Loop):
            return run_regions(node, operands, run_region)
        if not self._accuracy.margin or is_exact(node):
            return run_node(node, operands)
        return list(map(self._chosen, bounds(node, operands, self._accuracy)))

    def _chosen(self, found: Bounds) -> Array:
        upward = self._random.integers(0, 2, found.expected.shape, dtype=bool) != self._opposite
        chosen = np.where(upward, found.high, found.low)
        if not is_float(chosen.dtype):
            return chosen
        if storage := self._accuracy.storage:
            chosen = (chosen * np.where(upward, 1 + storage, 1 - storage)).astype(chosen.dtype)
        return np.where(np.isfinite(chosen), chosen, found.expected)
