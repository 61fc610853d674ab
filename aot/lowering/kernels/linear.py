"""`conv`, `matmul` and `pool`, which are layers."""

from dataclasses import replace

from aot import ops
from aot.lowering.builder import Builder, kernel
from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import Layer, is_depthwise, layer_of
from aot.lowering.selector import select
from aot.lowering.tables import Tables
from aot.options import LeanestOptions


@kernel(ops.Product, ops.Pool)
def _layer(builder: Builder, node: ops.Product | ops.Pool) -> None:
    target = builder.target
    by_channel = isinstance(node, ops.Pool) or is_depthwise(node)
    has_vectors = target.float_lanes > 1
    may_copy = not isinstance(builder.options, LeanestOptions)
    has_microkernels = target.is_microcontroller and may_copy and isinstance(node, ops.Product)
    x = (builder.rows if has_microkernels or (by_channel and has_vectors) else builder.read)(node.inputs[0])
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows or not (has_vectors or has_microkernels))
    layer = layer_of(builder, node, x, y)
    tables = Tables()
    layer = replace(layer, epilogue=tables.bound(layer.epilogue), tables=tables.operands)
    if builder.varies(node):
        layer = _limited(builder, node, layer)
    threads = builder.threads(layer.macs * (4 if by_channel or layer.pixels < 4 else 1))
    builder.add(
        select(
            Request(
                node, layer, builder.options, target, threads, least_weight=builder.least_weight, price=builder.price
            )
        ),
        *filter(None, [layer.depth_limit]),
    )


def _limited(builder: Builder, node: ops.Product | ops.Pool, layer: Layer) -> Layer:
    """The channels of a grouped convolution are no axis of its layer, and have no limit."""
    demand = {
        k: prefix for k, prefix in builder.demands.of(node.output).items() if layer.y.shape[k] == node.output.shape[k]
    }
    operands = layer.operands | {"y": builder.limited(layer.y, demand)}
    stops = [builder.limit("depth", prefix, layer.depth) for prefix in builder.demands.stops.get(node, {}).values()]
    return replace(layer, operands=operands, depth_limit=stops[0] if stops else None, varies=True)
