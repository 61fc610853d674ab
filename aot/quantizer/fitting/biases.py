"""Corrects each bias for the mean of the error that reaches its layer, from all the rounding upstream."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from aot.ir import Array, Graph, Node
from aot.ir.types import F32
from aot.quantizer.batches import Arrays, BatchEvaluator
from aot.quantizer.scheme import Scheme, Simulation


def correct_biases(graph: Graph, scheme: Scheme, batches: Iterable[Arrays]) -> Scheme:
    """Layers in regions keep the correction for their own weights, as their errors come round to them again."""
    exact = _Means([node for node in graph.nodes if node in scheme.weights])
    corrected = _Corrected(scheme, exact)
    for batch in batches:
        exact.run(graph, batch)
        corrected.run(graph, batch)
    weights = {
        node: replace(own, bias=own.bias + corrected.correction(node)) if node in exact.totals else own
        for node, own in scheme.weights.items()
    }
    return replace(scheme, weights=weights)


class _Means(BatchEvaluator):
    def __init__(self, layers: list[Node]) -> None:
        self.totals = {node: np.zeros(node.output.shape[-1]) for node in layers}
        self.counts = dict.fromkeys(layers, 0)

    def add(self, node: Node, result: Array) -> None:
        self.totals[node] += result.reshape(len(result), -1, result.shape[-1]).sum(axis=1).sum(axis=0, dtype=float)
        self.counts[node] += result.size // result.shape[-1]

    def mean(self, node: Node) -> Array:
        return self.totals[node] / max(self.counts[node], 1)

    def node(self, node: Node, operands: Arrays) -> Arrays:
        results = super().node(node, operands)
        if node in self.totals:
            self.add(node, results[0])
        return results


class _Corrected(Simulation):
    """Corrects each layer by what the batches so far show, so that later layers do not correct the same error."""

    def __init__(self, scheme: Scheme, exact: _Means) -> None:
        super().__init__(scheme)
        self._exact, self._own = exact, _Means(list(exact.totals))

    def correction(self, node: Node) -> Array:
        return np.asarray(self._exact.mean(node) - self._own.mean(node), F32)

    def node(self, node: Node, operands: Arrays) -> Arrays:
        results = super().node(node, operands)
        if node not in self._own.totals:
            return results
        self._own.add(node, results[0])
        return [results[0] + self.correction(node)]
