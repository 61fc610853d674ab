"""The loop nest that computes an expression for each element. Copies and fills are its simplest cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir import DType
from aot.ir.expr import Expr, arg
from aot.ir.types import type_label
from aot.lowering.program import Call, Template, Tensor
from aot.lowering.statements import ROWS, Assign, Block, Index, Loop, element, offset, parallelized, spans
from aot.lowering.tensors import Operands, merged_axes, overwritable, read_by_row, regrouped, row_wise
from aot.lowering.transposes import transposition
from aot.lowering.vectors import access_cost, lanes_for
from aot.ops.requantize import expanded
from aot.rounding import ceil_div
from aot.targets import Target

_SLOW = {"div", "sqrt", "exp", "log", "tanh", "sigmoid", "erf", "pow", "sin", "cos", "quantize"}


@dataclass(frozen=True)
class Memmove(Template):
    file = "copy.c.j2"
    loops: list[Loop]
    source: str
    read: Index
    written: Index
    bytes: int


def cost(expr: Expr) -> int:
    """About how many instructions an element takes."""
    return sum(12 if term.op in _SLOW else 1 for term in expanded(expr).terms() if term.args)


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
    label, source = _label(expr, operands), f"x{expr.value}"

    def walk(inner: Sequence[list[int]]) -> tuple[Operands, list[Loop]]:
        """The operands with some groups of axes innermost, and the loops over the others."""
        walked = regrouped(operands, [*kept, *(group for group in groups if group not in inner), *inner])
        outer = enumerate(walked["y"].shape[: -len(inner)])
        return walked, [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", size) for axis, size in outer]

    for group in groups[:-1] if expr.op == "arg" else []:
        walked, loops = walk([group, groups[-1]])
        if stretches := transposition(source, walked, [loop.index for loop in loops], target):
            params = {"loops": parallelized(loops, threads), "stretches": stretches}
            return Call("map.c.j2", operands, params, takes_rows=takes_rows, label=label.replace("copy", "transpose"))

    # The last axis in memory is the natural one to go along, unless it is short.
    short = math.prod(operands["y"].shape[axis] for axis in groups[-1]) < max(target.lanes, 4)
    choices = [walk([group]) for group in reversed(groups[-3 if short else -1 :])]
    (_, lanes), best = min((_cheapest(expr, walked, target), k) for k, (walked, _) in enumerate(choices))
    walked, loops = choices[best]
    *outer, size = walked["y"].shape
    indices = [loop.index for loop in loops]

    if expr.op == "arg" and all(t.strides[-1] == 1 for t in walked.values()) and _is_long(size, expr.dtype, lanes):
        read = offset(walked[source], indices)
        written = offset(walked["y"], indices)
        memmove = Memmove(loops, source, read, written, size * expr.dtype.itemsize)
        return Call(memmove, operands, takes_rows=takes_rows, label=label)

    across = math.prod(outer) >= threads
    stretches = []
    for span in spans("i", size, lanes):
        *reads, write = (element(name, t, [*indices, span.loop.index], span.count) for name, t in walked.items())
        stretches.append(
            (parallelized([span.loop], 1 if across else threads), Block([Assign(write, expr, reads)], lanes))
        )
    params = {"loops": parallelized(loops, threads if across else 1), "stretches": stretches}
    return Call("map.c.j2", operands, params, takes_rows=takes_rows, label=label)


def _cheapest(expr: Expr, walked: Operands, target: Target) -> tuple[float, int]:
    """About how many instructions an element takes along the last axis, and with how many lanes."""
    places = [element(name, tensor, [Index()]) for name, tensor in walked.items()]
    size, lanes, work = walked["y"].shape[-1], lanes_for(expr, target, places), cost(expr)
    scalar = work * (2 if work > 10 else 1) + len(places) + 3 / size
    accesses = sum(access_cost(place, size, target) for place in places)
    vector = (ceil_div(size, lanes) * (work + accesses) + 3) / size
    return (vector, lanes) if lanes > 1 and vector < scalar else (scalar, 1)


def _is_long(size: int, dtype: DType, lanes: int) -> bool:
    """Whether `memmove` beats a loop."""
    return size * dtype.itemsize >= (2048 if lanes > 1 and dtype.itemsize == 4 else 16)


def _label(expr: Expr, operands: Operands) -> str:
    ops = list(dict.fromkeys(term.op for term in expr.terms() if term.args))
    moves = expr.op == "arg" and any(operands[f"x{expr.value}"].strides)
    return f"{'_'.join(ops[:3]) or ('copy' if moves else 'fill')}_{type_label(expr.dtype)}"
