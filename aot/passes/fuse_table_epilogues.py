"""Makes a table of bytes the end of the layer before it, where microkernels can look their results up in registers."""

import numpy as np

from aot import ops
from aot.ir import Graph, Value
from aot.ir.expr import Table, arg, lookup
from aot.ir.types import I8, I32, U8
from aot.ops.requantize import Requantize
from aot.options import Options
from aot.passes.formulas import with_epilogue
from aot.passes.layouts import composed_view, sole_source
from aot.passes.rewrite import Uses, rewrite
from aot.targets import Target


def fuse_table_epilogues(graph: Graph, options: Options, target: Target) -> Graph:
    pays = "dsp" in target.libraries and options.optimize != "flash"
    return rewrite(graph, _fuse, ops.Map) if pays else graph


def _fuse(node: ops.Map, uses: Uses) -> Value | None:
    expr = node.expr
    if expr.op != "lookup" or expr.dtype != I8 or expr.args[0] is not arg(0, I8).cast(U8):
        return None
    source = sole_source(node.inputs[0], uses)
    layer = source and source[0].made_by(ops.Product)
    if not source or not layer or layer.epilogue is None or 2 * node.inputs[0].size < layer.output.size:
        return None
    steps = layer.epilogue.args[0] if layer.epilogue.op == "cast" else layer.epilogue
    found = Requantize.of(steps)
    if not found or found.accumulator is not arg(0, I32):
        return None
    # From the least int8 up, so that a result is its entry's distance from the middle.
    table = Table(np.roll(expr.value.entries, 128).tobytes(), I8)
    with ops.standing_for(layer.origin, node.origin):
        result = with_epilogue(layer, lookup(table, layer.epilogue.cast(I32) + 128), layer.extras)
        return composed_view(result, source[1])
