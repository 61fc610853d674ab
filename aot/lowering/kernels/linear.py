"""`conv`, `matmul` and `pool`, which are layers."""

from aot import ops
from aot.lowering.builder import Builder, kernel
from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import is_depthwise, layer_of
from aot.lowering.selector import select


@kernel(ops.Product, ops.Pool)
def _layer(builder: Builder, node: ops.Product | ops.Pool) -> None:
    target = builder.target
    by_channel = isinstance(node, ops.Pool) or is_depthwise(node)
    has_vectors = target.float_lanes > 1
    has_microkernels = target.is_microcontroller and isinstance(node, ops.Product)
    x = (builder.rows if has_microkernels or (by_channel and has_vectors) else builder.read)(node.inputs[0])
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows or not (has_vectors or has_microkernels))
    layer = layer_of(builder, node, x, y)
    threads = builder.threads(layer.macs * (4 if by_channel or layer.pixels < 4 else 1))
    builder.add(select(Request(node, layer, builder.options, target, threads, least_weight=builder.least_weight)))
