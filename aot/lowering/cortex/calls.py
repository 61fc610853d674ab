"""Which layers these kernels take, and what the planner may do with their calls."""

from dataclasses import replace

from aot.ir.types import I32
from aot.lowering.cortex.dense import dense_call
from aot.lowering.cortex.depthwise import depthwise_call, suits
from aot.lowering.program import Call
from aot.lowering.sliding.layer import Layer
from aot.lowering.sliding.nest import layer_label
from aot.lowering.tensors import Operands, overwritable, read_by_row, row_wise
from aot.options import Options
from aot.targets import Target


def takes(layer: Layer, target: Target) -> bool:
    if layer.sums != I32 or not layer.macs:
        return False
    simple = layer.simplified()
    if simple.constant("w") is None or simple.constant("bias") is None or not layer.x.layout.size:
        return False
    if min(layer.x.strides) < 0:
        return False
    return suits(layer, target) if layer.kind == "depthwise" else True


def cortex_call(layer: Layer, name: str, options: Options, target: Target) -> Call:
    def build(operands: Operands, takes_rows: bool = True) -> Call:
        given = replace(layer, operands=operands)
        if layer.kind == "depthwise":
            call = depthwise_call(given, target, takes_rows=takes_rows)
        else:
            call = dense_call(given, options, target, takes_rows=takes_rows)
        return replace(call, takes_rows=takes_rows, label=layer_label(layer, name), macs=layer.macs)

    call = build(layer.operands, takes_rows=False)
    extras = [extra for extra in layer.extras if extra in call.operands]
    call.in_place = overwritable(layer.operands, extras)
    if len(layer.windows) > 1 and not layer.has_own_weights(1) and layer.x.strides[1]:
        reads = {"x": layer.windows[1], **read_by_row(layer.operands, extras)}
        call.row_wise = row_wise(layer.operands, reads, build)
    return call
