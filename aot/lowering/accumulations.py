"""A reduction or dense layer as sums that take a few rows at a time, so that it can end a rolling chain."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Node, Value
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.strided import Strided
from aot.ir.types import is_float, type_label
from aot.ir.window import Window
from aot.lowering.destinations import operand_layout
from aot.lowering.maps import map_call
from aot.lowering.program import Accumulation, Call, RowWise, Tensor
from aot.lowering.statements import ROWS, Assign, Block, For, LoopNest, Nest, Variable, element, move
from aot.lowering.tensors import Operands, constant_tensor, merged_axes, regrouped, scratch_tensor
from aot.ops.reductions import accumulator_type, neutral
from aot.targets import Target


def accumulation(node: Node, read: Callable[[Value], Tensor], target: Target) -> Accumulation | None:
    """If the node sums over the rows of an image or sequence, whatever views lie between."""
    if not isinstance(node, ops.Reduce | ops.MatMul) or not node.inputs[0].size:
        return None
    x, y = node.inputs[0], read(node.output)
    if isinstance(node, ops.Reduce) and not node.kind.startswith("arg"):
        sums = scratch_tensor(accumulator_type(node.kind, x.dtype), y.shape, target)
        aligned = {"y": sums.broadcast(x.shape)}
        update = call(node.kind, arg(0, sums.dtype), arg(1, x.dtype).cast(sums.dtype))
        start = map_call(literal(neutral(node.kind, sums.dtype), sums.dtype), [], sums, target)
    elif isinstance(node, ops.MatMul) and _is_dense_layer(node):
        w, bias = map(read, node.inputs[1:3])
        sums = scratch_tensor(bias.dtype, y.shape, target)
        rows = w.seen_as(Strided(x.shape, (0,) * (x.rank - 1) + w.strides[-2:-1], w.layout.offset))
        aligned = {"y": sums.seen_as(Strided(x.shape, (0,) * x.rank)), "w": rows}
        factors = (arg(1, x.dtype).cast(sums.dtype), arg(2, w.dtype).cast(sums.dtype))
        update = call("fma" if is_float(sums.dtype) else "mla", *factors, arg(0, sums.dtype))
        start = map_call(arg(0, bias.dtype), [bias], sums, target)
    else:
        return None

    image, operands = _over_image(x, aligned)
    if image.rank < 3 or image.shape[0] != 1 or image.shape[1] == 1 or operands["y"].strides[1]:
        return None
    operands = {"x": read(image), **operands}
    if "w" in operands:
        strides = {"x": 0, "y": 1, "w": read(node.inputs[1]).strides[-1]}
        operands = {name: _with_axis(tensor, y.shape[-1], strides[name]) for name, tensor in operands.items()}
    epilogue = arg(0, sums.dtype) if node.epilogue is None else node.epilogue
    finish = map_call(epilogue, [sums, *map(read, node.extras)], y, target)
    add = _row_wise_call(operands, update)
    for each in (start, add, finish):
        each.origin = node.origin
    finish.values["y"] = node.output
    return Accumulation(start, add, finish)


def _is_dense_layer(node: ops.MatMul) -> bool:
    x, weights = node.inputs[:2]
    is_vector = x.size == x.shape[-1] and node.output.size == node.output.shape[-1]
    return is_vector and weights.data is not None and weights.dtype.name != "int4"


def _over_image(x: Value, aligned: Operands) -> tuple[Value, Operands]:
    """The value that `x` only rearranges, and tensors of the shape of `x` as they line up with that."""
    while view := x.made_by(ops.View):
        layouts = {name: layout for name, tensor in aligned.items() if (layout := operand_layout(view, tensor.layout))}
        if len(layouts) < len(aligned):
            break
        x, aligned = view.inputs[0], {name: aligned[name].seen_as(layout) for name, layout in layouts.items()}
    return x, aligned


def _with_axis(tensor: Tensor, size: int, stride: int) -> Tensor:
    return tensor.seen_as(Strided((*tensor.shape, size), (*tensor.strides, stride), tensor.layout.offset))


def _row_wise_call(operands: Operands, update: Expr) -> Call:
    """It stands for the call that takes rows, and is never run as it is."""

    def with_rings(rings: Mapping[str, int]) -> Call:
        return _call({name: replace(tensor, ring=rings.get(name)) for name, tensor in operands.items()}, update)

    offer = RowWise(operands["y"].shape[1], {"x": Window()}, with_rings)
    return Call(None, operands, row_wise=offer, macs=_macs(operands))


def _macs(operands: Operands) -> int:
    return math.prod(operands["y"].shape) if "w" in operands else 0


def _call(operands: Operands, update: Expr) -> Call:
    """Each sum stays in a variable while it takes all that one row has for it."""
    y = operands["y"]
    axes = range(2, len(y.shape))
    kept = merged_axes(operands, [axis for axis in axes if y.strides[axis]])
    summed = merged_axes(operands, [axis for axis in axes if not y.strides[axis]])
    walked = regrouped(operands, [[0], [1], *kept, *summed])
    if "w" in operands:
        walked["w"] = _in_reading_order(walked["w"])
        operands = operands | {"w": walked["w"]}
    loops = [ROWS if axis == 1 else For(f"i{axis}", size) for axis, size in enumerate(walked["y"].shape)]
    indices, outer = [loop.index for loop in loops], 2 + len(kept)
    total, stored = Variable("total", y.dtype), element("y", walked["y"], indices)
    terms = [element(name, walked[name], indices) for name in ("x", "w") if name in walked]
    inner = Nest(loops[outer:], [Block([Assign(total, update, [total, *terms])])])
    nest = Nest(loops[:outer], [Block([move(total, stored, declares=True)]), inner, Block([move(stored, total)])])
    label = f"accumulate_{type_label(operands['x'].dtype)}"
    return Call(LoopNest([nest]), operands, takes_rows=True, label=label, macs=_macs(operands))


def _in_reading_order(w: Tensor) -> Tensor:
    data = np.asarray(w.buffer.data)
    bits = data.view(f"u{data.itemsize}")[w.layout.offset :]
    ordered = np.lib.stride_tricks.as_strided(bits, w.shape, [stride * data.itemsize for stride in w.strides])
    return constant_tensor(ordered.copy().view(data.dtype), name=w.buffer.name)
