"""Kernels that go along each row once or several times, and find its statistics as they go.

A row is the elements that differ only along some axes. The lanes of a vector lie either along a row, or across rows
with a total each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

from aot.ir import DType
from aot.ir.expr import Expr, arg, call, literal, where
from aot.ir.types import BOOL, I32, is_float, type_label
from aot.lowering.program import Call, Tensor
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
_CHAINS = 4
"""Floats are totalled side by side, so that one need not wait for another."""
_ALONG = -1
"""The axis of lanes that lie along a row."""


@dataclass(frozen=True)
class Reduction:
    """The expressions' arguments are the `inputs`, then the statistics, and then the `saved` term."""

    inputs: Sequence[str]
    statistics: Sequence[Statistic]
    names: Sequence[str]
    """Of the statistics, in C."""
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
    operands: Operands, axes: Sequence[int], reduction: Reduction, target: Target, threads: int, *, price: float
) -> Call:
    """The operands all have the shape of `x`. Its limits along a row are exact."""
    order = operands["x"].layout.memory_order
    kept = merged_axes(operands, [axis for axis in order if axis not in axes]) or [[]]
    reduced = merged_axes(operands, [axis for axis in order if axis in axes]) or [[]]
    walked = regrouped(operands, [*kept, *reduced])
    x, last_kept = walked["x"], len(kept) - 1
    scalar = _ReductionNest(walked, len(kept), reduction, target, price, _ALONG, 1)
    choices = (replace(scalar, axis=axis, lanes=target.lanes) for axis in _axes_for_lanes(x, last_kept, target))
    kernel = next((choice for choice in choices if choice.is_legal), scalar)

    outer = [loop_over(f"i{k}", x, k) for k in range(last_kept)]
    parts = spans("i", x.shape[last_kept], 1 if kernel.axis == _ALONG else kernel.lanes, x.limit(last_kept))
    nests = []
    for span in parts:
        loops = [*outer, span.loop]
        body = kernel.row([loop.index for loop in loops], span.count)
        nests.append(Nest(parallelized(loops, threads), body, scoped=True))
    return Call(LoopNest(nests), operands)


def _axes_for_lanes(x: Tensor, across: int, target: Target) -> list[int]:
    """The best first. Lanes follow memory, except that many short rows take one each. `across` tells rows apart."""
    along = [_ALONG] if x.strides[-1] == 1 else []
    if math.prod(x.shape[across + 1 :]) <= 4 and x.shape[across] >= target.lanes:
        axes = [across, *along]
    else:
        axes = [*along, across] if x.strides[across] == 1 else along
    return [axis for axis in axes if x.shape[axis] > 2]


def _over_lanes(kind: str, x: Expr) -> Expr:
    return call(f"{kind}_lanes", x)


def _first_lanes(x: Expr, count: Expr, kind: str) -> Expr:
    """The other lanes leave a total of this kind as it is."""
    return where(call("lanes_below", count, dtype=BOOL), x, neutral(kind, x.dtype))


@dataclass(frozen=True)
class _RunningTotal:
    result: Variable
    kind: str
    term: Expr
    chains: int
    """How many accumulators take turns."""

    def accumulators(self, stem: str) -> list[Variable]:
        return [Variable(f"{self.result.name}_{stem}{k}", self.term.dtype) for k in range(self.chains)]

    def start(self, stem: str) -> list[Assign]:
        nothing = literal(neutral(self.kind, self.term.dtype), self.term.dtype)
        return [Assign(accumulator, nothing, declares=True) for accumulator in self.accumulators(stem)]

    def add_parts(self) -> list[Assign]:
        pairs = zip(self.accumulators("acc"), self.accumulators("part"), strict=True)
        return [Assign(total, arg(0, total.dtype) + arg(1, total.dtype), [total, part]) for total, part in pairs]


class _RowLoops(NamedTuple):
    outer: list[For]
    size: int
    """Of the innermost loop, at most."""
    length: int | str
    """The same, or its limit."""
    step: int
    in_use: int | None
    """The lanes, if a last axis takes only part of a vector."""


