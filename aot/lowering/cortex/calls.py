"""Which layers these kernels take, and what the planner may do with their calls."""

from dataclasses import replace

import numpy as np

from aot.ir import DType
from aot.ir.types import F32, I8, I32
from aot.lowering.cortex import plain
from aot.lowering.cortex.compact import compact_call
from aot.lowering.cortex.dense import dense_call
from aot.lowering.cortex.depthwise import depthwise_call, suits
from aot.lowering.cortex.dsp import DSP
from aot.lowering.cortex.endings import with_epilogue
from aot.lowering.cortex.helium import HELIUM
from aot.lowering.cortex.helium_float import HELIUM_FLOAT
from aot.lowering.cortex.unit import Unit
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call
from aot.lowering.sliding.nest import layer_label
from aot.lowering.tensors import Operands, overwritable
from aot.ops.requantize import expanded
from aot.options import Options
from aot.targets import Target

_UNITS = {
    ("vector_helium_float.h", F32): HELIUM_FLOAT,
    ("vector_helium.h", I8): HELIUM,
    ("arm_dsp.h", I8): DSP,
    ("int8_thumb1.h", I8): plain.THUMB_1,
    ("int8_thumb2.h", I8): plain.THUMB_2,
    ("int8_rv32.h", I8): plain.RV32,
}


def unit_for(dtype: DType, target: Target) -> Unit | None:
    """Each unit goes with the header that has its C."""
    return next((_UNITS[header, dtype] for header in target.headers if (header, dtype) in _UNITS), None)


def takes(layer: Layer, unit: Unit) -> bool:
    if layer.sums not in (I32, F32) or not layer.macs or not layer.x.layout.size or min(layer.x.strides) < 0:
        return False
    weights, bias = layer.constant("w"), layer.constant("bias")
    if weights is None or bias is None or not np.isfinite(bias).all():
        return False
    return layer.kind == "dense" or suits(layer, unit.depthwise)


def cortex_call(layer: Layer, name: str, unit: Unit, options: Options, target: Target) -> Call:
    layer = with_epilogue(layer, expanded(layer.epilogue))

    def build(operands: Operands, takes_rows: bool = True) -> Call:
        given = replace(layer, operands=operands)
        call = compact_call(given, unit, target) if options.optimize == "flash" and not takes_rows else None
        if not call and layer.kind == "depthwise":
            call = depthwise_call(given, unit, target, takes_rows=takes_rows)
        call = call or dense_call(given, unit, options, target, takes_rows=takes_rows)
        return replace(call, takes_rows=takes_rows, label=call.label or layer_label(layer, name), macs=layer.macs)

    call = build(layer.operands, takes_rows=False)
    extras = [extra for extra in layer.extras if extra in call.operands]
    call.in_place, call.row_wise = overwritable(layer.operands, extras), layer.row_wise(extras, build)
    return call
