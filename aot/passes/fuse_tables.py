"""Makes a `gather` from a constant table a lookup, in one `map` with the maps round it."""

from aot import ops
from aot.intervals import span
from aot.ir import Graph, Value
from aot.ir.expr import Table, lookup
from aot.ir.types import I8, I16, I32, U8, is_integer, is_narrow
from aot.passes.fuse_maps import fuse_maps
from aot.passes.quantization.tables import every_value
from aot.passes.rewrite import Uses, rewrite
from aot.reference import evaluate_expr

_MOST_BYTES = 8192
_MOST_TERMS = 192
"""Enough for a whole integer GRU cell, many of whose terms are casts that cost nothing."""


def fuse_tables(graph: Graph) -> Graph:
    with_lookups = rewrite(graph, _as_lookup, ops.Gather)
    return graph if with_lookups is graph else rewrite(fuse_maps(with_lookups, _MOST_TERMS), _as_one_table, ops.Map)


def _as_lookup(node: ops.Gather, uses: Uses) -> Value | None:
    entries, indices = node.inputs
    if entries.data is None or entries.rank != 1 or entries.nbytes > _MOST_BYTES or not indices.size:
        return None
    if not is_integer(entries.dtype) or is_narrow(entries.dtype) or is_narrow(indices.dtype):
        return None
    table = Table(entries.data.tobytes(), entries.dtype)
    if indices.dtype in (I8, U8) and entries.size == 256:  # a negative index counts from the end
        return ops.compute(lambda index: lookup(table, index.cast(U8)), indices)
    low, high = span(indices)
    if low < 0 or high >= entries.size:
        return None
    return ops.compute(lambda index: lookup(table, index.cast(I32)), indices)


def _as_one_table(node: ops.Map, uses: Uses) -> Value | None:
    """What is done to a byte before and after its lookup costs nothing inside the table."""
    x, dtype = node.inputs[0], node.output.dtype
    if len(node.inputs) > 1 or x.dtype not in (I8, U8) or dtype not in (I8, U8, I16):
        return None
    if not any(term.op == "lookup" for term in node.expr.terms()):
        return None
    entries = evaluate_expr(node.expr, [every_value(x.dtype)])
    return ops.compute(lambda index: lookup(Table(entries.tobytes(), dtype), index.cast(U8)), x)
