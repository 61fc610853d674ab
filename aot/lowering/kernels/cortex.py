"""int8 `conv` and `matmul` on Cortex-M cores with DSP or Helium instructions."""

from aot.ir import Node
from aot.ir.types import I8
from aot.lowering.builder import Builder, kernel
from aot.lowering.cortex.calls import cortex_call, takes
from aot.lowering.sliding.layer import is_depthwise, layer_of
from aot.lowering.sliding.nest import sliding_call


def _has_routines(builder: Builder, node: Node) -> bool:
    return builder.target.dot in ("dsp", "helium") and node.inputs[0].dtype == node.inputs[1].dtype == I8


@kernel("conv", "matmul", when=_has_routines)
def _cortex(builder: Builder, node: Node) -> None:
    x, y = builder.rows(node.inputs[0]), builder.result(node.output, lambda tensor: tensor.has_dense_rows)
    layer, name = layer_of(builder, node, x, y), "depthwise" if is_depthwise(node) else node.op
    build = cortex_call if takes(layer, builder.target) else sliding_call
    builder.add(build(layer, name, builder.options, builder.target))
