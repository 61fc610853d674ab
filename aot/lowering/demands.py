"""Finds how much of each value is needed, in terms of sizes that are known only at run time.

A `corner` needs its operand only up to its extents, and the axis mappings carry that back through the graph. Kernels
may skip what lies past a demand, or leave anything there. So they need not stop exactly at one, nor heed it at all.

A node that works along an axis whose rest has no effect, such as the zeros in a sum, has a *stop*. Its kernel must
read nothing past that.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from typing import Any

from aot import ops
from aot.intervals import expr_range, span
from aot.ir import Graph, Node, Value
from aot.ir.expr import Expr, arg, call, clamp
from aot.ir.types import I64
from aot.ops.reductions import neutral


@dataclass(frozen=True)
class Line:
    """`floor(slope * extent + offset)`."""

    extent: Value
    slope: Fraction = Fraction(1)
    offset: Fraction = Fraction(0)


@dataclass(frozen=True)
class Prefix:
    """A number of entries at the start of an axis: the largest of some lines."""

    lines: tuple[Line, ...]

    @staticmethod
    def of(extent: Value) -> "Prefix":
        return Prefix((Line(extent),))

    def __or__(self, other: "Prefix") -> "Prefix":
        highest: dict[tuple[Value, Fraction], Line] = {}
        for line in (*self.lines, *other.lines):
            key = line.extent, line.slope
            highest[key] = max(highest.get(key, line), line, key=lambda each: each.offset)
        return Prefix(tuple(highest.values()))

    @property
    def extents(self) -> list[Value]:
        return [line.extent for line in self.lines]

    def is_within(self, extent: Value) -> bool:
        """Whether it never passes this extent."""
        return all(line.extent is extent and line.slope <= 1 and line.offset < 1 for line in self.lines)

    def through(self, along: ops.Along) -> "Prefix":
        """At least what so many results need of an input."""
        window, parts = along.window, along.upsampling
        last = window.reach - window.stride - window.before + parts - 1

        def moved(line: Line) -> Line:
            return Line(line.extent, line.slope * window.stride / parts, (line.offset * window.stride + last) / parts)

        return Prefix(tuple(map(moved, self.lines)))

    def formula(self, size: int) -> Expr:
        """Of its `extents`, for an axis of this size."""
        result = None
        for position, line in enumerate(self.lines):
            term, divisor = arg(position, I64), math.lcm(line.slope.denominator, line.offset.denominator)
            term = term * int(line.slope * divisor) if line.slope * divisor != 1 else term
            term = term + int(line.offset * divisor) if line.offset else term
            term = term / divisor if divisor > 1 else term
            result = term if result is None else call("max", result, term)
        assert result is not None
        return clamp(result, 0, size)


Demand = Mapping[int, Prefix]
"""By axis. Any other axis is needed whole."""


@dataclass
class Demands:
    values: dict[Value, Demand] = field(default_factory=dict)
    stops: dict[Node, Demand] = field(default_factory=dict)
    """By the axis of the node's first operand."""

    def of(self, value: Value) -> Demand:
        return self.values.get(value, {})


def demand_of(extents: Mapping[int, Value]) -> Demand:
    return {axis: Prefix.of(extent) for axis, extent in extents.items()}


def with_extents_first(graph: Graph) -> Graph:
    """The same graph, in an order that knows each extent before as many nodes as it can."""
    extents = {x for node in graph.nodes for x in _extents_read(node)}
    early = tuple(x for node in graph.nodes for x in node.outputs if x in extents)
    return replace(graph, early=early) if early else graph


def _extents_read(node: Node) -> Sequence[Value]:
    if isinstance(node, ops.WithExtents):
        return list(node.extents.values())
    return [x for x in node.inputs if x.type == ops.EXTENT] if isinstance(node, ops.Insert | ops.Loop | ops.If) else []


def find_demands(graph: Graph, wanted: Sequence[Demand] = ()) -> Demands:
    """`wanted` is for the graph's outputs, which by default are needed whole."""
    found = Demands()
    if not any(wanted) and not any(map(_extents_read, graph.all_nodes())):
        return found
    positions: dict[Node | None, int] = {node: position for position, node in enumerate(graph.nodes)}

    def ask(value: Value, demand: Demand) -> None:
        """An axis keeps a prefix only if every reader has one, whose extents are computed before the value."""

        def is_known(prefix: Prefix) -> bool:
            return not value.node or all(positions.get(x.node, -1) < positions[value.node] for x in prefix.extents)

        known = {axis: prefix for axis, prefix in demand.items() if is_known(prefix)}
        found.values[value] = _union(found.values.get(value, known), known)

    for position, value in enumerate(graph.outputs):
        ask(value, wanted[position] if wanted else {})
    for node in reversed(graph.nodes):
        if isinstance(node, ops.Pack):
            found.values[node.output] = demand_of(node.extents) if node.is_packed else {}
        elif not _takes_any_operands(node):
            found.values.update({value: {} for value in node.outputs})
        elif isinstance(node, ops.Gather):
            found.values[node.output] = _with_indices_checked(node, found.of(node.output))
        if stops := _stops(node, found):
            found.stops[node] = stops
        for value, demand in zip(node.inputs, _operand_demands(node, found), strict=True):
            ask(value, demand)
    return found


def region_demands(node: ops.Loop | ops.If, found: Demands) -> list[Demand]:
    """For the outputs of its regions."""
    results = [found.of(value) for value in node.outputs]
    if isinstance(node, ops.If):
        return results
    rows = [{axis - 1: prefix for axis, prefix in demand.items() if axis} for demand in results[node.carried :]]
    whole: list[Demand] = [{}] * (1 + node.carried)  # the condition and the carried values
    return [*whole, *rows]


