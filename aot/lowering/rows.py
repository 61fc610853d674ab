"""The innermost loop of a map or of an epilogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from aot.ir.expr import Expr, arg
from aot.lowering.program import Limit
from aot.lowering.statements import (
    Assign,
    Block,
    Count,
    Element,
    Index,
    Nest,
    Place,
    Statement,
    Variable,
    move,
    parallelized,
)
from aot.lowering.unrolling import is_worth_inlining, trips, unroll_factor, vector_unroll_factor
from aot.targets import Target


@dataclass(frozen=True)
class Row:
    """Computes an expression for `size` elements. `starts` has the first of each argument, and then of the result."""

    expr: Expr
    starts: Sequence[Element]
    size: int
    elements: int
    """Of all the rows."""
    depth: int
    """The loops round it."""
    target: Target
    price: float

    def statements(self, lanes: int = 1, limit: Limit | None = None, threads: int = 1) -> list[Statement]:
        # The compiler cannot know that no store changes these.
        hoisted = {
            place: Variable(f"{place.pointer}_value", place.dtype, uniform=True)
            for position, place in enumerate(self.starts[:-1])
            if place.step == 0 and self.size > 1 and arg(position, place.dtype) in self.expr.terms()
        }
        body: list[Statement] = [Block([move(variable, place, declares=True)]) for place, variable in hoisted.items()]

        def assign(index: Index, count: Count) -> Assign:
            places: list[Place] = [
                hoisted.get(place) or replace(place, index=place.index + index * place.step, count=count)
                for place in self.starts
            ]
            return Assign(places[-1], self.expr, places[:-1])

        inlines = lanes == 1 and is_worth_inlining([self.expr], self.size, self.price)
        together = self._together(len(self.starts) - 1 - len(hoisted))
        for trip in trips("i", self.size, lanes, self._factor(lanes)):
            along = trip.loop.until(limit)
            assigns = [assign(along.index + first, trip.count) for first in trip.offsets]
            groups = [assigns[first : first + together] for first in range(0, len(assigns), together)]
            blocks = [Block(group, lanes, loads_first=len(group) > 1, inlines=inlines) for group in groups]
            body.append(Nest(parallelized([along], threads), blocks))
        return body

    def _factor(self, lanes: int) -> int:
        if lanes == 1:
            return unroll_factor([self.expr], self.size, self.elements, self.target, self.price)
        return vector_unroll_factor(self.expr, self.size // lanes, self.elements // lanes, self.target, self.price)

    def _together(self, loads: int) -> int:
        """How many elements can be under way without a spill. Loads that follow one another are quicker."""
        terms = self.expr.terms()
        if self.target.lanes > 1:
            return 2
        if all(term.dtype.kind == "f" for term in terms if term.op == "arg"):
            return 4
        constants = sum(term.op == "literal" and not -255 <= term.value.item() <= 255 for term in terms)
        tables = len({term.value for term in terms if term.op == "lookup"})
        free = self.target.registers - (loads + 1 + tables) - constants - min(self.depth, 1)
        return 4 if free >= 4 * loads else 2 if free >= 2 * loads else 1
