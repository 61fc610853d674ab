"""Drops the first of two casts, when its type holds every value of its operand."""

import numpy as np

from aot import ops
from aot.ir import DType, Graph, Value
from aot.ir.types import BOOL, integer_range, is_float, is_integer, is_narrow
from aot.passes.layouts import composed_view, source
from aot.passes.rewrite import Uses, rewrite


def eliminate_convert(graph: Graph) -> Graph:
    return rewrite(graph, _skip_cast, ops.Map)


def _skip_cast(node: ops.Map, uses: Uses) -> Value | None:
    if not _is_cast(node):
        return None
    middle, layout = source(node.inputs[0])
    if not (first := middle.made_by(ops.Map)) or not _is_cast(first):
        return None
    x, wanted = first.inputs[0], node.output.dtype
    if not _holds(middle.dtype, x.dtype):
        return None
    # Out of an integer's range, a float saturates and an integer wraps.
    if is_float(middle.dtype) != is_float(x.dtype) and is_integer(wanted) and not _holds(wanted, x.dtype):
        return None
    if wanted != x.dtype and (is_narrow(wanted) or is_narrow(x.dtype)):
        return None
    return ops.cast(composed_view(x, layout), wanted)


def _is_cast(node: ops.Map) -> bool:
    return len(node.inputs) == 1 and node.expr.op == "cast" and not node.expr.args[0].args


def _holds(wide: DType, narrow: DType) -> bool:
    if BOOL in (wide, narrow) or is_narrow(wide):
        return narrow == BOOL and not is_narrow(wide)
    if is_float(narrow):
        return is_float(wide) and wide.itemsize >= narrow.itemsize
    low, high = integer_range(narrow)
    if is_float(wide):
        return bool(max(-low, high) <= 2 ** (np.finfo(wide).nmant + 1))
    return integer_range(wide)[0] <= low and high <= integer_range(wide)[1]
