"""LSTM, RNN and SVDF, which keep their state in variable tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels, Multiplier
from aot.frontend.common.integer_layers import rounded_twice
from aot.frontend.common.integer_lstm import IntegerLstm, Projection
from aot.frontend.common.regions import scan
from aot.frontend.tflite.fused import TANH, activated
from aot.frontend.tflite.items import Handle
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.operators.layers import real_weights
from aot.frontend.tflite.registry import TfliteNode, operator
from aot.ir import Array, Value
from aot.ir.expr import clamp
from aot.ir.types import I8, I16, I32, I64, is_integer
from aot.ir.window import Window

Capture = Callable[[Value], Value]


def _activated(node: TfliteNode, x: Value) -> Value:
    return ops.scalar("tanh", x) if node.get("fused_activation_function") == TANH else activated(node, x)


def _keep(node: TfliteNode, state: Operand, value: Value) -> None:
    ops.require(state.record.is_variable, f"its state, {state.record.name!r}, is not a variable")
    node.scope.variables.write(Handle(state.record, state.record.name), state, value)


def _time_first(node: TfliteNode, x: Value) -> Value:
    """[steps, batch, features]"""
    if not node.op_type.startswith("UNIDIRECTIONAL"):
        ops.require(x.rank == 2 and x.size, f"its input is {x.type}, and must be a matrix")
        return ops.with_rank(x, 3)
    ops.require(x.rank == 3 and x.size, f"its input is {x.type}, and must have three axes")
    return x if node.get("time_major") else ops.transpose(x, (1, 0, 2))


def _as_output(node: TfliteNode, sequence: Value) -> Value:
    if not node.op_type.startswith("UNIDIRECTIONAL"):
        return ops.reshape(sequence, sequence.shape[1:])
    return _time_first(node, sequence)


def _matrix(x: Operand, parts: Sequence[Operand]) -> Value:
    """[inputs, outputs]"""
    matrices = [real_weights(x, part) for part in parts]
    return ops.transpose(matrices[0] if len(matrices) == 1 else ops.concat(matrices, 0), (1, 0))


def _product(x: Operand, rows: Value, parts: Sequence[Operand], capture: Capture = lambda value: value) -> Value:
    """With a scale of their own, each gate's weights stay narrow only in a product of their own."""
    if not any(part.is_quantized for part in parts):
        return ops.matmul(rows, capture(_matrix(x, parts)))
    return ops.concat([ops.matmul(rows, capture(_matrix(x, [part]))) for part in parts], rows.rank - 1)


@operator("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", limits="float activations")
def _rnn(node: TfliteNode, x: Operand, weights: Operand, recurrent: Operand, bias: Operand, state: Operand) -> Value:
    def step(hidden: Sequence[Value], rows: Sequence[Value], capture: Capture) -> list[Value]:
        return [_activated(node, ops.scalar("add", _product(x, hidden[0], [recurrent], capture), rows[0]))] * 2

    projected = ops.matmul(_time_first(node, x.value), _matrix(x, [weights]), bias.value)
    last, sequence = scan(step, [state.value], [projected])
    _keep(node, state, last)
    return _as_output(node, sequence)


@dataclass(frozen=True)
class _Lstm:
    """The operands that are there, in the order input, forget, cell, output. Without an input gate it is 1 - forget."""

    from_input: Sequence[Operand]
    from_hidden: Sequence[Operand]
    peepholes: Sequence[Operand]
    """The cell gate has none."""
    biases: Sequence[Operand]
    projection: Sequence[Operand]
    """Weights, then a bias."""
    states: Sequence[Operand]
    gains: Sequence[Operand]
    """Of layer normalisation."""

    @staticmethod
    def of(operands: Sequence[Operand | None]) -> "_Lstm":
        spans = ((0, 4), (4, 8), (8, 11), (11, 15), (15, 17), (17, 19), (19, 23))
        lstm = _Lstm(*([x for x in operands[start:stop] if x] for start, stop in spans))
        gates = len(lstm.from_input)
        counts = len(lstm.from_hidden), len(lstm.biases), len(lstm.gains) or gates, len(lstm.peepholes) + 1
        fits = gates in (3, 4) and counts[:3] == (gates,) * 3 and counts[3] in (1, gates) and len(lstm.states) == 2
        ops.require(fits, "some of its weights, biases or states are missing")
        for group, rank in ((lstm.from_input, 2), (lstm.from_hidden, 2), (lstm.biases, 1)):
            is_even = all(x.rank == rank and x.value.size and x.value.type == group[0].value.type for x in group)
            ops.require(is_even and group[0].shape[0] == lstm.from_input[0].shape[0], "its gates differ in shape")
        return lstm

    @property
    def is_plain(self) -> bool:
        return len(self.from_input) == 4 and not (self.peepholes or self.projection or self.gains)


