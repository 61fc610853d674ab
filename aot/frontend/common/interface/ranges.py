"""The ports of ranged dimensions, the states that grow along them, and what a call checks of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aot import ops
from aot.errors import CompileError
from aot.frontend.common.packing import required, with_capacity
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, backing, describe, extents_of, true_extent
from aot.ir import Port, Value, constant, placeholder
from aot.ir.expr import Expr, arg, call
from aot.ir.types import I64

AxisNames = tuple[str | None, ...]
"""For each axis of a tensor, the ranged dimension that is its size, if any."""


@dataclass
class Sizes:
    """Each dimension is an argument if an input has it, and kept in the state if a state grows along it."""

    axes: Mapping[str, AxisNames]
    """By the name of the input or state."""
    inputs: Sequence[Value]
    _lengths: dict[str, Value] = field(default_factory=dict)
    """What the dimensions of the states are after a call."""

    def extents(self, axes: AxisNames) -> dict[int, Value]:
        return {axis: symbols().size_of(name) for axis, name in enumerate(axes) if name}

    def next_state(self, state: Value, update: AnyTensor, output: str) -> Value:
        """In the shape of the state's backing tensor, with zeros past its new lengths."""
        axes, table = self.axes.get(state.name) or (None,) * state.rank, symbols()
        problem = f"the output {output!r} is {describe(update)}, but the input {state.name!r} is {state.type}"
        if (update.dtype, update.rank) != (state.dtype, state.rank):
            raise CompileError(f"--state: {problem}; they must be alike")
        whole = backing(update)
        for axis, (name, size) in enumerate(zip(axes, state.shape, strict=True)):
            length = true_extent(update, axis)
            if name:
                low, known = table.dimensions[name].low, self._lengths.setdefault(name, length)
                fits = ops.compute(lambda n, same: (n >= low) & (n <= size) & call("eq", n, same), length, known)  # noqa: B023
            elif table.is_given(length):
                fits = ops.scalar("eq", length, constant(size, I64))
            else:
                fits = constant(not extents_of(update)[axis] and update.shape[axis] == size)
            try:
                whole = with_capacity(required(whole, fits, problem), axis, size)
            except ops.IllFormedError:
                raise CompileError(
                    f"--state: {problem}; they must be alike, or grow along a ranged dimension"
                ) from None
        extents = {axis: true_extent(update, axis) for axis, name in enumerate(axes) if name}
        grown = whole.made_by(ops.Insert)
        if grown and grown.inputs[0] is state and list(extents) == [grown.axis]:
            return whole
        return ops.corner(whole, extents, constant(0, state.dtype))

    def arguments(self) -> list[tuple[Port, Value]]:
        return [(_port(name), symbols().arguments[name]) for name in self._given()]

    def _given(self) -> list[str]:
        return list(dict.fromkeys(name for x in self.inputs for name in self.axes.get(x.name, ()) if name))

    def counters(self, replacements: dict[Value, Value]) -> list[tuple[Port, Value, Value]]:
        """Each with its value before and after a call. It counts from the lower bound, so that zero is its start."""
        table, given, counters = symbols(), self._given(), []
        for name, length in self._lengths.items():
            if name in given and table.are_equal(length, table.arguments[name]):
                continue
            low, counter = table.dimensions[name].low, placeholder(I64, (), name)
            if name not in given:
                replacements[table.arguments[name]] = ops.compute(lambda n: n + low, counter) if low else counter  # noqa: B023
            counters.append((_port(name), counter, ops.compute(lambda n: n - low, length) if low else length))  # noqa: B023
        return counters


def _port(name: str) -> Port:
    return Port(f"the size {name!r}", ops.EXTENT, dimension=symbols().dimensions[name])


def conditions(inputs: Sequence[Port], states: Sequence[Port]) -> tuple[Expr, ...]:
    """With these ports as the arguments. The ranges come first, so that nothing after them can overflow."""
    checks, sizes = [], dict[str, Expr]()
    for position, port in enumerate((*inputs, *states)):
        if dimension := port.dimension:
            held, start = arg(position, I64), dimension.low if position >= len(inputs) else 0
            checks.append((held >= dimension.low - start) & (held <= dimension.high - start))
            size = held + start if start else held
            if sizes.setdefault(dimension.name, size) is not size:
                checks.append(call("eq", sizes[dimension.name], size))
    ordered = [sizes[name] for name in symbols().dimensions]
    return (*checks, *(condition.substitute(ordered) for condition in symbols().conditions))
