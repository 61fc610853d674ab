"""What one import knows about its sizes: how each follows from the ranged dimensions, and what they must satisfy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce

import numpy as np

from aot import ops
from aot.frontend.common.simplifier import Simplifier, arguments_of
from aot.intervals import assume, span
from aot.intervals.interval import SMALL, has_range
from aot.ir import Value, constant, placeholder
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.model import Dimension
from aot.ir.strided import Strided
from aot.ir.types import BOOL, I64, is_narrow
from aot.reference import is_foldable, known

_DEEPEST = 48
"""Operations through which a size is followed."""

_current: ContextVar[Symbols] = ContextVar("symbols")


def symbols() -> Symbols:
    """Those of the import under way."""
    return _current.get(None) or Symbols()


def origin(value: Value, position: int = 0) -> tuple[Value, int]:
    """The tensor in which an element was computed, and its position there."""
    while node := value.made_by(ops.View, ops.Concat):
        if isinstance(node, ops.View):
            index = np.unravel_index(position, value.shape)
            position = node.layout.offset + int(np.dot(index, node.layout.strides))
            (value,) = node.inputs
        elif isinstance(node, ops.Concat) and node.axis == 0:
            for value in node.inputs:
                if position < value.size:
                    break
                position -= value.size
        else:
            break
    return value, position


def element_at(x: Value, position: int) -> Value:
    return ops.view(x, Strided((), (), position))


class Symbols:
    """A size is an expression whose arguments are the ranged dimensions, and then elements that the data decides."""

    def __init__(self, dimensions: Sequence[Dimension] = (), conditions: Sequence[Expr] = ()) -> None:
        """`conditions` are those that an earlier import of the same model found."""
        self.dimensions = {each.name: each for each in dimensions}
        self.arguments = {each.name: placeholder(I64, (), each.name) for each in dimensions}
        self.conditions = list(conditions)
        """On the dimensions alone. A call checks them in order, before it does anything."""
        self.capped: dict[Expr, Value] = {}
        """The sizes that --max-extent bounds."""
        self.extents: set[Expr] = set()
        self.trusts_declared_shapes = False
        """Whether an output is of the size that its file declares, if the data decides that."""
        self._simplifier = Simplifier()
        self._elements = list(self.arguments.values())
        self._formulas = {(x, 0): arg(position, I64) for position, x in enumerate(self._elements)}
        self._values: dict[Expr, Value] = {}
        for position, each in enumerate(dimensions):
            self._simplifier.ranges[arg(position, I64)] = each.low, each.high
            assume(self._elements[position], each.low, each.high)
        for condition in conditions:
            self._simplifier.assume(condition)

    @contextmanager
    def in_use(self) -> Iterator[Symbols]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def formula(self, size: Value) -> Expr:
        """Of a scalar, simplified."""
        return self._simplifier.simplified(self._formula(size, 0, _DEEPEST))

    def dimensions_behind(self, x: Value) -> list[str] | None:
        """None if the data has a say in any of its elements."""
        if not self.dimensions or x.size > SMALL or is_narrow(x.dtype):
            return None
        positions = {a.value for k in range(x.size) for a in arguments_of(self._formula(x, k, _DEEPEST))}
        names = list(self.dimensions)
        return [names[k] for k in sorted(positions)] if max(positions, default=0) < len(names) else None

    def is_given(self, size: Value) -> bool:
        """Whether the ranged dimensions alone decide it."""
        return self.dimensions_behind(size) is not None

    def are_equal(self, a: Value, b: Value) -> bool:
        return a is b or self.formula(ops.scalar("eq", a, b)) is literal(True, BOOL)

    def canonical(self, size: Value) -> Value:
        """One value for all the integer scalars that are seen to be equal, with the tightest range that is known."""
        expr = self.formula(size)
        if expr.op == "literal":
            return constant(expr.value)
        if expr not in self._values:
            used = arguments_of(expr)
            renumbered = expr.transform(lambda term: arg(used.index(term), term.dtype) if term.op == "arg" else None)
            operands = [self._elements[each.value] for each in used]
            self._values[expr] = operands[0] if expr.op == "arg" else ops.map_expr(renumbered, operands)
        value = self._values[expr]
        (low, high), (least, most) = self._simplifier.range(self._simplifier.polynomial(expr)), span(value)
        assume(value, max(low, least), min(high, most))
        return value

    def size_of(self, dimension: str) -> Value:
        return self.canonical(self.arguments[dimension])

    def note_extent(self, extent: Value) -> None:
        """Sizes that turn out to equal an extent are then that very value."""
        self.extents.add(expr := self.formula(extent))
        self._values.setdefault(expr, extent)

    def require(self, condition: Value, problem: str) -> None:
        """For a condition that `is_given`."""
        expr = self.formula(condition)
        ops.require(expr is not literal(False, BOOL), problem)
        if expr.op != "literal" and expr not in self.conditions:
            self.conditions.append(expr)
            self._simplifier.assume(expr)

    def _formula(self, x: Value, position: int, depth: int) -> Expr:
        x, position = key = origin(x, position)
        if key not in self._formulas:
            found = self._derived(x, position, depth - 1) if depth else None
            self._formulas[key] = self._unknown(element_at(x, position)) if found is None else found
        return self._formulas[key]

    def _derived(self, x: Value, position: int, depth: int) -> Expr | None:
        if is_foldable(x):
            return literal(np.asarray(known(x)).flat[position], x.dtype)
        node = x.node
        if x.size > SMALL or node is None or any(is_narrow(operand.dtype) for operand in node.inputs):
            return None
        if isinstance(node, ops.Map) and not any(term.op == "lookup" for term in node.expr.terms()):
            index = np.unravel_index(position, x.shape)
            places = [int(np.dot(index, Strided.dense(each.shape).broadcast(x.shape).strides)) for each in node.inputs]
            return node.expr.substitute([self._formula(*pair, depth) for pair in zip(node.inputs, places, strict=True)])
        if isinstance(node, ops.Reduce) and x.size == 1 and node.epilogue is None:
            (operand,) = node.inputs
            if x.dtype == operand.dtype == I64 and not node.kind.startswith("arg") and self.is_given(operand):
                terms = [self._formula(operand, k, depth) for k in range(operand.size)]
                return reduce(lambda a, b: call(node.kind, a, b), terms) if terms else None
        return None

    def _unknown(self, scalar: Value) -> Expr:
        self._elements.append(scalar)
        term = arg(len(self._elements) - 1, scalar.dtype)
        if has_range(scalar.dtype):
            self._simplifier.ranges[term] = span(scalar)
        return term


def simplified(size: Value) -> Value:
    """A scalar that the ranged dimensions decide, in its canonical form. Any other is left as it is."""
    return symbols().canonical(size) if symbols().is_given(size) else size
