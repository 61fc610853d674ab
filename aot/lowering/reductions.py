"""Kernels that go along each row once or several times, and find its statistics as they go.

A row is the elements that differ only along some axes. The lanes of a vector lie either along a row, or across rows
with a total each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from aot.ir.expr import Expr, arg, call, literal, where
from aot.ir.types import BOOL, I32, is_float, type_label
from aot.lowering.program import Call
from aot.lowering.statements import (
    Assign,
    Block,
    Count,
    Element,
    For,
    Index,
    Invoke,
    LoopNest,
    Nest,
    Place,
    Statement,
    Variable,
    element,
    loop_over,
    parallelized,
    spans,
)
from aot.lowering.tensors import Operands, merged_axes, regrouped
from aot.lowering.unrolling import is_worth_inlining, trips, unroll_factor
from aot.lowering.vectors import lanes_for
from aot.ops.reductions import Statistic, neutral
from aot.targets import Target
from aot.targets.definitions import offers

_LONGEST_SUM = 1024
"""Floats are added in pieces of this many, so that rounding errors do not pile up."""
_SHORTEST_FOR_A_ROUTINE = 16
_ALONG = -1


@dataclass(frozen=True)
class Reduction:
    """The expressions' arguments are the `inputs`, then the statistics, and then the `saved` term."""

    inputs: Sequence[str]
    statistics: Sequence[Statistic]
    result: Expr
    reduces: bool = False
    """Whether `y` takes one result for each row."""
    saved: Expr | None = None
    """A costly term, which the first total that needs it leaves in `saved_in`."""
    saved_in: str = "y"

    def first_total_with(self, term: Expr) -> int:
        return next(k for k, each in enumerate(self.statistics) if each.kind and term in each.term.terms())

    def saving(self, term: Expr, operand: str) -> "Reduction":
        first = self.first_total_with(term)
        loaded = arg(len(self.inputs) + len(self.statistics), term.dtype)

        def later(expr: Expr) -> Expr:
            return expr.transform(lambda part: loaded if part is term else None)

        rest = [replace(each, term=later(each.term)) for each in self.statistics[first + 1 :]]
        statistics = [*self.statistics[: first + 1], *rest]
        return replace(self, statistics=statistics, result=later(self.result), saved=term, saved_in=operand)

    @property
    def passes(self) -> list[list[int]]:
        """The statistics that are found together: one formula, or totals that do not depend on one another."""
        groups: list[list[int]] = []
        for position, statistic in enumerate(self.statistics):
            needed = {term.value - len(self.inputs) for term in statistic.term.terms() if term.op == "arg"}
            independent = groups and not needed & {*groups[-1], len(self.statistics)}
            if independent and statistic.kind and self.statistics[groups[-1][0]].kind:
                groups[-1].append(position)
            else:
                groups.append([position])
        return groups


def reduction_call(
    operands: Operands, axes: Sequence[int], reduction: Reduction, target: Target, threads: int, *, unrolls: bool
) -> Call:
    """The operands all have the shape of `x`. Its limits along a row are exact."""
    order = operands["x"].layout.memory_order
    kept = merged_axes(operands, [axis for axis in order if axis not in axes]) or [[]]
    reduced = merged_axes(operands, [axis for axis in order if axis in axes]) or [[]]
    walked = regrouped(operands, [*kept, *reduced])
    x, last_kept = walked["x"], len(kept) - 1
    along, across = x.strides[-1] == 1, x.strides[last_kept] == 1
    few = math.prod(x.shape[len(kept) :]) <= 4 and x.shape[last_kept] >= target.lanes
    preferred = [(_ALONG, along and not few), (last_kept, across or few), (_ALONG, along)]
    scalar = _ReductionNest(walked, len(kept), reduction, target, unrolls, _ALONG, 1)
    choices = (replace(scalar, axis=axis, lanes=target.lanes) for axis, fits in preferred if fits and x.shape[axis] > 2)
    kernel = next((choice for choice in choices if choice.is_legal), scalar)

    outer = [loop_over(f"i{k}", x, k) for k in range(last_kept)]
    parts = spans("i", x.shape[last_kept], 1 if kernel.axis == _ALONG else kernel.lanes, x.limit(last_kept))
    nests = []
    for span in parts:
        loops = [*outer, span.loop]
        body = kernel.row([loop.index for loop in loops], span.count)
        nests.append(Nest(parallelized(loops, threads), body, scoped=len(parts) > 1))
    return Call(LoopNest(nests), operands)


def _over_lanes(kind: str, x: Expr) -> Expr:
    return call(f"{kind}_lanes", x)


def _first_lanes(x: Expr, count: Expr, kind: str) -> Expr:
    return where(call("lanes_below", count, dtype=BOOL), x, neutral(kind, x.dtype))


@dataclass(frozen=True)
class _RunningTotal:
    position: int
    kind: str
    term: Expr

    def accumulators(self, stem: str, count: int) -> list[Variable]:
        return [Variable(f"{stem}{self.position}_{k}", self.term.dtype) for k in range(count)]

    def start(self, accumulator: Variable) -> Assign:
        return Assign(accumulator, literal(neutral(self.kind, self.term.dtype), self.term.dtype), declares=True)


