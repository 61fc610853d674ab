"""`conv`, `matmul` and `pool` in register tiles."""

from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Value
from aot.ir.expr import Expr
from aot.ir.types import F32, I8
from aot.lowering.builder import Builder, kernel
from aot.lowering.layers.layer import Layer, is_depthwise, layer_name, layer_of
from aot.lowering.sliding.nest import offer_rows, sliding_call
from aot.lowering.sliding.tiling import LEVEL_1
from aot.lowering.winograd.kernel import winograd_call
from aot.lowering.winograd.plan import choose_plan


@kernel(ops.Product, ops.Pool)
def _sliding(builder: Builder, node: ops.Product | ops.Pool) -> None:
    options, target = builder.options, builder.target
    by_channel, vectors = isinstance(node, ops.Pool) or is_depthwise(node), target.float_lanes > 1
    x = builder.rows(node.inputs[0]) if by_channel and vectors else builder.read(node.inputs[0])
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows or not vectors)
    layer, name = layer_of(builder, node, x, y), layer_name(node)
    threads = builder.threads(layer.macs * (4 if by_channel or layer.pixels < 4 else 1))
    if target.family in ("x86-64", "aarch64") and options.optimize == "speed":
        # Whether integers can overflow in Winograd's sums depends on the weights.
        widened = _is_widened(node.inputs[0]) and not options.updatable
        if isinstance(node, ops.Conv) and (plan := choose_plan(layer, target, widened=widened)):
            call = winograd_call(plan, target, threads)
            offer_rows(call, layer, name, options, target)
            return builder.add(call)
        if isinstance(node, ops.MatMul) and _skips_zeros(layer, node.inputs[0]):
            layer = replace(layer, sparse=True)
    return builder.add(sliding_call(layer, name, options, target, threads))


def _last_operation(x: Value) -> Expr | None:
    while x.node and isinstance(x.node, ops.View):
        x = x.node.inputs[0]
    return ops.formula_of(x.node) if x.node else None


def _is_widened(x: Value) -> bool:
    last = _last_operation(x)
    if last is not None and last.op == "sub" and last.args[1].op == "literal" and -128 <= last.args[1].value < 128:
        last = last.args[0]
    return last is not None and last.op == "cast" and last.args[0].dtype == I8


def _skips_zeros(layer: Layer, x: Value) -> bool:
    """A matrix-vector product waits for its weights, and after a ReLU about half of them would multiply zero."""
    last = _last_operation(x)
    rectified = last is not None and last.op == "max" and last.args[1].op == "literal" and last.args[1].value == 0
    large = layer.pixels == 1 and layer.channels >= 64 and layer.macs * 4 > LEVEL_1
    weights = layer.constant("w") if rectified and large else None
    return weights is not None and weights.dtype == F32 and bool(np.isfinite(weights).all())
