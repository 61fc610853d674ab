"""Finds run-time values among keys that are known at compile time."""

import numpy as np

from aot import ops
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, literal, where
from aot.ir.types import I32, is_float

_LONGEST_SCAN = 16


def find(x: Value, keys: Array) -> Value:
    """Each element's last position among `keys`, or `len(keys)` if it has none. NaN finds NaN."""
    missing = len(keys)
    distinct, from_end = np.unique(keys[::-1].astype(x.dtype), return_index=True)
    places, nan_place = missing - 1 - from_end, missing
    if missing and np.isnan(distinct[-1]):
        distinct, places, nan_place = distinct[:-1], places[:-1], places[-1]

    def unmatched(element: Expr) -> Expr:
        result = literal(missing, I32)
        return where(call("isnan", element), nan_place, result) if is_float(x.dtype) else result

    def scan(element: Expr) -> Expr:
        result = unmatched(element)
        for key, place in zip(distinct, places, strict=True):
            result = where(call("eq", element, key), place, result)
        return result

    if len(distinct) <= _LONGEST_SCAN:
        return ops.compute(scan, x)
    table = constant(distinct)
    at = _bisect(x, table)
    found = ops.gather(table, at), ops.gather(constant(places, I32), at)
    return ops.compute(
        lambda element, key, place: where(call("eq", element, key), place, unmatched(element)), x, *found
    )


def _bisect(x: Value, table: Value) -> Value:
    """The last position in the sorted `table` whose key is at most the element, or else 0."""
    at = constant(0, I32)
    for bit in reversed(range(table.size.bit_length())):
        probe = ops.scalar("min", ops.scalar("add", at, constant(1 << bit, I32)), constant(table.size - 1, I32))
        at = ops.scalar("where", ops.scalar("le", ops.gather(table, probe), x), probe, at)
    return at
