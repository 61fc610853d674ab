"""`trees`. Those that are nearly full are stored as heaps, which need no links."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array
from aot.ir.types import type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Call, Template
from aot.lowering.tensors import constant_tensor
from aot.ops.reductions import neutral

_Tables = Mapping[str, Array]
_TABLE_NAMES = ("roots", "columns", "features", "thresholds", "children", "leaves")


@dataclass(frozen=True)
class TreeWalk(Template):
    file = "trees.c.j2"
    kind: str
    start: np.generic
    trees: int


@kernel(ops.Trees)
def _trees(builder: Builder, node: ops.Trees) -> None:
    x, *given = node.inputs
    linked = {name: np.asarray(table.data) for name, table in zip(_TABLE_NAMES, given, strict=True)}
    if linked["leaves"].shape[1] == node.targets:
        del linked["columns"]
    tables = min([linked, *_as_heaps(linked)], key=_size)
    operands = {name: constant_tensor(table, name=name) for name, table in tables.items()}
    y = builder.result(node.output)
    template = TreeWalk(node.kind, y.dtype.type(neutral(node.kind, y.dtype)), len(linked["roots"]))
    builder.add(Call(template, {"x": builder.dense(x), **operands, "y": y}, label=f"trees_{type_label(y.dtype)}"))


def _size(tables: _Tables) -> int:
    return sum(table.nbytes for table in tables.values())


def _as_heaps(linked: _Tables) -> list[_Tables]:
    """A row for each tree, in which branch n has the children 2n + 1 and 2n + 2. All trees are padded to one depth.

    The last level holds either the leaves or their numbers.
    """
    # A link that is negative is the complement of a leaf's number, and repeats itself on each level below.
    levels = [linked["roots"][:, None]]
    while (levels[-1] >= 0).any():
        if levels[-1].size > _size(linked):
            return []
        links = levels[-1][..., None]
        below = np.where(links >= 0, linked["children"][np.maximum(levels[-1], 0)], links)
        levels.append(below.reshape(len(links), -1))
    if len(levels) == 1:
        return []
    branches = np.maximum(np.concatenate(levels[:-1], axis=1), 0)  # below a leaf, any test will do
    numbers = ~levels[-1].reshape(-1)
    common = {name: linked[name][branches] for name in ("features", "thresholds")}
    if "columns" in linked:
        common["columns"] = linked["columns"]
    leaves = linked["leaves"]
    return [
        {**common, "leaves": leaves[numbers]},
        {**common, "leaf_numbers": numbers.astype(np.min_scalar_type(len(leaves) - 1)), "leaves": leaves},
    ]