def _takes_any_operands(node: Node) -> bool:
    """Whether it is safe on what lies past a demand. A table may be only as long as the true operands need."""
    if isinstance(node, ops.ReduceMap):
        formulas = [node.result, *(statistic.term for statistic in node.statistics)]
    else:
        formulas = [formula] if (formula := ops.formula_of(node)) is not None else []
    for term in (term for formula in formulas for term in formula.terms() if term.op == "lookup"):
        low, high = expr_range(term.args[0])
        if low < 0 or high >= len(term.value.entries):
            return False
    return not isinstance(node, ops.RegionPool | ops.Custom)


def _with_indices_checked(node: ops.Gather, demand: Demand) -> Demand:
    """An index that may be out of range must be read, so that it fails the run."""
    (x, indices), first = node.inputs, node.axis
    low, high = span(indices)
    if -x.shape[first] <= low and high < x.shape[first]:
        return demand
    kept = {axis: prefix for axis, prefix in demand.items() if not first <= axis < first + indices.rank}
    for axis in range(indices.rank):
        if first + axis in demand and x.shape[first] and (used := _filled_past(indices, axis, 0)):
            kept[first + axis] = demand[first + axis] | used
    return kept


def _filled_past(x: Value, axis: int, fill: Any) -> Prefix | None:
    """From where on an axis holds nothing but `fill`."""
    slope = 1
    while view := x.made_by(ops.View):
        along = (view.follows(axis) or {}).get(0)
        if not along or (along.window.size, along.window.stride, along.window.before) != (1, 1, 0):
            return None
        x, axis, slope = view.inputs[0], along.axis, slope * along.upsampling
    corner = x.made_by(ops.Corner)
    if not corner or axis not in corner.axes or corner.inputs[1].data is None or corner.inputs[1].data != fill:
        return None
    return Prefix((Line(corner.extents[axis], Fraction(slope)),))


def _stops(node: Node, found: Demands) -> Demand:
    if not node.inputs:
        return {}
    x, stops = node.inputs[0], dict[int, Prefix | None]()
    match node:
        case ops.Reduce() if not node.kind.startswith("arg"):
            stops = {axis: _filled_past(x, axis, neutral(node.kind, x.dtype)) for axis in node.axes}
        case ops.Softmax():
            used, wanted = _filled_past(x, node.axis, -math.inf), found.of(node.output).get(node.axis)
            stops = {node.axis: used and wanted and used | wanted}
        case ops.MatMul():
            left, right = _filled_past(x, x.rank - 1, 0), _filled_past(node.inputs[1], x.rank - 2, 0)
            stops = {x.rank - 1: left and right and left | right}
        case ops.Gather():
            stops = {node.axis: _filled_past(x, node.axis, 0)}
    return {axis: prefix for axis, prefix in stops.items() if prefix}


def _operand_demands(node: Node, found: Demands) -> list[dict[int, Prefix]]:
    if isinstance(node, ops.Loop | ops.If):
        return _through_regions(node, found)
    assert isinstance(node, ops.Primitive)
    demands: list[dict[int, Prefix]] = [{} for _ in node.inputs]
    wanted = found.of(node.output) if len(node.outputs) == 1 else {}
    for axis, prefix in wanted.items():
        for position, along in (node.follows(axis) or {}).items():
            demands[position][along.axis] = prefix.through(along)
    for axis, prefix in found.stops.get(node, {}).items():
        demands[0][axis] = prefix
        if isinstance(node, ops.MatMul):
            demands[1][axis - 1] = prefix
    if isinstance(node, ops.Corner | ops.Pack):
        demands[0] |= demand_of(node.extents)
    elif isinstance(node, ops.Insert):
        demands[1][node.axis] = Prefix.of(node.inputs[3])
    if isinstance(node, ops.Insert | ops.Cumulate) and node.axis in wanted:
        demands[0][node.axis] = wanted[node.axis]
    return demands


def _through_regions(node: ops.Loop | ops.If, found: Demands) -> list[dict[int, Prefix]]:
    """An operand is needed as far as any region reads it. A carried one is needed whole."""
    operands, wanted = node.inputs[1:], region_demands(node, found)
    carried, scanned = (node.carried, node.scanned) if isinstance(node, ops.Loop) else (0, 0)
    by_region = []
    for region in map(with_extents_first, node.regions):
        inner = find_demands(region, wanted)
        outside = dict(list(zip(region.inputs, operands, strict=True))[carried + scanned :])
        outside |= {x: x for demand in wanted for prefix in demand.values() for x in prefix.extents}
        by_region.append([_renamed(inner.of(x), outside.get) if x in region.uses else None for x in region.inputs])
    demands: list[dict[int, Prefix]] = [{} for _ in node.inputs]
    for position in range(carried, len(operands)):
        readers = [each for region in by_region if (each := region[position]) is not None]
        demand = reduce(_union, readers) if readers else {}
        if position < carried + scanned:
            demand = {axis + 1: prefix for axis, prefix in demand.items()}
            if node.inputs[0].type == ops.EXTENT:  # the number of trips
                demand[0] = Prefix.of(node.inputs[0])
        demands[1 + position] = demand
    return demands


def _union(first: Demand, second: Demand) -> dict[int, Prefix]:
    return {axis: prefix | second[axis] for axis, prefix in first.items() if axis in second}


def _renamed(demand: Demand, outside: Callable[[Value], Value | None]) -> dict[int, Prefix]:
    """Without the prefixes that depend on what only the region knows."""
    renamed = {}
    for axis, prefix in demand.items():
        lines = [replace(line, extent=extent) for line in prefix.lines if (extent := outside(line.extent))]
        if len(lines) == len(prefix.lines):
            renamed[axis] = Prefix(tuple(lines))
    return renamed
