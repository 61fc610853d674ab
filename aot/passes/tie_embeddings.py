"""Stores once a table that a language model both looks its tokens up in and multiplies by to score them.

The table is cut into panels of a few tokens, each [features, tokens]. A loop multiplies by each panel as it lies,
which is as fast as with packed weights, and a lookup takes a column of one.
"""

from functools import partial

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.ir.expr import Expr, clamp, literal, where
from aot.ir.types import F32, I32, I64, integer_range
from aot.options import Options
from aot.passes.panels import in_panels, product_by_panels
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.targets import Target

_FEWEST_TOKENS = 128


def tie_embeddings(graph: Graph, options: Options, target: Target) -> Graph:
    if options.stream_weights is not None or options.threads > 1:  # both need the product whole
        return graph
    # Tiles for any number of rows are two vectors wide, and one row is fastest if it reads its panel in order.
    varies = any(isinstance(node, ops.WithExtents) for node in graph.nodes)
    width = max(16, (2 if varies else 4) * target.float_lanes)
    return in_every_region(graph, partial(_tie, width=width, varies=varies))


def tied_tables(graph: Graph) -> dict[Value, Value]:
    """For each product's weights that are the transpose of a table, that table."""
    tables = [node.inputs[0] for node in graph.nodes if _is_lookup(node)]
    products = [node for node in graph.nodes if isinstance(node, ops.MatMul) and node.inputs[0].dtype == F32]
    pairs = ((product.inputs[1], table) for table in tables for product in products)
    return {weights: table for weights, table in pairs if _is_transpose(weights, table)}


def _is_lookup(node: Node) -> bool:
    if not isinstance(node, ops.Gather) or node.axis != 0:
        return False
    table = node.inputs[0]
    fits = table.rank == 2 and table.shape[0] >= _FEWEST_TOKENS and 0 < table.size < integer_range(I32)[1] // 2
    return fits and table.data is not None and table.dtype.name in ("float32", "float16", "bfloat16", "int8")


def _is_transpose(weights: Value, table: Value) -> bool:
    if weights.data is None or table.data is None or weights.size != table.size:
        return False
    matrix = weights.data.reshape(-1, weights.shape[-1])
    return weights.shape[-2:] == table.shape[::-1] and np.array_equal(matrix.T, table.data)


def _tie(graph: Graph, width: int, varies: bool) -> Graph:
    tables = tied_tables(graph)
    panels = {table: in_panels(np.asarray(table.data).T, width, table.name) for table in dict.fromkeys(tables.values())}

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        if _is_lookup(node) and node.inputs[0] in panels:
            return _lookup(panels[node.inputs[0]], node, width, varies)
        if isinstance(node, ops.MatMul) and node.inputs[1] in tables:
            return product_by_panels(node, [panels[tables[node.inputs[1]]]], width, lambda panel: panel)
        return None

    return sweep(graph, visit, ops.Gather, ops.MatMul) if tables else graph


def _lookup(panels: Value, gather: Node, width: int, varies: bool) -> Value:
    table, indices = gather.inputs
    tokens, features = table.shape

    def token(index: Expr) -> Expr:
        index = index.cast(I64)
        return where((index >= -tokens) & (index < tokens), where(index < 0, index + tokens, index), -1).cast(I32)

    def place(token: Expr, feature: Expr) -> Expr:
        first = token & -width
        step = where(first + width <= tokens, literal(width, I32), tokens % width)
        return where(token >= 0, first * features + feature * step + (token - first), panels.size)

    if varies:
        # An index that may fail the run is read past its extents too, so the tokens are checked apart from the places.
        tokens_read = ops.reshape(ops.compute(token, indices), (*indices.shape, 1))
        zeros = ops.gather(constant([0], I32), ops.compute(lambda each: (each < 0).cast(I32), tokens_read))
        operands = tokens_read, constant(np.arange(features), I32), zeros
        return ops.gather(panels, ops.compute(lambda t, k, z: clamp(place(t, k) + z, 0, panels.size - 1), *operands))
    column = ops.reshape(ops.compute(token, indices), (indices.size, 1))
    places = ops.compute(place, column, constant(np.arange(features)[None], I32))
    return ops.reshape(ops.gather(panels, ops.reshape(places, (places.size,))), gather.output.shape)
