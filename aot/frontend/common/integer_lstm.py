"""TensorFlow Lite's integer LSTM: 8-bit weights, an input and a hidden state of 8 or 16 bits, int16 gates and cell.

The gates are in the order input, forget, cell, output. Before its activation, a gate has 12 fraction bits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.frontend.common import gates
from aot.frontend.common.fixed_point import Levels, Multiplier
from aot.frontend.common.integer_layers import centered_sums, rounded_once, rounded_twice
from aot.frontend.common.regions import scan
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import I16, I32

_GATES = 4
_GATE_STEP = 2.0**-12
_ACTIVATION_STEP = 2.0**-15
_INT16 = Levels.of(I16)


@dataclass(frozen=True)
class Projection:
    """What the input or the hidden state adds to the gates."""

    weights: Array
    """int8 [inputs, gates * units]"""
    bias: Array
    """Integers, in steps of the sums."""
    steps: Sequence[float]
    """What a step of each gate's sums stands for: the input's scale times that of the weights."""
    zero_point: int = 0
    """Of the input."""

    def of(self, x: Value) -> Value:
        multiplier = Multiplier.of(np.repeat(self.steps, self.bias.size // _GATES) / _GATE_STEP)
        if x.dtype == I16:
            return rounded_once(self._layer(x), self.bias, multiplier, _INT16)
        return rounded_twice(self._layer(x), self.zero_point, self.bias, multiplier, _INT16)

    def by_gate(self, x: Value) -> list[Value]:
        """The same, with each gate scaled where it is used, which spares a multiplier for each column."""
        if x.dtype == I16:
            return _gates(self.of(x))
        sums = _gates(centered_sums(self._layer(x), self.zero_point, self.bias))
        return [
            Multiplier.of(step / _GATE_STEP).applied(each, _INT16) for step, each in zip(self.steps, sums, strict=True)
        ]

    def _layer(self, x: Value) -> ops.MatMul:
        layer = ops.matmul(x, constant(self.weights)).made_by(ops.MatMul)
        assert layer
        return layer


def _gates(x: Value) -> list[Value]:
    units = x.shape[-1] // _GATES
    return [ops.slice_axis(x, 1, k * units, (k + 1) * units) for k in range(_GATES)]


@dataclass(frozen=True)
class IntegerLstm:
    from_input: Projection
    from_hidden: Projection
    hidden_scale: float
    cell_scale: float
    """A power of two."""
    cell_limit: int | None = None
    """The most steps that the cell can be from zero."""

    def run(self, x: Value, hidden: Value, cell: Value) -> list[Value]:
        """Takes [steps, batch, features]. Gives the last hidden state, the last cell, and every step's hidden state."""
        steps, batch, features = x.shape
        projected = self.from_input.of(ops.reshape(x, (steps * batch, features)))

        def step(states: Sequence[Value], rows: Sequence[Value], _: Callable[[Value], Value]) -> list[Value]:
            new_hidden, new_cell = self.step(rows[0], *states)
            return [new_hidden, new_cell, new_hidden]

        return scan(step, [hidden, cell], [ops.reshape(projected, (steps, batch, projected.shape[-1]))])

    def step(self, projected: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
        """The next hidden state and cell. `projected` is `from_input` of this step's input."""
        entry, forget, candidate, output = (
            ops.compute(lambda a, b: _INT16.saturated(a.cast(I32) + b.cast(I32)), *shares)
            for shares in zip(self.from_hidden.by_gate(hidden), _gates(projected), strict=True)
        )
        cell = ops.compute(self._next_cell, cell, gates.sigmoid(forget), gates.sigmoid(entry), gates.tanh(candidate))
        multiplier = Multiplier.of(_ACTIVATION_STEP**2 / self.hidden_scale)
        levels = Levels.of(hidden.dtype, self.from_hidden.zero_point)
        factors = gates.tanh(cell, self._cell_position), gates.sigmoid(output)
        return ops.compute(lambda a, b: multiplier.times(a.cast(I32) * b.cast(I32), levels), *factors), cell

    def _next_cell(self, cell: Expr, forget: Expr, entry: Expr, candidate: Expr) -> Expr:
        saturating = Levels(I32, 0, _INT16.low, _INT16.high)
        kept = Multiplier.of(_ACTIVATION_STEP).times(forget.cast(I32) * cell.cast(I32), saturating)
        multiplier = Multiplier.of(_ACTIVATION_STEP**2 / self.cell_scale)
        added = multiplier.times(entry.cast(I32) * candidate.cast(I32), saturating)
        levels = _INT16 if self.cell_limit is None else Levels(I16, 0, -self.cell_limit, self.cell_limit)
        return levels.saturated(kept + added)

    def _cell_position(self, cell: Expr) -> Expr:
        shift = round(math.log2(self.cell_scale / _GATE_STEP))
        if shift >= 0:
            return cell.cast(I32) * (3 << min(shift, 14))
        return (gates.from_q12(cell) + (1 << min(-shift, 30) - 1)) >> min(-shift, 30)
