"""RNN, GRU and LSTM. All inputs are projected at once, and a loop is left with the recurrence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aot import ops
from aot.frontend.common.layouts import flipped
from aot.frontend.common.packing import counting
from aot.frontend.common.precision import widened
from aot.frontend.common.regions import scan, stack
from aot.frontend.common.values import positions
from aot.frontend.onnx.operators.activations import ACTIVATIONS, Attributes
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import I32

_Activation = Callable[[Expr], Expr]

_FORMULAS: dict[str, tuple[Callable[[Expr, Attributes], Expr], Mapping[str, float]]] = {
    "sigmoid": (lambda x, _: call("sigmoid", x), {}),
    "tanh": (lambda x, _: call("tanh", x), {}),
    "affine": (lambda x, a: x * a["alpha"] + a["beta"], {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, a: call("tanh", x * a["beta"]) * a["alpha"], {"alpha": 1, "beta": 1}),
    "relu": (ACTIVATIONS["Relu"], {}),
    "leakyrelu": (ACTIVATIONS["LeakyRelu"], {"alpha": 0.01}),
    "thresholdedrelu": (lambda x, a: where(x >= a["alpha"], x, 0), {"alpha": 1}),
    "hardsigmoid": (ACTIVATIONS["HardSigmoid"], {"alpha": 0.2, "beta": 0.5}),
    "elu": (ACTIVATIONS["Elu"], {"alpha": 1}),
    "softsign": (ACTIVATIONS["Softsign"], {}),
    "softplus": (ACTIVATIONS["Softplus"], {}),
}
"""Each with the parameters that it takes, and their defaults."""


@dataclass(frozen=True)
class _Cell:
    """One direction's parameters, as a step sees them."""

    node: OnnxNode
    activations: Sequence[_Activation]
    weights: Value
    """[hidden, gates * hidden]"""
    bias: Value | None
    """What could not be added to the projected inputs."""
    peepholes: Value | None
    rounded: Callable[[Value], Value]

    def gate(self, activation: int, x: Expr) -> Expr:
        limit = self.node.get("clip")
        return self.activations[activation](x if limit is None else clamp(x, -limit, limit))


def _parts(x: Value, count: int) -> list[Value]:
    size = x.shape[-1] // count
    return [ops.slice_axis(x, x.rank - 1, k * size, (k + 1) * size) for k in range(count)]


def _rnn(cell: _Cell, projected: Value, h: Value) -> list[Value]:
    return [ops.compute(lambda a, b: cell.gate(0, a + b), ops.matmul(h, cell.weights), projected)]


def _gru(cell: _Cell, projected: Value, h: Value) -> list[Value]:
    def blend(update: Expr, candidate: Expr, old: Expr) -> Expr:
        return (1 - update) * cell.gate(1, candidate) + update * old

    def reset_last(xz: Expr, xr: Expr, xn: Expr, hz: Expr, hr: Expr, hn: Expr, old: Expr) -> Expr:
        return blend(cell.gate(0, xz + hz), xn + cell.gate(0, xr + hr) * hn, old)

    if cell.node["linear_before_reset"]:
        return [ops.compute(reset_last, *_parts(projected, 3), *_parts(ops.matmul(h, cell.weights, cell.bias), 3), h)]
    both = 2 * h.shape[1]
    recurrent = ops.matmul(h, ops.slice_axis(cell.weights, 1, 0, both))
    gates = ops.compute(lambda a, b: cell.gate(0, a + b), recurrent, ops.slice_axis(projected, 1, 0, both))
    update, reset = _parts(gates, 2)
    candidate = ops.matmul(ops.scalar("mul", reset, h), _parts(cell.weights, 3)[2])
    return [ops.compute(lambda a, b, z, old: blend(z, a + b, old), candidate, _parts(projected, 3)[2], update, h)]


def _lstm(cell: _Cell, projected: Value, h: Value, c: Value) -> list[Value]:
    i, o, f, g = _parts(ops.scalar("add", ops.matmul(cell.rounded(h), cell.weights), projected), 4)

    def peeping(gate: Value, position: int, state: Value) -> Value:
        if cell.peepholes is None:
            return gate
        return ops.compute(lambda x, p, s: x + p * s, gate, _parts(cell.peepholes, 3)[position], state)

    def remember(i: Expr, f: Expr, g: Expr, old: Expr) -> Expr:
        kept = 1 - cell.gate(0, i) if cell.node["input_forget"] else cell.gate(0, f)
        return kept * old + cell.gate(0, i) * cell.gate(1, g)

    c = ops.compute(remember, peeping(i, 0, c), peeping(f, 2, c), g, c)
    return [ops.compute(lambda gate, new: cell.gate(0, gate) * cell.activations[2](new), peeping(o, 1, c), c), c]


class _Kind(NamedTuple):
    step: Callable[..., list[Value]]
    gates: int
    activations: list[str]
    """The default ones."""


