"""Makes a `gather` from a constant table a lookup, in one `map` with the maps round it."""

from aot import ops
from aot.intervals import span
from aot.ir import Graph, Value
from aot.ir.expr import Table, lookup
from aot.ir.types import I8, I32, U8, is_integer, is_narrow
from aot.passes.fuse_maps import fuse_maps
from aot.passes.rewrite import Uses, rewrite

_MOST_BYTES = 8192


def fuse_tables(graph: Graph) -> Graph:
    with_lookups = rewrite(graph, _as_lookup, ops.Gather)
    return graph if with_lookups is graph else fuse_maps(with_lookups)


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
