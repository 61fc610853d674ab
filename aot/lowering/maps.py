"""The loop nest that computes an expression for each element. Copies and fills are its simplest cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from aot.ir.expr import Expr, arg
from aot.ir.types import I8, U8, type_label
from aot.lowering.labels import map_label
from aot.lowering.program import Call, Limit, Tensor
from aot.lowering.rows import Row
from aot.lowering.statements import (
    ROWS,
    Element,
    For,
    Index,
    Invoke,
    LoopNest,
    Nest,
    element,
    loop_over,
    parallelized,
)
from aot.lowering.tables import Tables
from aot.lowering.tensors import Operands, merged_axes, overwritable, read_by_row, regrouped, row_wise
from aot.lowering.transposes import transposition
from aot.lowering.unrolling import cost
from aot.lowering.vectors import access_cost, lanes_for, lookup_cost
from aot.rounding import ceil_div
from aot.targets import Target
from aot.targets.definitions import offers

_SHORTEST_FOR_A_ROUTINE = 32
"""Bytes."""


def copy_call(
    source: Tensor, destination: Tensor, target: Target, threads: int = 1, *, price: float = math.inf
) -> Call:
    return map_call(arg(0, source.dtype), [source], destination, target, threads, price=price)


def map_call(
    expr: Expr, inputs: list[Tensor], y: Tensor, target: Target, threads: int = 1, *, price: float = math.inf
) -> Call:
    names = [f"x{position}" for position in range(len(inputs))]
    operands = {name: tensor.broadcast(y.shape) for name, tensor in zip(names, inputs, strict=True)} | {"y": y}
    tables = Tables()
    plan = _Map(tables.bound(expr), tables.operands, target, threads, price)
    call = plan.call(operands)
    call.in_place = overwritable(operands, names)
    by_rows = partial(replace(plan, threads=1).call, takes_rows=True)
    call.row_wise = row_wise(operands, read_by_row(operands, names), by_rows)
    return call


@dataclass(frozen=True)
class _Map:
    expr: Expr
    tables: Operands
    target: Target
    threads: int
    price: float

    def call(self, operands: Operands, *, takes_rows: bool = False) -> Call:
        fixed = [[0], [1]] if takes_rows else []
        order = [axis for axis in operands["y"].layout.memory_order if [axis] not in fixed]
        groups = merged_axes(operands, order) or [[]]

        def walk(inner: Sequence[list[int]]) -> tuple[Operands, list[For]]:
            """The operands with some groups of axes innermost, and the loops over the others."""
            walked = regrouped(operands, [*fixed, *(group for group in groups if group not in inner), *inner])
            y = walked["y"]
            outer = range(len(y.shape) - len(inner))
            return walked, [ROWS if takes_rows and axis == 1 else loop_over(f"i{axis}", y, axis) for axis in outer]

        def finished(nest: Nest, label: str) -> Call:
            return Call(LoopNest([nest]), self.tables | operands, takes_rows=takes_rows, label=label)

        for group in groups[:-1] if self.expr.op == "arg" else []:
            walked, loops = walk([group, groups[-1]])
            if squares := transposition(f"x{self.expr.value}", walked, [loop.index for loop in loops], self.target):
                nest = Nest(parallelized(loops, self.threads), squares)
                return finished(nest, f"transpose_{type_label(self.expr.dtype)}")

        # The last axis in memory is the one to go along, unless it is short, or no vector or cache cares.
        short = math.prod(operands["y"].shape[axis] for axis in groups[-1]) < max(self.target.lanes, 4)
        any_order = short or (self.target.is_microcontroller and self.target.lanes == 1 and self.expr.op != "arg")
        choices = [walk([group]) for group in reversed(groups[-3 if any_order else -1 :])]
        (_, lanes), best = min((self._cheapest(walked), k) for k, (walked, _) in enumerate(choices))
        return finished(self._nest(*choices[best], lanes), map_label(self.expr, operands))

    def _cheapest(self, walked: Operands) -> tuple[float, int]:
        """About how many instructions an element takes along the last axis, and with how many lanes."""
        places = [element(name, tensor, [Index()]) for name, tensor in walked.items()]
        size, lanes, work = walked["y"].shape[-1], lanes_for(self.expr, self.target, places), cost(self.expr)
        hoisted = sum(place.step == 0 for place in places) if self.target.is_microcontroller else 0
        scalar = work * (2 if work > 10 else 1) + len(places) - 2 * hoisted + 3 / size
        if self.target.is_microcontroller:  # offsets must be short enough to be part of an instruction
            scalar += 6 / size + sum(not 0 <= place.step * place.dtype.itemsize <= 1024 for place in places)
        if lanes == 1 or (size == 1 and self.target.is_microcontroller):
            return scalar, 1
        accesses = sum(access_cost(place, size, self.target) for place in places)
        lookups = sum(lookup_cost(term, lanes, self.target) for term in self.expr.terms() if term.op == "lookup")
        vector = (ceil_div(size, lanes) * (work + accesses + lookups) + 3) / size
        return (vector, lanes) if vector < scalar else (scalar, 1)

    def _nest(self, walked: Operands, loops: list[For], lanes: int) -> Nest:
        *outer, size = walked["y"].shape
        indices = [loop.index for loop in loops]
        starts = [element(name, tensor, indices) for name, tensor in walked.items()]
        limit = walked["y"].limit(-1)
        if routine := self._routine(starts, size, lanes, limit):
            return Nest(loops, [routine])
        if not limit and (words := self._words(starts, size)):
            return Nest(loops, words)

        across = math.prod(outer) >= self.threads
        row = Row(self.expr, starts, size, walked["y"].layout.size, len(loops), self.target, self.price)
        body = row.statements(lanes, limit, 1 if across else self.threads)
        return Nest(parallelized(loops, self.threads if across else 1), body)

    def _words(self, starts: Sequence[Element], size: int) -> list[Invoke]:
        """A short run of narrow elements is copied a word at a time."""
        y = starts[-1]
        each = 4 // y.dtype.itemsize
        if self.expr.op != "arg" or each < 2 or size % each or any(place.step != 1 for place in starts):
            return []
        if not offers(self.target, "aot_copy_word"):
            return []
        pair = (y, starts[self.expr.value])
        return [
            Invoke("aot_copy_word", [replace(place, index=place.index + first) for place in pair])
            for first in range(0, size, each)
        ]

    def _repeated_byte(self, starts: Sequence[Element]) -> int | str | None:
        if self.expr.op == "literal":
            parts = set(self.expr.value.tobytes())
            return parts.pop() if len(parts) == 1 else None
        x = starts[self.expr.value] if self.expr.op == "arg" else None
        return f"{x.pointer}[{x.index}]" if x and x.step == 0 and x.dtype in (I8, U8) else None

    def _routine(self, starts: Sequence[Element], size: int, lanes: int, limit: Limit | None) -> Invoke | None:
        """A call that does a whole run of neighbouring elements, if it beats a loop."""
        expr, y = self.expr, starts[-1]
        length = size * y.dtype.itemsize
        if y.step != 1 or length < _SHORTEST_FOR_A_ROUTINE:
            return None
        amount = f"{limit} * {y.dtype.itemsize}" if limit else length
        if (byte := self._repeated_byte(starts)) is not None and offers(self.target, "aot_fill_bytes"):
            return Invoke("aot_fill_bytes", [y, byte, amount])
        if any(place.step != 1 for place in starts):
            return None
        if expr.op == "arg" and offers(self.target, "aot_copy_bytes"):
            return Invoke("aot_copy_bytes", [y, starts[expr.value], amount])
        if expr.op == "arg" and (lanes == 1 or y.dtype.itemsize < 4 or length >= 2048):
            return Invoke("memmove", [y, starts[expr.value], f"(size_t){amount}" if limit else length])
        translates = expr.op == "lookup" and length == size and starts[0].dtype in (I8, U8)
        if translates and expr.args[0] is arg(0, starts[0].dtype).cast(U8) and offers(self.target, "aot_lookup_bytes"):
            return Invoke("aot_lookup_bytes", [y, starts[0], expr.value.pointer, amount])
        return None
