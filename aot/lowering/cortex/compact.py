"""For `--optimize flash`: kernels that read a layer's sizes from a table, so that many layers share each of them."""

from dataclasses import replace

import numpy as np

from aot.ir.expr import Expr, arg, call
from aot.ir.types import I8, I32
from aot.ir.window import Window
from aot.lowering.cortex.endings import Ending
from aot.lowering.cortex.matrices import choose_dense, matrix_for
from aot.lowering.cortex.unit import Parameters, Strip, Unit
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call, Tensor
from aot.lowering.statements import Assign, Block, Element, Index, Place, Variable
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.rounding import round_up
from aot.targets import Target

_MOST_DEPTHWISE_TAPS = 255
"""Each has a pointer on the stack, and `ldrd` reaches no farther."""


def compact_call(given: Layer, unit: Unit, target: Target) -> Call | None:
    """None for floats, groups, more than two axes of pixels, and large depthwise windows."""
    layer = given.simplified()
    axes = range(len(layer.windows))
    if layer.sums != I32 or len(axes) > 2 or any(map(layer.has_own_weights, axes)):
        return None
    if layer.kind == "depthwise" and layer.reduction > _MOST_DEPTHWISE_TAPS:
        return None
    outputs = {name: layer.operands[name] for name in (*layer.extras, "y")}
    sizes = _geometry(layer, outputs)
    params: dict[str, object]
    if layer.kind == "depthwise":
        weights, bias = layer.constant("w"), layer.constant("bias")
        assert weights is not None and bias is not None
        stream = unit.depthwise.pack(Parameters(weights.reshape(-1, 1, layer.channels), bias.reshape(-1), None))
        routine = unit.depthwise.build(Strip(layer.reduction, ((0,),), 0, 0, None))
        params = {"routine": routine, "taps": layer.reduction, "way": None}
        pixels, temporaries = 1, {"tile": scratch_tensor(I32, [layer.channels], target)}
    else:
        way = choose_dense(layer, unit, layer.pixels, frugal=False)
        pixels, depth = way.pixels, round_up(layer.reduction, way.step)
        matrix = matrix_for(layer, way, Ending(), depth, shared=True)
        stream, params = matrix.streams[0], {"routine": matrix.routine, "way": way}
        sizes |= {"inputs": layer.depth, "depth": depth, "stream": len(stream)}
        sizes |= {"pitch": matrix.channels} if pixels > 1 else {}
        temporaries = {
            "tile": scratch_tensor(I32, [pixels * matrix.channels], target),
            "patch": scratch_tensor(I8, [depth * (1 if way.panel else pixels)], target),
            **({"panel": scratch_tensor(I32, [depth // way.step * way.panel // 4], target)} if way.panel else {}),
        }

    finish, literals = _finish(layer, outputs)
    sizes |= literals
    operands = {name: given.operands[name] for name in ("x", *outputs)} | {
        "w": constant_tensor(stream, target.align, given.operands["w"].buffer.name),
        "padding": constant_tensor(
            np.full(layer.x.shape[-1] if any(w.is_padded for w in layer.windows) else 1, layer.fill, I8)
        ),
        "sizes": constant_tensor(np.array(list(sizes.values()), I32)),
    }
    params |= {"names": list(sizes), "outputs": outputs, "finish": finish}
    step = Call("cortex_compact.c.j2", operands | temporaries, params, temporaries=tuple(temporaries))
    return replace(step, overlap_distances=layer.overlap_distances(pixels), label=f"any_{layer.kind}_i8")


def _finish(layer: Layer, outputs: dict[str, Tensor]) -> tuple[Block, dict[str, int]]:
    """The epilogue of one result, with variables for its int32 literals, and their values."""
    *extras, y = (Element(f"{name}_here", t.dtype, Index.of("i") * t.strides[-1]) for name, t in outputs.items())
    literals: dict[str, int] = {}

    def variable(operand: Expr) -> Expr:
        if operand.op != "literal" or operand.dtype != I32:
            return operand
        literals[f"c{len(literals)}"] = int(operand.value)
        return arg(len(extras) + len(literals), I32)

    def change(term: Expr) -> Expr | None:
        """Bounds stay literals, as they saturate in one instruction and seldom differ."""
        stays = term.op in ("arg", "literal", "min", "max")
        return None if stays else call(term.op, *map(variable, term.args), dtype=term.dtype)

    epilogue = layer.epilogue.transform(change)
    places: list[Place] = [Element("sums", I32, Index.of("i")), *extras, *(Variable(name, I32) for name in literals)]
    return Block([Assign(y, epilogue, places)]), literals


def _geometry(layer: Layer, outputs: dict[str, Tensor]) -> dict[str, int]:
    sizes = {"channels": layer.channels}
    for name, axis in (("row", -3), ("column", -2)):
        exists = len(layer.x.shape) >= -axis
        window = layer.windows[axis + 1] if exists else Window()
        sizes |= {f"{name}s": layer.y.shape[axis] if exists else 1, f"x_{name}s": layer.x.shape[axis] if exists else 1}
        sizes |= {f"{name}_{field}": getattr(window, field) for field in ("size", "stride", "dilation", "before")}
        sizes |= {
            f"{k}_{name}": tensor.strides[axis] if exists else 0 for k, tensor in {"x": layer.x, **outputs}.items()
        }
    return sizes