_KINDS = {
    "RNN": _Kind(_rnn, 1, ["Tanh"]),
    "GRU": _Kind(_gru, 3, ["Sigmoid", "Tanh"]),
    "LSTM": _Kind(_lstm, 4, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: OnnxNode, directions: int) -> Iterator[list[_Activation]]:
    usual = _KINDS[node.op_type].activations
    names, count = node.get("activations") or usual * directions, len(usual)
    if len(names) < count * directions or not {name.lower() for name in names} <= _FORMULAS.keys():
        raise node.error(f"activations is {names}, and must be {count * directions} of {', '.join(_FORMULAS)}")
    given = {key: iter(node.get(f"activation_{key}", ())) for key in ("alpha", "beta")}

    def bound(name: str) -> _Activation:
        formula, defaults = _FORMULAS[name.lower()]
        parameters = {key: next(given[key], default) for key, default in defaults.items()}
        return lambda x: formula(x, parameters)

    return ([bound(name) for name in names[k * count : (k + 1) * count]] for k in range(directions))


@operator(*_KINDS)
def recurrent(
    node: OnnxNode,
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    rounded: Callable[[Value], Value] = lambda x: x,
    extent: Value | None = None,
) -> list[Value]:
    """`rounded` is what a quantised LSTM does to its input and its hidden state before it multiplies them.

    With an `extent`, the sequences have only so many steps.
    """
    direction = node.choice("direction", ("forward", "reverse", "bidirectional"))
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    ops.require(x.rank == r.rank == 3, f"X ({x.type}) and R ({r.type}) must have three axes")

    def time_first(value: Value) -> Value:
        return ops.transpose(value, (1, 0, 2)) if node.get("layout") else value

    (steps, batch, features), hidden = time_first(x).shape, node.get("hidden_size", r.shape[2])
    count, width = len(backwards), _KINDS[node.op_type].gates * hidden
    zeros = ops.broadcast(constant(0, x.dtype), (count, batch, hidden))
    starts = [initial_h, initial_c] if node.op_type == "LSTM" else [initial_h]
    initial = [time_first(given) if given else zeros for given in starts]
    for name, value, shape in [
        ("W", w, (count, width, features)),
        ("R", r, (count, width, hidden)),
        ("B", b, (count, 2 * width)),
        ("sequence_lens", lengths, (batch,)),
        ("P", peepholes, (count, 3 * hidden)),
        *(("the initial state", state, zeros.shape) for state in initial),
    ]:
        if value and value.shape != shape:
            raise node.error(f"{name} is {value.type}, and must have the shape {list(shape)}")
    if lengths and (fixed := node.known(lengths)) is not None and (fixed == steps).all():
        lengths = None
    if not steps:  # a sequence of length 0 ends in the zero state
        initial = [zeros] * len(initial)

    runs, rows = [], rounded(ops.reshape(widened(time_first(x)), (steps * batch, features)))
    for k, activations in enumerate(_activations(node, count)):
        before, after = _biases(node, _of_direction(b, k)) if b else (None, None)
        projected = ops.matmul(rows, ops.transpose(_of_direction(w, k), (1, 0)), before)
        weights = ops.transpose(_of_direction(r, k), (1, 0))
        cell = _Cell(node, activations, weights, after, peepholes and _of_direction(peepholes, k), rounded)
        states = [_of_direction(state, k) for state in initial]
        runs.append(_run(cell, ops.reshape(projected, (steps, batch, width)), states, lengths, backwards[k], extent))
    *last, sequences = zip(*runs, strict=True)
    y = ops.move_axis(stack(sequences, 1), 2, 0) if node.get("layout") else stack(sequences, 1)
    return [ops.cast(result, x.dtype) for result in (y, *(time_first(stack(state)) for state in last))]


def _of_direction(x: Value, direction: int) -> Value:
    return widened(ops.reshape(ops.slice_axis(x, 0, direction, direction + 1), x.shape[1:]))


def _biases(node: OnnxNode, both: Value) -> tuple[Value, Value | None]:
    """The bias of the projection, and that of the recurrence where the two cannot be added."""
    first, second = _parts(both, 2)
    return (first, second) if node.get("linear_before_reset") else (ops.scalar("add", first, second), None)


def _run(
    cell: _Cell, projected: Value, states: Sequence[Value], lengths: Value | None, backwards: bool, extent: Value | None
) -> list[Value]:
    """The last states, then the hidden state of every step."""

    def step(old: Sequence[Value], rows: Sequence[Value], capture: Callable[[Value], Value]) -> list[Value]:
        bias, peepholes = (value and capture(value) for value in (cell.bias, cell.peepholes))
        inside = replace(cell, weights=capture(cell.weights), bias=bias, peepholes=peepholes)
        new = _KINDS[cell.node.op_type].step(inside, rows[0], *old)
        if lengths:  # a sequence keeps its state outside its own steps, whichever way time runs
            new = [ops.scalar("where", rows[1], after, before) for after, before in zip(new, old, strict=True)]
        return [*new, new[0]] if cell.node.wants(0) else new

    def in_order(rows: Value) -> Value:
        if not backwards or not extent:
            return flipped(rows, 0, backwards)
        last = rows.shape[0] - 1
        sources = ops.compute(lambda k, n: clamp(n.cast(I32) - 1 - k, 0, last), counting(last + 1), extent)
        return ops.gather(ops.corner(rows, {0: extent}, constant(0, rows.dtype)), sources)

    def zero_unless(wanted: Value, x: Value) -> Value:
        return ops.compute(lambda flag, element: where(flag, element, 0), wanted, x)

    column = lengths and ops.reshape(ops.cast(lengths, I32), (lengths.size, 1))
    active = [ops.scalar("lt", positions(projected.shape, 0, I32), column)] if column else []
    results = scan(step, states, list(map(in_order, (projected, *active))), extent)
    last = results[: len(states)]
    sequence = in_order(results[-1]) if cell.node.wants(0) else stack(last[:1])
    if not column:
        return [*last, sequence]
    started = ops.compute(lambda length: length > 0, column)
    return [*(zero_unless(started, state) for state in last), zero_unless(active[0], sequence)]