@operator(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "LSTM",
    limits="in integers: four gates and tanh, with no peepholes, projection or layer normalisation",
)
def _lstm(node: TfliteNode, x: Operand, *operands: Operand | None) -> Value:
    ops.require(not node.get("diagonal_recurrent_tensors"), "its recurrent weights are diagonal")
    lstm, sequence = _Lstm.of(operands), _time_first(node, x.value)
    states = [ops.reshape(state.value, (sequence.shape[1], -1)) for state in lstm.states]
    if is_integer(x.dtype):
        *last, outputs = _integer_lstm(node, x, lstm).run(sequence, *states)
    else:
        projected = _product(x, sequence, lstm.from_input)
        if not lstm.gains:
            projected = ops.scalar("add", projected, ops.concat([bias.value for bias in lstm.biases], 0))
        *last, outputs = scan(
            lambda old, rows, capture: _float_step(node, x, lstm, rows[0], old, capture), states, [projected]
        )
    for state, value in zip(lstm.states, last, strict=True):
        _keep(node, state, value)
    return _as_output(node, outputs)


def _clipped(x: Value, limit: float) -> Value:
    return ops.compute(lambda element: clamp(element, -limit, limit), x) if limit > 0 else x


def _float_step(
    node: TfliteNode, x: Operand, lstm: _Lstm, projected: Value, states: Sequence[Value], capture: Capture
) -> list[Value]:
    hidden, cell = states
    totals = ops.scalar("add", _product(x, hidden, lstm.from_hidden, capture), projected)
    units = lstm.biases[0].shape[0]

    def gate(position: int, peephole: int | None, seen: Value) -> Value:
        """Positions count from the end, as the input gate may be missing."""
        total = ops.slice_axis(totals, 1, position * units, (position + 1) * units or None)
        if lstm.peepholes and peephole:
            weights = capture(real_weights(x, lstm.peepholes[peephole]))
            total = ops.compute(lambda a, w, c: a + w * c, total, weights, seen)
        if lstm.gains:
            gain, bias = capture(lstm.gains[position].value), capture(lstm.biases[position].value)
            total = ops.compute(lambda a, g, b: a * g + b, ops.normalize(total, [1], 1e-8), gain, bias)
        return ops.scalar("sigmoid", total) if peephole else _activated(node, total)

    forget = gate(-3, -2, cell)
    entry = gate(-4, -3, cell) if len(lstm.biases) == 4 else ops.compute(lambda f: 1 - f, forget)
    cell = ops.compute(lambda f, c, i, g: f * c + i * g, forget, cell, entry, gate(-2, None, cell))
    cell = _clipped(cell, node.get("cell_clip"))
    hidden = ops.scalar("mul", gate(-1, -1, cell), _activated(node, cell))
    if lstm.projection:
        weights, *bias = lstm.projection
        hidden = ops.matmul(hidden, capture(_matrix(x, [weights])), capture(bias[0].value) if bias else None)
        hidden = _clipped(hidden, node.get("proj_clip"))
    return [hidden, cell, hidden]


