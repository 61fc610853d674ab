"""The primitives: for each, a function that builds it and a shape rule that checks it."""

from aot.ops.control import branch, loop
from aot.ops.core import IllFormedError, apply, rebuild, require, standing_for, verify
from aot.ops.elementwise import broadcast_shape, cast, compute, map_expr, scalar
from aot.ops.linear import conv, matmul, pool
from aot.ops.movement import concat, gather, pad, scatter, sort
from aot.ops.reductions import cumulate, normalize, reduce, softmax
from aot.ops.special import custom, fft, region_pool, suppress, trees
from aot.ops.views import broadcast, move_axis, reshape, slice_axis, transpose, view, with_rank

__all__ = [
    "IllFormedError",
    "apply",
    "branch",
    "broadcast",
    "broadcast_shape",
    "cast",
    "compute",
    "concat",
    "conv",
    "cumulate",
    "custom",
    "fft",
    "gather",
    "loop",
    "map_expr",
    "matmul",
    "move_axis",
    "normalize",
    "pad",
    "pool",
    "rebuild",
    "reduce",
    "region_pool",
    "require",
    "reshape",
    "scalar",
    "scatter",
    "slice_axis",
    "softmax",
    "sort",
    "standing_for",
    "suppress",
    "transpose",
    "trees",
    "verify",
    "view",
    "with_rank",
]
