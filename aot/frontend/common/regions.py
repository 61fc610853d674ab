"""Builds the bodies of `if` and `loop`, which see the values around them only through their inputs."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from aot import ops
from aot.intervals import assume, element_intervals
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.graph import producers

_outside: WeakKeyDictionary[Value, Value] = WeakKeyDictionary()


def like(value: Value) -> Value:
    return placeholder(value.dtype, value.shape)


def row_of(rows: Value) -> Value:
    return placeholder(rows.dtype, rows.shape[1:])


def stack(rows: Sequence[Value], axis: int = 0) -> Value:
    parts = [ops.reshape(row, (*row.shape[:axis], 1, *row.shape[axis:])) for row in rows]
    return parts[0] if len(parts) == 1 else ops.concat(parts, axis)


class Captures:
    """Called with a value from outside a body, gives the value that stands for it inside."""

    def __init__(self) -> None:
        self.inputs: dict[Value, Value] = {}
        self._copies: dict[Value, Value] = {}

    def __call__(self, value: Value) -> Value:
        if value.static:
            return self._copied(value)
        if value not in self.inputs:
            inner = self.inputs[value] = like(value)
            _outside[inner] = value
            if bounds := element_intervals(value):
                assume(inner, bounds.low, bounds.high)
        return self.inputs[value]

    def _copied(self, value: Value) -> Value:
        """Constants are computed again inside, where shapes can depend on them and kernels can pack them."""
        for node in producers([value], self._copies):
            with ops.standing_for(node.origin):
                copy = ops.rebuild(node, [self._copies.get(operand, operand) for operand in node.inputs])
            self._copies.update(zip(node.outputs, copy.outputs, strict=True))
        return self._copies.get(value, value)


def inputs_behind(value: Value) -> list[str]:
    """The names of the model's inputs that a value depends on."""
    read = dict.fromkeys([value, *(operand for node in producers([value]) for operand in node.inputs)])
    names = [inputs_behind(_outside[leaf]) if leaf in _outside else [leaf.name] for leaf in read if _is_input(leaf)]
    return [name for name in dict.fromkeys(name for group in names for name in group) if name]


def _is_input(value: Value) -> bool:
    return value.node is None and value.data is None


ScanBody = Callable[[Sequence[Value], Sequence[Value], Callable[[Value], Value]], Sequence[Value]]
"""From the carried values, a row of each scanned one and a way to capture, to the next carried values and new rows."""


def scan(
    step: ScanBody, carried: Sequence[Value], scanned: Sequence[Value], extent: Value | None = None
) -> list[Value]:
    """Runs `step` for each row, up to an extent. Gives the last carried values, then the stacked rows."""
    trips, count = scanned[0].shape[0], len(carried)
    if trips == 1 and not extent:
        results = step(carried, [ops.reshape(rows, rows.shape[1:]) for rows in scanned], lambda value: value)
        return [*results[:count], *(stack([row]) for row in results[count:])]
    states, rows, captures = [like(value) for value in carried], [row_of(value) for value in scanned], Captures()
    outputs = (constant(True), *step(states, rows, captures))
    if trips == 0:
        return [*carried, *map(no_rows, outputs[1 + count :])]
    body = Graph((*states, *rows, *captures.inputs.values()), outputs)
    return list(ops.loop(body, trips, extent or constant(True), carried, scanned, list(captures.inputs)))


def no_rows(row: Value) -> Value:
    return ops.broadcast(constant(0, row.dtype), (0, *row.shape))