@dataclass(frozen=True)
class _ReductionNest:
    walked: Operands
    kept: int
    """How many axes tell rows apart. They come first."""
    reduction: Reduction
    target: Target
    unrolls: bool
    axis: int
    """Of the lanes."""
    lanes: int

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.walked["x"].shape[self.kept :]

    @cached_property
    def row_lanes(self) -> int:
        """Of the statistics. With lanes along a row, only a large core's vectors are as quick at them as scalars."""
        floats = all(is_float(statistic.term.dtype) for statistic in self.reduction.statistics)
        return self.lanes if self.axis != _ALONG or (floats and not self.target.is_microcontroller) else 1

    @cached_property
    def statistics(self) -> list[Variable]:
        terms = enumerate(statistic.term for statistic in self.reduction.statistics)
        return [Variable(f"statistic{k}", term.dtype, uniform=self.row_lanes == 1) for k, term in terms]

    @property
    def is_legal(self) -> bool:
        """Whether the target has all that these lanes need."""
        reduction, exprs = self.reduction, []
        for statistic in reduction.statistics:
            kind, term = statistic.kind, statistic.term
            if kind:
                total = call(kind, arg(0, term.dtype), arg(1, term.dtype))
                exprs.append(
                    _over_lanes(kind, _first_lanes(total, literal(1, I32), kind)) if self.axis == _ALONG else total
                )
            if kind or self.row_lanes > 1:
                exprs.append(term)
        places = [element(name, tensor, [Index()], None, self.axis) for name, tensor in self.walked.items()]
        *loads, y = places
        if reduction.saved is not None and self.walked[reduction.saved_in].strides[self.axis] == 0:
            return False
        if reduction.reduces and self.row_lanes == 1:
            y = Element("y", I32, Index())
        else:
            exprs.append(reduction.result)
        y = replace(y, count=1) if reduction.reduces and self.axis == _ALONG else y
        return all(lanes_for(expr, self.target, [*loads, y]) > 1 for expr in exprs)

    def row(self, at: list[Index], count: int | None) -> list[Statement]:
        """`count` is that of the lanes across rows that are in use, if not all."""
        body: list[Statement] = []
        once = self._arguments(at, 1 if self.axis == _ALONG else count)
        for group in self.reduction.passes:
            members = {position: self.reduction.statistics[position] for position in group}
            totals = [_RunningTotal(position, each.kind, each.term) for position, each in members.items() if each.kind]
            if totals:
                body += self._totals(totals, at, count)
            else:
                assigns = [Assign(self.statistics[k], each.term, once, declares=True) for k, each in members.items()]
                body.append(Block(assigns, self.row_lanes))
        if self.reduction.reduces:
            y = self._element("y", at, 1 if self.axis == _ALONG else count)
            return [*body, Block([Assign(y, self.reduction.result, once)], self.row_lanes)]
        return [*body, self._results(at, count)]

    def _element(self, name: str, at: Sequence[Index], count: Count) -> Element:
        return element(name, self.walked[name], at, count, self.axis)

    def _arguments(self, at: Sequence[Index], count: Count) -> list[Place]:
        inputs = [self._element(name, at, count) for name in self.reduction.inputs]
        return [*inputs, *self.statistics, self._element(self.reduction.saved_in, at, count)]

    @property
    def _inner_axes(self) -> tuple[list[For], int, int, int | None]:
        """The outer loops of a row, the innermost one's size and step, and the lanes in use if they are always few."""
        shape, x = self.row_shape, self.walked["x"]
        # A last axis that fits in one vector needs no loop, and the one before it takes its part.
        whole = (
            self.axis == _ALONG and self.lanes > 1 and len(shape) > 1 and shape[-1] <= self.lanes and not x.limit(-1)
        )
        *outer, size = shape[:-1] if whole else shape
        step = self.lanes if self.axis == _ALONG and not whole else 1
        loops = [loop_over(f"j{k}", x, self.kept + k) for k in range(len(outer))]
        return loops, size, step, shape[-1] % self.lanes if whole else None

    @property
    def _length(self) -> int | str:
        """Of the innermost loop of a row."""
        return loop_over("j", self.walked["x"], self.kept + len(self._inner_axes[0])).stop

    def _unroll_factor(self, exprs: Sequence[Expr], size: int) -> int:
        unrolls = self.unrolls and self.lanes == 1 and size > 0
        return unroll_factor(exprs, size, self.walked["x"].layout.size, self.target) if unrolls else 1

    def _results(self, at: list[Index], count: int | None) -> Nest:
        outer, size, step, few = self._inner_axes
        result, nests = self.reduction.result, []
        for trip in trips("j", self._length, step, self._unroll_factor([result], size)):
            assigns = []
            for first in trip.offsets:
                here, lanes = (
                    [*at, *(loop.index for loop in outer), trip.loop.index + first],
                    trip.count or few or count,
                )
                assigns.append(Assign(self._element("y", here, lanes), result, self._arguments(here, lanes)))
            pairs = [assigns[first : first + 2] for first in range(0, len(assigns), 2)]
            nests.append(Nest([trip.loop], [Block(pair, self.lanes, loads_first=len(pair) > 1) for pair in pairs]))
        return Nest(outer, nests)

    def _totals(self, totals: Sequence[_RunningTotal], at: list[Index], count: int | None) -> list[Statement]:
        routines = [self._routine(total, at) for total in totals]
        if all(routines):
            return [statement for routine in routines for statement in routine]
        outer, size, step, _ = self._inner_axes
        floats = all(is_float(total.term.dtype) for total in totals)
        # Floats are totalled side by side, so that one need not wait for another. Integers have no latency to hide,
        # and gcc 12 at -O2 miscompiles their wrapping sums side by side.
        chains = 4 if floats and not self.target.is_microcontroller and size >= 8 * step else 1
        factor = max(chains, self._unroll_factor([total.term for total in totals], size))
        inlines = self.unrolls and is_worth_inlining([total.term for total in totals], self.walked["x"].layout.size)
        at = [*at, *(loop.index for loop in outer)]

        def started(stem: str) -> Block:
            return Block(
                [total.start(each) for total in totals for each in total.accumulators(stem, chains)], self.lanes
            )

        def stretch(stem: str, start: Index, length: int | str) -> list[Statement]:
            nests: list[Statement] = []
            for trip in trips("j", length, step, factor):
                assigns = []
                for k, first in enumerate(trip.offsets):
                    into = [total.accumulators(stem, chains)[k % chains] for total in totals]
                    assigns += self._visit(totals, into, [*at, start + trip.loop.index + first], trip.count, count)
                nests.append(
                    Nest([trip.loop], [Block(assigns, self.lanes, loads_first=factor > chains, inlines=inlines)])
                )
            return nests

        piece = _LONGEST_SUM * step * chains
        loops: list[Statement] = [Nest(outer, stretch("total", Index(), self._length))]
        if floats and all(t.kind == "add" for t in totals) and math.prod(self.row_shape[: len(outer) + 1]) > piece:
            pairs = [p for t in totals for p in zip(t.accumulators("total", chains), t.accumulators("part", chains))]  # noqa: B905
            added = Block([Assign(a, arg(0, a.dtype) + arg(1, a.dtype), [a, b]) for a, b in pairs], self.lanes)
            loops = []
            for trip in trips("piece", self._length, piece, 1):
                body = [started("part"), *stretch("part", trip.loop.index, trip.count or piece), added]
                loops.append(Nest([*outer, trip.loop], body, scoped=True))
        return [started("total"), *loops, Block([self._finish(total, chains) for total in totals], self.lanes)]

    def _visit(
        self, totals: Sequence[_RunningTotal], into: Sequence[Variable], at: list[Index], tail: Count, count: int | None
    ) -> list[Assign]:
        partial = tail or self._inner_axes[3]
        arguments, saved = self._arguments(at, partial or count), self.reduction.saved
        assigns = []
        for total, accumulator in zip(totals, into, strict=True):
            places, term = [*arguments, accumulator], total.term
            if isinstance(partial, str):
                term = _first_lanes(term, arg(len(places), I32), total.kind)
                places.append(Variable(partial, I32, uniform=True))
            elif partial:
                term = _first_lanes(term, literal(partial, I32), total.kind)
            combined = call(total.kind, arg(len(arguments), accumulator.dtype), term)
            assigns.append(Assign(accumulator, combined, places))
        # The store comes last, as `y` may have the place of an input.
        if saved is not None and any(saved in total.term.terms() for total in totals):
            assigns.append(Assign(arguments[-1], saved, arguments))
        return assigns

    def _finish(self, total: _RunningTotal, chains: int) -> Assign:
        result = reduce(lambda a, b: call(total.kind, a, b), (arg(k, total.term.dtype) for k in range(chains)))
        if self.axis == _ALONG and self.lanes > 1:
            result = _over_lanes(total.kind, result)
        return Assign(self.statistics[total.position], result, total.accumulators("total", chains), declares=True)

    def _routine(self, total: _RunningTotal, at: list[Index]) -> list[Statement]:
        """A call that finds the total, if the target has a function for the elements themselves or their squares."""
        x, size = self._element("x", at, None), self.row_shape[-1]
        plain = arg(self.reduction.inputs.index("x"), x.dtype).cast(total.term.dtype)
        suffix = {plain: "", plain * plain: "_squares"}.get(total.term)
        name = f"aot_row_{total.kind}{suffix}_{type_label(x.dtype)}"
        fits = self.row_lanes == 1 and len(self.row_shape) == x.step == 1 and size >= _SHORTEST_FOR_A_ROUTINE
        fits = fits and not self.walked["x"].limit(-1)
        if not fits or total.term.dtype.itemsize > 4 or suffix is None or not offers(self.target, name):
            return []
        return [Invoke(name, [x, size], self.statistics[total.position])]
