"""Kernels that go along some axes once or several times, totalling as they go.

The lanes of a vector lie either across a kept axis, each with its own total, or along a swept one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from aot.ir.expr import Expr, arg, call, literal, where
from aot.ir.types import BOOL, I32, is_float
from aot.lowering.program import Call
from aot.lowering.statements import Assign, Block, Element, Index, Loop, Place, Variable, element, parallelized, spans
from aot.lowering.tensors import Operands, merged_axes, regrouped
from aot.lowering.vectors import lanes_for
from aot.ops.reductions import neutral
from aot.targets import Target

_LONGEST_SUM = 1024
"""Floats are added in pieces of this many, so that rounding errors do not pile up."""


@dataclass(frozen=True)
class Sweep:
    """Expressions take the operands in order, `y` last, and then what the earlier sweeps have found."""

    term: Expr
    stores: bool = False
    """Whether the term goes to `y`."""
    kind: str | None = None
    """How the terms are totalled, if they are."""
    found: Callable[[Expr], Expr] = lambda total: total
    swept: bool = True
    """If not, the term is stored once, as a reduction's result is."""


@dataclass(frozen=True)
class _Statements:
    """What the template lays out: `before`, then `inner` inside `loops`, then `after`."""

    loops: Sequence[Loop] = ()
    before: Block | None = None
    inner: Sequence["_Statements"] = ()
    after: Block | None = None


def sweep_call(operands: Operands, axes: Sequence[int], sweeps: Sequence[Sweep], target: Target, threads: int) -> Call:
    """The operands all have the shape of `x`."""
    order = operands["x"].layout.memory_order
    kept = merged_axes(operands, [axis for axis in order if axis not in axes]) or [[]]
    swept = merged_axes(operands, [axis for axis in order if axis in axes]) or [[]]
    walked = regrouped(operands, [*kept, *swept])
    x, last_kept = walked["x"], len(kept) - 1
    along, across = x.strides[-1] == 1, x.strides[last_kept] == 1
    few = math.prod(x.shape[len(kept) :]) <= 4 and x.shape[last_kept] >= target.lanes
    preferred = [(-1, along and not few), (last_kept, across or few), (-1, along)]
    choices = ((axis, _lanes(walked, sweeps, axis, target)) for axis, fits in preferred if fits and x.shape[axis] > 2)
    axis, lanes = next(((axis, n) for axis, n in choices if n > 1), (last_kept, 1))
    plan = _Plan(walked, len(kept), axis, lanes, 1 if target.is_microcontroller else 4)
    outer = [Loop(f"i{k}", size) for k, size in enumerate(x.shape[:last_kept])]
    nests = []
    for span in spans("i", x.shape[last_kept], 1 if axis == -1 else lanes):
        at = [*(loop.index for loop in outer), span.loop.index]
        stages = [plan.stage(sweeps, position, at, span.count) for position in range(len(sweeps))]
        nests.append(_Statements(parallelized([*outer, span.loop], threads), inner=stages))
    return Call("sweeps.c.j2", operands, {"nests": nests})


def _lanes(walked: Operands, sweeps: Sequence[Sweep], axis: int, target: Target) -> int:
    if any(sweep.kind == "mul" and sweep.term.dtype.itemsize < 4 for sweep in sweeps):
        return 1  # a total in 32-bit lanes would not wrap
    exprs = [sweep.term for sweep in sweeps]
    for sweep in sweeps:
        if sweep.kind:
            total = call(sweep.kind, arg(0, sweep.term.dtype), arg(1, sweep.term.dtype))
            exprs += [sweep.found(_over_lanes(sweep.kind, _first_lanes(total, 1, sweep.kind)) if axis == -1 else total)]
    once = 1 if axis == -1 and not sweeps[-1].swept else None
    places = [element(name, tensor, [Index()], once, axis) for name, tensor in walked.items()]
    return min(lanes_for(expr, target, places) for expr in exprs)


def _over_lanes(kind: str, x: Expr) -> Expr:
    return call(f"{kind}_lanes", x)


def _first_lanes(x: Expr, count: int, kind: str) -> Expr:
    return where(call("lanes_below", literal(count, I32), dtype=BOOL), x, neutral(kind, x.dtype))


