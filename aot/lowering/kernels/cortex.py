"""`conv` and `matmul` on microcontrollers."""

from aot import ops
from aot.lowering.builder import Builder, kernel
from aot.lowering.cortex.calls import cortex_call, takes, unit_for
from aot.lowering.layers.layer import layer_name, layer_of
from aot.lowering.sliding.nest import sliding_call


def _has_routines(builder: Builder, node: ops.Product) -> bool:
    x, w = node.inputs[:2]
    return x.dtype == w.dtype and unit_for(x.dtype, builder.target) is not None


@kernel(ops.Product, when=_has_routines)
def _cortex(builder: Builder, node: ops.Product) -> None:
    x, y = builder.rows(node.inputs[0]), builder.result(node.output, lambda tensor: tensor.has_dense_rows)
    layer, name = layer_of(builder, node, x, y), layer_name(node)
    if (unit := unit_for(x.dtype, builder.target)) and takes(layer, unit):
        builder.add(cortex_call(layer, name, unit, builder.options, builder.target))
    else:
        builder.add(sliding_call(layer, name, builder.options, builder.target))