@dataclass(frozen=True)
class _ReductionNest:
    walked: Operands
    kept: int
    """How many axes tell rows apart. They come first."""
    reduction: Reduction
    target: Target
    price: float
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
        named = zip(self.reduction.names, self.reduction.statistics, strict=True)
        return [Variable(name, statistic.term.dtype, uniform=self.row_lanes == 1) for name, statistic in named]

    @property
    def is_legal(self) -> bool:
        """Whether the target has all that these lanes need."""
        reduction, exprs = self.reduction, []
        if reduction.saved is not None and self.walked[reduction.saved_in].strides[self.axis] == 0:
            return False
        for statistic in reduction.statistics:
            if statistic.kind:
                exprs += [self._combination(statistic.kind, statistic.term.dtype), statistic.term]
            elif self.row_lanes > 1:
                exprs.append(statistic.term)
        *loads, y = (self._element(name, [Index()], None) for name in self.walked)
        if reduction.reduces and self.row_lanes == 1:
            y = Element("y", I32, Index())  # the result is scalar code, so any store will do
        else:
            exprs.append(reduction.result)
        if reduction.reduces and self.axis == _ALONG:
            y = replace(y, count=1)
        return all(lanes_for(expr, self.target, [*loads, y]) > 1 for expr in exprs)

    def _combination(self, kind: str, dtype: DType) -> Expr:
        """Has each operation that a total takes besides those of its term."""
        total = call(kind, arg(0, dtype), arg(1, dtype))
        return _over_lanes(kind, _first_lanes(total, literal(1, I32), kind)) if self.axis == _ALONG else total

    def row(self, at: list[Index], count: int | None) -> list[Statement]:
        """`count` is that of the lanes across rows that are in use, if not all."""
        body: list[Statement] = []
        rows = 1 if self.axis == _ALONG else count
        arguments = self._arguments(at, rows)
        for positions in self.reduction.passes:
            first = self.reduction.statistics[positions[0]]
            if first.kind:
                body += self._pass(self._running_totals(positions), at, count)
            else:
                formula = Assign(self.statistics[positions[0]], first.term, arguments, declares=True)
                body.append(Block([formula], self.row_lanes))
        if not self.reduction.reduces:
            return [*body, self._results(at, count)]
        return [*body, Block([Assign(self._element("y", at, rows), self.reduction.result, arguments)], self.row_lanes)]

    def _element(self, name: str, at: Sequence[Index], count: Count) -> Element:
        return element(name, self.walked[name], at, count, self.axis)

    def _arguments(self, at: Sequence[Index], count: Count) -> list[Place]:
        inputs = [self._element(name, at, count) for name in self.reduction.inputs]
        return [*inputs, *self.statistics, self._element(self.reduction.saved_in, at, count)]

    @cached_property
    def _loops(self) -> _RowLoops:
        shape, x = self.row_shape, self.walked["x"]
        loops = [loop_over(f"j{k}", x, self.kept + k) for k in range(len(shape))]
        lanes = self.lanes if self.axis == _ALONG else 1
        # A last axis that fits in one vector needs no loop, and the one before it takes its part.
        if lanes > 1 and len(shape) > 1 and shape[-1] <= lanes and not x.limit(-1):
            return _RowLoops(loops[:-2], shape[-2], loops[-2].stop, 1, shape[-1] % lanes or None)
        return _RowLoops(loops[:-1], shape[-1], loops[-1].stop, lanes, None)

    def _unroll_factor(self, exprs: Sequence[Expr]) -> int:
        size = self._loops.size
        if self.lanes > 1 or not size:
            return 1
        return unroll_factor(exprs, size, self.walked["x"].layout.size, self.target, self.price)

    def _results(self, at: list[Index], count: int | None) -> Nest:
        loops, result, nests = self._loops, self.reduction.result, []
        for trip in trips("j", loops.length, loops.step, self._unroll_factor([result])):
            assigns, in_use = [], trip.count or loops.in_use or count
            for first in trip.offsets:
                here = [*at, *(loop.index for loop in loops.outer), trip.loop.index + first]
                assigns.append(Assign(self._element("y", here, in_use), result, self._arguments(here, in_use)))
            pairs = [assigns[first : first + 2] for first in range(0, len(assigns), 2)]
            nests.append(Nest([trip.loop], [Block(pair, self.lanes, loads_first=len(pair) > 1) for pair in pairs]))
        return Nest(loops.outer, nests)

    def _running_totals(self, positions: Sequence[int]) -> list[_RunningTotal]:
        members = [(self.statistics[position], self.reduction.statistics[position]) for position in positions]
        # Integers have no latency to hide, and gcc 12 at -O2 miscompiles their wrapping sums side by side.
        floats = all(is_float(each.term.dtype) for _, each in members)
        is_long = self._loops.size >= 2 * _CHAINS * self._loops.step
        chains = _CHAINS if floats and is_long and not self.target.is_microcontroller else 1
        return [_RunningTotal(result, each.kind, each.term, chains) for result, each in members if each.kind]

    def _pass(self, totals: Sequence[_RunningTotal], at: list[Index], count: int | None) -> list[Statement]:
        """Goes along a row once, and finds these totals."""
        routines = [routine for total in totals if (routine := self._routine(total, at))]
        if len(routines) == len(totals):
            return [*routines]
        loops = self._loops
        at = [*at, *(loop.index for loop in loops.outer)]
        body: list[Statement] = [self._start(totals, "acc")]
        piece = _LONGEST_SUM * loops.step * totals[0].chains
        adds_floats = all(total.kind == "add" and is_float(total.term.dtype) for total in totals)
        if adds_floats and math.prod(self.row_shape[: len(loops.outer) + 1]) > piece:
            added = Block([assign for total in totals for assign in total.add_parts()], self.lanes)
            for trip in trips("piece", loops.length, piece, 1):
                nests = self._accumulate(totals, "part", [*at, trip.loop.index], trip.count or piece, count)
                body.append(Nest([*loops.outer, trip.loop], [self._start(totals, "part"), *nests, added], scoped=True))
        else:
            body.append(Nest(loops.outer, self._accumulate(totals, "acc", [*at, Index()], loops.length, count)))
        return [*body, Block([self._finish(total) for total in totals], self.lanes)]

    def _start(self, totals: Sequence[_RunningTotal], stem: str) -> Block:
        return Block([assign for total in totals for assign in total.start(stem)], self.lanes)

    def _accumulate(
        self, totals: Sequence[_RunningTotal], stem: str, start: list[Index], length: int | str, count: int | None
    ) -> list[Nest]:
        """The innermost loops, which take `length` elements from `start` on into the accumulators called `stem`."""
        terms, chains = [total.term for total in totals], totals[0].chains
        factor = max(chains, self._unroll_factor(terms))
        inlines = is_worth_inlining(terms, self.walked["x"].layout.size, self.price)
        nests = []
        for trip in trips("j", length, self._loops.step, factor):
            assigns = []
            for k, first in enumerate(trip.offsets):
                into = [total.accumulators(stem)[k % chains] for total in totals]
                here = [*start[:-1], start[-1] + trip.loop.index + first]
                assigns += self._visit(totals, into, here, trip.count or self._loops.in_use, count)
            nests.append(Nest([trip.loop], [Block(assigns, self.lanes, loads_first=factor > chains, inlines=inlines)]))
        return nests

    def _visit(
        self, totals: Sequence[_RunningTotal], into: Sequence[Variable], at: list[Index], tail: Count, count: int | None
    ) -> list[Assign]:
        """Takes in one element or vector. Along a row, a last vector has only `tail` lanes that count."""
        arguments, saved = self._arguments(at, tail or count), self.reduction.saved
        assigns = []
        for total, accumulator in zip(totals, into, strict=True):
            places, term = [*arguments, accumulator], total.term
            if isinstance(tail, str):
                term = _first_lanes(term, arg(len(places), I32), total.kind)
                places.append(Variable(tail, I32, uniform=True))
            elif tail:
                term = _first_lanes(term, literal(tail, I32), total.kind)
            combined = call(total.kind, arg(len(arguments), accumulator.dtype), term)
            assigns.append(Assign(accumulator, combined, places))
        # The store comes last, as `y` may have the place of an input.
        if saved is not None and any(saved in total.term.terms() for total in totals):
            assigns.append(Assign(arguments[-1], saved, arguments))
        return assigns

    def _finish(self, total: _RunningTotal) -> Assign:
        result = reduce(lambda a, b: call(total.kind, a, b), (arg(k, total.term.dtype) for k in range(total.chains)))
        if self.axis == _ALONG and self.lanes > 1:
            result = _over_lanes(total.kind, result)
        return Assign(total.result, result, total.accumulators("acc"), declares=True)

    def _routine(self, total: _RunningTotal, at: list[Index]) -> Invoke | None:
        """A call that finds the total, if the target has a function for the elements themselves or their squares."""
        x, size = self._element("x", at, None), self.row_shape[-1]
        is_one_run = len(self.row_shape) == 1 and x.step == 1 and not self.walked["x"].limit(-1)
        if not is_one_run or size < _SHORTEST_FOR_A_ROUTINE or self.row_lanes > 1 or total.term.dtype.itemsize > 4:
            return None
        plain = arg(self.reduction.inputs.index("x"), x.dtype).cast(total.term.dtype)
        suffix = {plain: "", plain * plain: "_squares"}.get(total.term)
        name = f"aot_row_{total.kind}{suffix}_{type_label(x.dtype)}"
        if suffix is None or not offers(self.target, name):
            return None
        return Invoke(name, [x, size], total.result)
