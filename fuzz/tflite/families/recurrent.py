"""Layers that keep state in variable tensors."""

from dataclasses import replace

import numpy as np

from fuzz.tflite.builder import FLOAT, INT8, INT16, LITERT, step
from fuzz.tflite.families.layers import integer_weights
from fuzz.tflite.writer import Tensor

TANH = 4


def _matrix(b, rows, columns):
    if b.is_float:
        return b.constant(b.random.normal(0, columns**-0.5, (rows, columns)), FLOAT)
    return integer_weights(b, (rows, columns), columns)


def _bias(b, size, scale):
    if b.is_float:
        return b.filled(b.tensor((size,)))
    type_name = "int64" if b.type == INT16 else "int32"
    return Tensor(type_name, (size,), scale, 0, (b.random.normal(0, 0.5, size) / scale).astype(type_name))


def _state(tensor):
    return replace(tensor, is_variable=True)


@step((FLOAT, INT8, INT16), (FLOAT,), weight=3)
def lstm(b):
    is_full = b.interpreter == LITERT
    is_sequence, is_time_major, units = not is_full or b.chance(0.7), b.chance(), b.choice((1, 4, 5, 12))
    x = b.take(3 if is_sequence else 2)
    batch = x.shape[int(is_sequence and is_time_major)]
    couples, peeps, projects, normalizes = (is_full and b.chance(0.4) for _ in range(4))
    size = 3 if projects else units

    def gates(make, count=4, wanted=True):
        return [make() if wanted and (position or not couples) else None for position in range(count)]

    from_input = gates(lambda: _matrix(b, units, x.shape[-1]))
    biases = [w and _bias(b, units, None if b.is_float else x.scale * w.scale) for w in from_input]
    hidden = _state(b.tensor((batch, size), 1))
    cell = b.tensor((batch, units)) if b.is_float else Tensor(INT16, (batch, units), 2.0 ** -b.between(9, 14))
    inputs = [x, *from_input, *gates(lambda: _matrix(b, units, size))]
    inputs += [*gates(lambda: _bias(b, units, None), 3, peeps), *biases]
    inputs += [_matrix(b, size, units), _bias(b, size, None)] if projects else [None, None]
    inputs += [hidden, _state(cell), *gates(lambda: _bias(b, units, None), 4, normalizes and units > 4)]
    options = {"fused_activation_function": TANH, "cell_clip": b.choice((0.0, 0.7, 10.0)), "proj_clip": 0.8 * projects}
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM" if is_sequence else "LSTM"
    options |= {"time_major": is_time_major} if is_sequence else {}
    return b.add(name, inputs, b.like(hidden, (*x.shape[:-1], size)), options)


@step(litert=(FLOAT,))
def rnn(b):
    is_sequence, is_time_major = b.chance(), b.chance()
    x = b.take(3 if is_sequence else 2)
    state = _state(b.tensor((x.shape[int(is_sequence and is_time_major)], 5)))
    inputs = [x, _matrix(b, 5, x.shape[-1]), _matrix(b, 5, 5), _bias(b, 5, None), state]
    options = {"fused_activation_function": b.choice((1, TANH))} | (
        {"time_major": is_time_major} if is_sequence else {}
    )
    return b.add("UNIDIRECTIONAL_SEQUENCE_RNN" if is_sequence else "RNN", inputs, b.tensor((*x.shape[:-1], 5)), options)


@step((FLOAT, INT8), (FLOAT,), weight=2)
def svdf(b):
    x, rank, units, memory = b.take(2), b.between(1, 2), b.choice((1, 4, 7)), b.choice((1, 2, 3, 8))
    filters, state_type = rank * units, FLOAT if b.is_float else b.choice((INT8, INT16, INT16))
    state = _state(
        b.tensor((x.shape[0], filters * memory), b.reach(x) * (16 if state_type == INT16 else 1), state_type)
    )
    state.zero_point = 0  # with another, Micro wraps round where it should saturate
    times = _matrix(b, filters, memory)
    if state_type == INT16:
        times = replace(times, type=INT16, data=times.data.astype(INT16) * 16, scale=times.scale / 16)
    bias = _bias(b, units, None if b.is_float else np.float32(state.scale) * np.float32(times.scale))
    inputs = [x, _matrix(b, filters, x.shape[1]), times, bias, state]
    options = {"rank": rank, "fused_activation_function": 1 if not b.is_float else b.choice((0, 1))}
    return b.add("SVDF", inputs, b.tensor((x.shape[0], units), b.reach(x)), options)