def _integer_lstm(node: TfliteNode, x: Operand, lstm: _Lstm) -> IntegerLstm:
    if not lstm.is_plain or node.get("fused_activation_function") != TANH:
        problem = "in integers it must have four gates and tanh, and no peepholes, projection or layer normalisation"
        raise node.error(f"{problem}, as in TensorFlow Lite Micro; convert the model with float activations")
    hidden, cell = lstm.states
    types = [operand.record.type_name for operand in (x, hidden, cell, lstm.biases[0])]
    fits = types in (["int8", "int8", "int16", "int32"], ["int16", "int16", "int16", "int64"])
    ops.require(fits, f"its input, states and biases cannot be {', '.join(types)}")
    ops.require(hidden.scale and cell.scale, "the scale of a state is zero")
    ops.require(x.dtype == I8 or not (x.zero_point or hidden.zero_point), "int16 must have the zero point 0")

    def projection(source: Operand, parts: Sequence[Operand], bias: Array) -> Projection:
        ops.require(all(w.dtype == I8 and not w.zero_point for w in parts), "its weights must be symmetric int8")
        weights = np.concatenate([node.constant(part.value, "the weights") for part in parts]).T
        steps = [float(source.scale * part.scale) for part in parts]
        return Projection(weights, bias, steps, source.zero_point)

    bias = np.concatenate([node.constant(part.value, "the bias") for part in lstm.biases])
    limit = int(min(node.get("cell_clip") / float(cell.scale), 32767)) if node.get("cell_clip") > 0 else None
    projections = projection(x, lstm.from_input, bias), projection(hidden, lstm.from_hidden, np.zeros_like(bias))
    return IntegerLstm(*projections, float(hidden.scale), float(cell.scale), limit)


@operator("SVDF")
def _svdf(
    node: TfliteNode, x: Operand, features: Operand, times: Operand, bias: Operand | None, state: Operand
) -> Value:
    """Each filter projects the input to one number, and weighs its last few. A unit adds up `rank` filters."""
    rank = node["rank"]
    fits = x.rank == features.rank == times.rank == 2 and features.shape[0] == times.shape[0] and times.value.size
    ops.require(fits and x.value.size and rank > 0 and times.shape[0] % rank == 0, "its weights do not fit together")
    batch, (filters, memory), units = x.shape[0], times.shape, times.shape[0] // rank
    ops.require(
        state.value.size == batch * filters * memory, f"its state, {state.value.type}, does not fit its weights"
    )

    def weighed(history: Value, weights: Value, addends: Value | None = None) -> Value:
        kernels = ops.transpose(ops.reshape(weights, (units, rank, memory)), (0, 2, 1))
        return ops.conv(history, kernels, addends, [Window(memory)], units)

    if is_integer(x.dtype):
        fits = x.dtype == features.dtype == I8 and times.dtype == state.dtype and state.dtype in (I8, I16)
        ops.require(fits and (not bias or (bias.dtype, bias.shape) == (I32, (units,))), "its types do not fit together")
        sums = ops.matmul(x.value, ops.transpose(features.value, (1, 0)))
        newest = _rounded(node, sums, x, None, x.scale * features.scale / state.scale, state.levels)
        history = _history(node, state, newest, memory)
        factor = state.scale * times.scale / node.output.scale
        y = _rounded(node, weighed(history, times.value), state, bias, factor, node.output.levels)
    else:
        history = _history(node, state, ops.matmul(x.value, _matrix(x, [features])), memory)
        y = _activated(node, weighed(history, real_weights(x, times), bias.value if bias else None))
    return ops.reshape(y, (batch, units))


def _rounded(
    node: TfliteNode, sums: Value, x: Operand, bias: Operand | None, factor: np.float32, levels: Levels
) -> Value:
    assert isinstance(sums.node, ops.Product)
    node.constant(sums.node.inputs[1], "the weights")
    addends = node.constant(bias.value, "the bias") if bias else np.zeros(sums.shape[-1], I64)
    return rounded_twice(sums.node, x.zero_point, addends, Multiplier.of(factor), levels)


def _history(node: TfliteNode, state: Operand, newest: Value, memory: int) -> Value:
    """[batch, memory, filters]. It is kept with time first, so that a step moves whole rows."""
    (batch, filters), variables = newest.shape, node.scope.variables
    handle = Handle((state.record, "time first"), state.record.name)
    history = ops.reshape(newest, (batch, 1, filters))
    if memory > 1:
        history = ops.concat([variables.read(handle, state, (batch, memory - 1, filters)), history], 1)
        variables.write(handle, state, ops.slice_axis(history, 1, 1, None))
    _keep(node, state, ops.transpose(history, (0, 2, 1)))
    return history
