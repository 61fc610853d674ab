"""The loop nest that computes an expression for each element. Copies and fills are its simplest cases."""

import math

from aot.ir import DType
from aot.ir.expr import Expr, arg
from aot.ir.types import F32
from aot.lowering.program import Call, Tensor
from aot.lowering.statements import ROWS, Assign, Block, Index, Loop, element, offset, shared, spans
from aot.lowering.tensors import Operands, merged_axes, overwritable, read_by_row, regrouped, row_wise
from aot.lowering.vectors import lanes_for
from aot.targets import Target

_SLOW = {"div", "sqrt", "exp", "log", "tanh", "sigmoid", "erf", "pow", "sin", "cos", "quantize"}


def cost(expr: Expr) -> int:
    """About how many instructions an element takes."""
    return sum(12 if term.op in _SLOW else 1 for term in expr.terms() if term.args)


def type_label(dtype: DType) -> str:
    return dtype.name.replace("float", "f").replace("uint", "u").replace("int", "i")


def copy_call(source: Tensor, destination: Tensor, target: Target, threads: int = 1) -> Call:
    return map_call(arg(0, source.dtype), [source], destination, target, threads)


def map_call(expr: Expr, inputs: list[Tensor], y: Tensor, target: Target, threads: int = 1) -> Call:
    names = [f"x{position}" for position in range(len(inputs))]
    operands = {name: tensor.broadcast(y.shape) for name, tensor in zip(names, inputs, strict=True)} | {"y": y}
    call = _call(expr, operands, target, threads)
    call.in_place = overwritable(operands, names)
    by_rows = lambda ringed: _call(expr, ringed, target, takes_rows=True)  # noqa: E731
    call.row_wise = row_wise(operands, read_by_row(operands, names), by_rows)
    return call


def _call(expr: Expr, operands: Operands, target: Target, threads: int = 1, *, takes_rows: bool = False) -> Call:
    kept = [[0], [1]] if takes_rows else []
    groups = merged_axes(operands, [axis for axis in operands["y"].layout.memory_order if [axis] not in kept]) or [[]]
    walked = regrouped(operands, [*kept, *_innermost_last(expr, operands, groups, target)])
    *outer, size = walked["y"].shape
    loops = [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", count) for axis, count in enumerate(outer)]
    indices = [loop.index for loop in loops]
    label = _label(expr, operands)
    lanes = _lanes(expr, walked, target)

    if expr.op == "arg" and all(t.strides[-1] == 1 for t in walked.values()) and _is_long(size, expr.dtype, lanes):
        source = f"x{expr.value}"
        params = {"loops": loops, "bytes": size * expr.dtype.itemsize, "source": source}
        params |= {"read": offset(walked[source], indices), "written": offset(walked["y"], indices)}
        return Call("copy.c.j2", operands, params, takes_rows=takes_rows, label=label)

    across = math.prod(outer) >= threads
    stretches = []
    for span in spans("i", size, lanes):
        *reads, write = (element(name, t, [*indices, span.loop.index], span.count) for name, t in walked.items())
        stretches.append((shared([span.loop], 1 if across else threads), Block([Assign(write, expr, reads)], lanes)))
    params = {"loops": shared(loops, threads if across else 1), "stretches": stretches}
    return Call("map.c.j2", operands, params, takes_rows=takes_rows, label=label)


def _innermost_last(expr: Expr, operands: Operands, groups: list[list[int]], target: Target) -> list[list[int]]:
    """Keeps the order of the result in memory, unless its last axis is too short to be worth a loop."""
    walked = regrouped(operands, groups)
    shape = walked["y"].shape
    if len(groups) > 1 and shape[-1] < 4 <= shape[-2] and _lanes(expr, walked, target) == 1:
        return [*groups[:-2], groups[-1], groups[-2]]
    return groups


def _lanes(expr: Expr, walked: Operands, target: Target) -> int:
    places = [element(name, tensor, [Index()]) for name, tensor in walked.items()]
    gathers = sum(place.step not in (0, 1) for place in places)
    size = walked["y"].shape[-1]
    worthwhile = cost(expr) > 2 * gathers if gathers else size > 1 or (cost(expr) > 10 and expr.dtype == F32)
    return lanes_for(expr, target, places) if worthwhile else 1


def _is_long(size: int, dtype: DType, lanes: int) -> bool:
    """Whether `memmove` beats a loop."""
    return size * dtype.itemsize >= (2048 if lanes > 1 and dtype.itemsize == 4 else 16)


def _label(expr: Expr, operands: Operands) -> str:
    ops = list(dict.fromkeys(term.op for term in expr.terms() if term.args))
    moves = expr.op == "arg" and any(operands[f"x{expr.value}"].strides)
    return f"{'_'.join(ops[:3]) or ('copy' if moves else 'fill')}_{type_label(expr.dtype)}"
