"""Turns decision trees into the tables of the `trees` primitive.

Features become integers that sort as the floats do, so every test is an exact `<=` that needs no FPU. NaN gets the
largest key and fails every test. Where NaN has to go with the small values, the test is on the negated feature.
Equal leaves and equal subtrees are stored once.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.ir import Array, DType, Value, constant
from aot.ir.expr import Expr, arg, call, where
from aot.ir.types import integer_range
from aot.ops.reductions import neutral
from aot.reference import evaluate_expr

NodeId = TypeVar("NodeId", bound=Hashable)
Leaf = tuple[tuple[int, float], ...]
"""Its votes, each a target and a weight."""

MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")


@dataclass(slots=True)
class Split(Generic[NodeId]):
    mode: str
    feature: int
    keys: Sequence[int]
    """Of the threshold, or of each member."""
    nan_is_true: bool
    true: NodeId
    false: NodeId


def _key(x: Expr, *, negated: bool = False) -> Expr:
    signed = np.dtype(f"i{x.dtype.itemsize}")
    bits, largest = call("bitcast", x, dtype=signed), integer_range(signed)[1]
    size, infinity = bits & largest, int(np.array(np.inf, x.dtype).view(signed))
    return where(size > infinity, largest, where(bits >= 0 if negated else bits < 0, -size, size))


def keys_of(thresholds: Array) -> list[int]:
    keys: list[int] = evaluate_expr(_key(arg(0, thresholds.dtype)), [thresholds]).tolist()
    return keys


class Forest:
    """Branches count up from 0, and leaves down from -1."""

    def __init__(self, x: Value, targets: int, kind: str) -> None:
        self._x, self._targets, self._kind = x, targets, kind
        self._nan = keys_of(np.array([np.nan], x.dtype))[0]
        self._branches: dict[tuple[int, int, int, int], int] = {}
        self._leaves: dict[Leaf, int] = {}

    def scores(self, roots: Sequence[NodeId], nodes: Mapping[NodeId, Split[NodeId] | Leaf], dtype: DType) -> Value:
        ops.require(roots and self._targets > 0, "it needs at least one tree and one target")
        walks = [_children_first(root, nodes) for root in roots]
        voted = [[target for name in walk for target, _ in _votes(nodes[name])] or [0] for walk in walks]
        ops.require(all(0 <= min(each) <= max(each) < self._targets for each in voted), "a leaf votes for no target")
        width = max(max(each) - min(each) + 1 for each in voted)
        columns = [min(*each, self._targets - width) for each in voted]
        starts = [self._add_tree(walk, nodes, column) for walk, column in zip(walks, columns, strict=True)]

        # C has no empty array, so a forest of bare leaves gets a branch that nothing reaches.
        features, thresholds, false, true = np.array(list(self._branches) or [(0, 0, -1, -1)], np.int64).T
        keys = ops.compute(_key, self._x)
        if features.max() >= keys.shape[1]:
            keys = ops.concat([keys, ops.compute(lambda x: _key(x, negated=True), self._x)], 1)
        link = np.min_scalar_type(-max(len(features), len(self._leaves)))
        tables = [
            constant(starts, link),
            constant(columns, np.min_scalar_type(max(columns))),
            constant(features, np.min_scalar_type(features.max())),
            constant(thresholds, keys.dtype),
            constant(np.stack([false, true], 1), link),
            constant(self._leaf_table(width), dtype),
        ]
        return ops.trees(keys, tables, self._kind, self._targets)

    def _add_tree(self, walk: Sequence[NodeId], nodes: Mapping[NodeId, Split[NodeId] | Leaf], column: int) -> int:
        numbers: dict[NodeId, int] = {}
        for name in walk:
            node = nodes[name]
            if isinstance(node, Split):
                numbers[name] = self._split(node, numbers[node.true], numbers[node.false])
            else:
                votes = tuple((target - column, weight) for target, weight in node)
                numbers[name] = self._leaves.setdefault(votes, ~len(self._leaves))
        return numbers[walk[-1]]

    def _split(self, split: Split[NodeId], true: int, false: int) -> int:
        feature, mode, count = split.feature, split.mode, self._x.shape[1]
        if not 0 <= feature < count:
            raise ops.IllFormedError(f"a tree tests feature {feature}, and the input has {count}")
        nan = true if split.nan_is_true or mode == "NEQ" else false
        keys = sorted({key for key in split.keys if key != self._nan})

        def at_most(key: int, low: int, high: int, nan_is_low: bool) -> int:
            test = (feature + count, -key - 1, low, high) if nan_is_low else (feature, key, high, low)
            return low if low == high else self._branches.setdefault(test, len(self._branches))

        if mode == "NEQ":
            true, false = false, true
        if not keys:  # only NaN can pass
            return at_most(self._nan - 1, false, nan, False)
        if mode in ("EQ", "NEQ", "MEMBER"):
            return _among(keys, true, false, at_most(self._nan - 1, false, nan, False), at_most)
        low, high = (true, false) if mode in ("LEQ", "LT") else (false, true)
        return at_most(keys[0] - (mode in ("LT", "GTE")), low, high, nan == low)

    def _leaf_table(self, width: int) -> Array:
        limits.check(len(self._leaves) * width, limits.TABLE_ELEMENTS, "the number of weights in the trees' leaves")
        table = np.full((len(self._leaves), width), float(neutral(self._kind, self._x.dtype)))
        combine = {"add": np.add, "min": np.minimum, "max": np.maximum}[self._kind]
        votes = [(row, target, weight) for row, leaf in enumerate(self._leaves) for target, weight in leaf]
        if votes:
            rows, targets, weights = zip(*votes, strict=True)
            combine.at(table, (rows, targets), weights)
        return table


def _among(keys: Sequence[int], true: int, false: int, above: int, at_most: Callable[..., int]) -> int:
    """A binary search of sorted keys. What exceeds them all goes to `above`."""
    if not keys:
        return above
    middle = len(keys) // 2
    below = at_most(keys[middle] - 1, _among(keys[:middle], true, false, false, at_most), true, False)
    return at_most(keys[middle], below, _among(keys[middle + 1 :], true, false, above, at_most), False)


def _votes(node: Split[NodeId] | Leaf) -> Leaf:
    return () if isinstance(node, Split) else node


def _children_first(root: NodeId, nodes: Mapping[NodeId, Split[NodeId] | Leaf]) -> list[NodeId]:
    done: dict[NodeId, None] = {}
    begun, stack = set(), [(root, False)]
    while stack:
        name, finished = stack.pop()
        if finished:
            done[name] = None
        elif name not in done:
            if name in begun or name not in nodes:
                raise ops.IllFormedError("a tree has a cycle" if name in begun else "a tree leads to a missing node")
            begun.add(name)
            stack.append((name, True))
            if isinstance(node := nodes[name], Split):
                stack += [(node.true, False), (node.false, False)]
    return list(done)
