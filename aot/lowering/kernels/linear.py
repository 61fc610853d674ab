"""`conv`, `matmul` and `pool` in register tiles."""

from aot.ir import Node
from aot.lowering.builder import Builder, kernel
from aot.lowering.sliding.layer import is_depthwise, layer_of
from aot.lowering.sliding.nest import sliding_call


@kernel("conv", "matmul", "pool")
def _sliding(builder: Builder, node: Node) -> None:
    by_channel = node.op == "pool" or is_depthwise(node)
    vectors = builder.target.float_lanes > 1
    x = builder.rows(node.inputs[0]) if by_channel and vectors else builder.read(node.inputs[0])
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows or not vectors)
    layer = layer_of(builder, node, x, y)
    name = f"{node['kind']}_pool" if node.op == "pool" else "depthwise" if by_channel else node.op
    threads = builder.threads(layer.macs * (4 if by_channel or layer.pixels < 4 else 1))
    builder.add(sliding_call(layer, name, builder.options, builder.target, threads))
