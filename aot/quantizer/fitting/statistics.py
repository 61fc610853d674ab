"""What one pass over the samples learns about each site and each layer. None of it grows with their number."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.ir import Array, Graph, Node
from aot.ir.types import F32
from aot.quantizer.batches import Arrays, BatchEvaluator
from aot.quantizer.matrices import as_rows, input_channels, patches
from aot.quantizer.sites import FakeQuantize, Site
from aot.quantizer.structure.channels import Channels

_TAIL = 32
"""The fewest extreme values that are kept at each end of a channel."""
_FOLD_LENGTH = 8
_MOST_LEVELS = 256
_ROWS_A_SAMPLE = 128
_LONGEST_BLOCK = 768


def fold_of(numbers: Array) -> Array:
    """Samples go to the two folds in runs, as neighbouring frames of a stream are much alike."""
    return np.asarray(numbers // _FOLD_LENGTH % 2)


class Fold:
    """Statistics of each channel over half the samples, for two-fold cross-validation."""

    def __init__(self, channels: int) -> None:
        self.count = 0
        self.nonzero = np.zeros(channels)
        self.total = np.zeros(channels)
        self.squares = np.zeros(channels)
        self.lowest = np.zeros((channels, 1), F32)
        self.highest = np.zeros((channels, 1), F32)
        """The extreme values, which are those that a grid might clip."""

    def add(self, rows: Array) -> None:
        columns = np.ascontiguousarray(rows.T)
        self.count += len(rows)
        self.nonzero += np.count_nonzero(columns, axis=1)
        self.total += columns.sum(axis=1)
        self.squares += np.einsum("ij,ij->i", columns, columns)
        kept = max(_TAIL, 32 * _TAIL // len(columns))
        self.highest = _largest(self.highest, columns, kept)
        self.lowest = -_largest(-self.lowest, -columns, kept)


def _largest(known: Array, more: Array, count: int) -> Array:
    both = np.concatenate([known, more], axis=1)
    return np.partition(both, -count, axis=1)[:, -count:].copy() if both.shape[1] > count else both


class Distribution:
    """The values at a site."""

    def __init__(self, channels: int) -> None:
        self.folds = (Fold(channels), Fold(channels))
        self.levels: Array | None = np.empty(0, F32)
        """Every distinct value, while 8 bits could tell them apart."""

    def add(self, x: Array, in_second_fold: Array) -> None:
        chosen = np.resize(in_second_fold, len(x))
        for fold, part in zip(self.folds, (x[~chosen], x[chosen]), strict=True):
            if part.size:
                fold.add(part.reshape(-1, fold.total.size))
        for part in (x[:1], x):  # the first is quick, and mostly enough
            if self.levels is not None:
                levels = np.union1d(self.levels, part)
                self.levels = levels if levels.size <= _MOST_LEVELS else None


class Moments:
    """The mean and covariance of a layer's rows. A deep layer keeps only blocks of neighbouring channels."""

    def __init__(self, node: ops.Product) -> None:
        order = np.argsort(input_channels(node)[0], kind="stable")
        self.blocks = np.array_split(order, math.ceil(order.size / _LONGEST_BLOCK))
        self.count = 0
        self._centre = np.zeros((node.groups, 1, order.size), F32)
        """Near the mean, so that float32 keeps the variance."""
        self._total = np.zeros((node.groups, order.size))
        self._products = [np.zeros((node.groups, block.size, block.size), F32) for block in self.blocks]

    def add(self, rows: Array) -> None:
        if not self.count:
            self._centre = rows.mean(axis=1, keepdims=True)
        rows = rows - self._centre
        self.count += rows.shape[1]
        self._total += rows.sum(axis=1)
        for block, products in zip(self.blocks, self._products, strict=True):
            part = np.take(rows, block, axis=2)
            products += part.transpose(0, 2, 1) @ part

    @property
    def mean(self) -> Array:
        """[groups, depth]"""
        return np.asarray(self._centre[:, 0] + self._total / max(self.count, 1))

    def covariance(self, number: int) -> Array:
        """Of one of the blocks."""
        count = max(self.count, 1)
        mean = self._total[:, self.blocks[number]] / count
        return np.asarray(self._products[number] / count - mean[:, :, None] * mean[:, None, :])


class Statistics(BatchEvaluator):
    def __init__(self, channels: Mapping[Site, Channels]) -> None:
        self.sites = {site: Distribution(own.groups.size) for site, own in channels.items()}
        self.layers: dict[Node, Moments] = {node: Moments(node) for own in channels.values() for node in own.layers}
        self._random = np.random.default_rng(0)
        self._in_second_fold = np.zeros(0, bool)

    def gather(self, graph: Graph, batches: Iterable[Arrays]) -> None:
        done = 0
        for batch in batches:
            count = max(map(len, batch), default=1)
            self._in_second_fold = fold_of(np.arange(done, done + count)) == 1
            self.run(graph, batch)
            done += count

    def node(self, node: Node, operands: Arrays) -> Arrays:
        if isinstance(node, FakeQuantize):
            x = node.site.relevant(operands[0]) if node.site.relevant else operands[0]
            if not np.isfinite(x).all():
                name = ", ".join(node.origin) or "an input"
                problem = f"{name} has NaN or infinity on these samples, which integers cannot hold"
                raise CompileError(f"--calibration: {problem}; check the samples, or cut the model with --outputs")
            self.sites[node.site].add(x, self._in_second_fold)
        elif node in self.layers and isinstance(node, ops.Product):
            self.layers[node].add(self._some_rows(node, operands[0]))
        return super().node(node, operands)

    def _some_rows(self, node: ops.Product, x: Array) -> Array:
        read = patches(node, x)
        positions = read.shape[: node.output.rank - 1] if isinstance(node, ops.Conv) else read.shape[:-1]
        if math.prod(positions) > _ROWS_A_SAMPLE * len(x):
            taken = self._random.choice(math.prod(positions), _ROWS_A_SAMPLE * len(x), replace=False)
            read = read[np.unravel_index(np.sort(taken), positions)]
        return as_rows(node, read)
