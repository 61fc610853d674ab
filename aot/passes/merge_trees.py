"""Makes one ensemble of trees that are evaluated one by one and added up."""

from typing import NamedTuple

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Value, constant
from aot.ir.expr import Expr, arg
from aot.passes.layouts import is_reshape, reshaped
from aot.passes.rewrite import Uses, rewrite

_DEEPEST = 4
"""Nodes that features are followed back through."""


class _Matrix(NamedTuple):
    """A formula of each element of `source`."""

    source: Value
    formula: Expr


class _Tables(NamedTuple):
    """Those of `ops.trees`."""

    roots: Array
    columns: Array
    features: Array
    thresholds: Array
    children: Array
    leaves: Array


def merge_trees(graph: Graph) -> Graph:
    return rewrite(graph, _merge, ops.Map)


def _merge(node: ops.Map, uses: Uses) -> Value | None:
    dtype = node.output.dtype
    if len(node.inputs) != 2 or node.expr is not arg(0, dtype) + arg(1, dtype):
        return None
    first, second = (_ensemble(x, uses) if x.type == node.output.type else None for x in node.inputs)
    if not first or not second or first is second or _form(first) != _form(second):
        return None
    # Only one tree at a time can join, if the sum is to round as it did.
    if second.inputs[1].size > 1:
        first, second = second, first
    if second.inputs[1].size > 1:
        return None
    with ops.standing_for(first.origin, second.origin, node.origin):
        x, positions = _all_features([first.inputs[0], second.inputs[0]])
        tables = _compacted(_joined(_tables(first, positions[0]), _tables(second, positions[1])))
        merged = ops.trees(x, [constant(table) for table in tables], "add", first.targets)
        return reshaped(merged, node.output.shape)


def _ensemble(x: Value, uses: Uses) -> ops.Trees | None:
    while uses[x] <= 1 and (view := x.made_by(ops.View)) and is_reshape(x):
        x = view.inputs[0]
    node = x.made_by(ops.Trees)
    return node if node and node.kind == "add" and uses[x] <= 1 else None


def _form(node: ops.Trees) -> tuple[object, ...]:
    x, *_, leaves = node.inputs
    return x.dtype, leaves.shape[1], node.output.type


def _features(x: Value, depth: int = _DEEPEST) -> list[tuple[_Matrix, int]]:
    """Where each column comes from. Exporters give each tree its own selection of one matrix."""
    node = x.node if depth else None
    if isinstance(node, ops.Concat) and node.axis == 1:
        return [feature for part in node.inputs for feature in _features(part, depth - 1)]
    if isinstance(node, ops.Gather) and node.axis == 1 and node.inputs[0].rank == 2:
        matrix, indices = node.inputs
        if indices.data is not None and all(0 <= index < matrix.shape[1] for index in indices.data):
            whole = _features(matrix, depth - 1)
            return [whole[index] for index in indices.data]
    if isinstance(node, ops.Map) and len(node.inputs) == 1:
        inner = _features(node.inputs[0], depth - 1)
        formulas = {formula: node.expr.substitute([formula]) for formula in {matrix.formula for matrix, _ in inner}}
        return [(_Matrix(matrix.source, formulas[matrix.formula]), column) for matrix, column in inner]
    return [(_Matrix(x, arg(0, x.dtype)), column) for column in range(x.shape[1])]


def _all_features(operands: list[Value]) -> tuple[Value, list[Array]]:
    """One operand that has the columns of all, and for each of them where its columns are in that."""
    if all(x is operands[0] for x in operands):
        return operands[0], [np.arange(operands[0].shape[1])] * len(operands)
    features = [_features(x) for x in operands]
    starts: dict[_Matrix, int] = {}
    for matrix in dict.fromkeys(matrix for own in features for matrix, _ in own):
        starts[matrix] = sum(earlier.source.shape[1] for earlier in starts)
    parts = [ops.map_expr(matrix.formula, [matrix.source]) for matrix in starts]
    positions = [np.array([starts[matrix] + column for matrix, column in own]) for own in features]
    return ops.concat(parts, 1) if len(parts) > 1 else parts[0], positions


def _tables(node: ops.Trees, positions: Array) -> _Tables:
    tables = _Tables(*(np.asarray(table.data) for table in node.inputs[1:]))
    return tables._replace(features=positions[tables.features])


def _joined(first: _Tables, second: _Tables) -> _Tables:
    def shifted(links: Array) -> Array:
        wide = links.astype(np.int64)
        return np.where(wide >= 0, wide + len(first.features), wide - len(first.leaves))

    second = second._replace(roots=shifted(second.roots), children=shifted(second.children))
    return _Tables(*map(np.concatenate, zip(first, second, strict=True)))


def _compacted(tables: _Tables) -> _Tables:
    """Equal leaves are stored once, and numbers in the smallest type that holds them."""
    bits = tables.leaves.view(f"u{tables.leaves.itemsize}")
    _, kept, places = np.unique(bits, axis=0, return_index=True, return_inverse=True)
    link = np.min_scalar_type(-max(len(tables.features), len(kept)))

    def relinked(links: Array) -> Array:
        return np.where(links >= 0, links, ~places.reshape(-1)[~np.minimum(links, -1)]).astype(link)

    return tables._replace(
        roots=relinked(tables.roots),
        features=tables.features.astype(np.min_scalar_type(tables.features.max())),
        children=relinked(tables.children),
        leaves=tables.leaves[kept],
    )