@dataclass(frozen=True)
class _Plan:
    walked: Operands
    kept: int
    """How many axes are."""
    axis: int
    """Of the lanes."""
    lanes: int
    ways: int
    """Totals that are kept side by side, so that one need not wait for another."""

    def stage(self, sweeps: Sequence[Sweep], position: int, at: list[Index], count: int | None) -> _Statements:
        sweep, shape = sweeps[position], self.walked["x"].shape[self.kept :]
        found = [Variable(f"found{k}", s.term.dtype) for k, s in enumerate(sweeps[:position])]
        if not sweep.swept:
            places = self._places(at, 1 if self.axis == -1 else count)
            return _Statements(before=Block([Assign(places[-1], sweep.term, [*places, *found])], self.lanes))

        # A last axis that fits in one vector needs no loop, and the one before it takes its part.
        whole = self.axis == -1 and len(shape) > 1 and shape[-1] <= self.lanes
        short = shape[-1] % self.lanes if whole else 0
        *outer_sizes, size = shape[:-1] if whole else shape
        step, dtype = self.lanes if self.axis == -1 and not whole else 1, sweep.term.dtype
        # Integers have no latency to hide, and gcc 12 at -O2 miscompiles their wrapping sums side by side.
        ways = self.ways if sweep.kind and is_float(dtype) and size >= 2 * self.ways * step else 1
        totals = [Variable(f"total{position}_{way}", dtype) for way in range(ways)]
        outer = [Loop(f"j{k}", trips) for k, trips in enumerate(outer_sizes)]

        def stretch(into: list[Variable], start: Index, length: int) -> list[_Statements]:
            result = []
            for span in spans("j", length, step * ways):
                assigns = []
                for way, first in enumerate(range(0, span.count or step * ways, step)):
                    rest = (span.count or step * ways) - first
                    partial = rest if rest < step else short or None
                    here = [*at, *(loop.index for loop in outer), start + span.loop.index + first]
                    places = self._places(here, partial or count)
                    assigns += self._visit(sweep, [*places, *found], len(places) - 1, into[way], partial)
                result.append(_Statements([span.loop], Block(assigns, self.lanes)))
            return result

        kind, piece = sweep.kind, _LONGEST_SUM * step * ways
        inner = [_Statements(outer, inner=stretch(totals, Index(), size))]
        if kind is None:
            return _Statements(inner=inner)
        if kind == "add" and is_float(dtype) and math.prod(outer_sizes) * size > piece:
            parts = [Variable(f"part{way}", dtype) for way in range(ways)]
            sums = [Assign(pair[0], arg(0, dtype) + arg(1, dtype), pair) for pair in zip(totals, parts, strict=True)]
            begin, end = self._start(parts, kind), Block(sums, self.lanes)
            inner = [
                _Statements([*outer, span.loop], begin, stretch(parts, span.loop.index, span.count or piece), end)
                for span in spans("piece", size, piece)
            ]
        earlier: list[Place] = [*self._places(at, count), *found]
        total = reduce(lambda a, b: call(kind, a, b), (arg(len(earlier) + way, dtype) for way in range(ways)))
        result = sweep.found(_over_lanes(kind, total) if self.axis == -1 else total)
        finish = Assign(Variable(f"found{position}", dtype), result, [*earlier, *totals], declares=True)
        return _Statements((), self._start(totals, kind), inner, Block([finish], self.lanes))

    def _places(self, at: list[Index], count: int | None) -> list[Element]:
        return [element(name, tensor, at, count, self.axis) for name, tensor in self.walked.items()]

    def _start(self, totals: list[Variable], kind: str) -> Block:
        return Block([Assign(t, literal(neutral(kind, t.dtype), t.dtype), declares=True) for t in totals], self.lanes)

    @staticmethod
    def _visit(sweep: Sweep, arguments: list[Place], y: int, total: Variable, partial: int | None) -> list[Assign]:
        assigns = [Assign(arguments[y], sweep.term, arguments)] * sweep.stores
        if sweep.kind:
            term = _first_lanes(sweep.term, partial, sweep.kind) if partial else sweep.term
            assigns.append(Assign(total, call(sweep.kind, arg(len(arguments), total.dtype), term), [*arguments, total]))
        return assigns
