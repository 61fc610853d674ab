"""Arithmetic, activations and conversions."""

from dataclasses import replace

from fuzz.tflite.builder import FLOAT, INT8, INT16, LITERT, UINT8, step
from fuzz.tflite.writer import Tensor

EVERY = (FLOAT, INT8, INT16)
BYTES = (INT8, UINT8)


def _nonzero(b, x):
    """A constant of the shape of a row of `x`, which stays away from zero."""
    if b.is_float:
        return b.constant(b.random.uniform(0.5, 2, x.shape[-1:]) * b.random.choice((-1, 1), x.shape[-1:]), FLOAT)
    y = b.filled(b.tensor(x.shape[-1:]))
    y.data[y.data == y.zero_point] ^= 1
    return y


def _positive(b):
    if b.is_float:
        x = b.take()
        return b.add(
            "ADD",
            [b.add("ABS", [x], b.like(x)), b.constant([0.1], FLOAT)],
            b.like(x),
            b.activation() | {"fused_activation_function": 0},
        )
    x = replace(b.tensor(b.shape()), zero_point=0 if b.type == INT16 else -128)
    return b.given(x, (0, 32767) if b.type == INT16 else None)


@step(EVERY, (FLOAT, *BYTES), weight=6)
def arithmetic(b):
    x, name = b.take(), b.choice(("ADD", "ADD", "SUB", "MUL"))
    y = b.partner(x)
    reach = b.reach(x) * b.reach(y) / 2 if name == "MUL" else b.reach(x) + b.reach(y)
    result = b.like(x) if b.chance(0.1) else b.tensor(x.shape, reach)
    return b.add(name, [x, y] if b.chance() else [y, x], result, b.activation())


@step((FLOAT, INT8))
def divide(b):
    """For a dividend near zero, TensorFlow Lite shifts by more than 31 bits, which C leaves undefined."""
    x = b.take() if b.is_float else b.given(replace(b.tensor(b.shape()), zero_point=-120), (-20, 127))
    divisor = _nonzero(b, x)
    return b.add("DIV", [x, divisor], b.tensor(x.shape, 4 * b.reach(x) / b.reach(divisor)), b.activation())


@step(EVERY, (FLOAT,))
def squared_difference(b):
    x = b.take()
    y = b.partner(x)
    return b.add("SQUARED_DIFFERENCE", [x, y], b.tensor(x.shape, (b.reach(x) + b.reach(y)) ** 2 / 2))


@step(EVERY, (FLOAT, *BYTES))
def extreme(b):
    x = b.take()
    return b.add(b.choice(("MAXIMUM", "MINIMUM")), [x, b.partner(x, alike=True)], b.like(x), moves=True)


@step((FLOAT, INT8))
def add_n(b):
    x = b.take()
    others = [b.partner(x, alike=True, broadcasts=False) for _ in range(b.between(1, 3))]
    return b.add("ADD_N", [x, *others], b.tensor(x.shape, 2 * b.reach(x)))


@step(EVERY, (FLOAT, *BYTES), weight=2)
def compare_and_select(b):
    def flags():
        names = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
        return b.add(b.choice(names), [compared, b.partner(compared, exact=True)], Tensor("bool", x.shape))

    x = compared = b.take(exact=True)
    if b.type == INT16 or (not b.is_float and b.reach(x) >= 128):
        condition = b.given(Tensor("bool", x.shape))
    elif b.chance():
        condition = b.add(b.choice(("LOGICAL_AND", "LOGICAL_OR")), [flags(), flags()], Tensor("bool", x.shape))
    else:
        condition = b.add("LOGICAL_NOT", [flags()], Tensor("bool", x.shape))
    name = "SELECT" if b.interpreter == LITERT and b.chance() else "SELECT_V2"
    other = b.partner(x, alike=True, broadcasts=name == "SELECT_V2")
    return [condition, b.add(name, [condition, x, other], b.like(x), moves=True)]


@step(EVERY, (FLOAT, *BYTES), weight=2)
def rectifier(b):
    x, name = b.take(), b.choice(("RELU", "RELU6", *("RELU_N1_TO_1", "RELU_0_TO_1") * (b.interpreter == LITERT)))
    keeps_scale = name == "RELU6" and b.type != UINT8
    return b.add(name, [x], b.like(x) if keeps_scale or b.chance() else b.tensor(x.shape, b.reach(x)), moves=True)


@step(EVERY, (FLOAT, INT8))
def leaky_relu(b):
    x = b.take()
    return b.add("LEAKY_RELU", [x], b.tensor(x.shape, b.reach(x)), {"alpha": b.choice((0.01, 0.1, 0.25, 1.5))})


@step(EVERY, (FLOAT,))
def prelu(b):
    x = b.take()
    slopes = b.filled(b.tensor(x.shape[-1:], 0.5, INT8 if b.type == INT16 else None))
    return b.add("PRELU", [x, slopes], b.tensor(x.shape, b.reach(x)))


@step(EVERY, (FLOAT, UINT8), weight=3)
def sigmoid(b):
    x, name = b.take(), b.choice(("LOGISTIC", "TANH"))
    grids = {INT16: (2**-15, 0), INT8: (1 / 128, 0), UINT8: (1 / 128, 128), FLOAT: (None, 0)}
    if name == "LOGISTIC":
        grids |= {INT8: (1 / 256, -128), UINT8: (1 / 256, 0)}
    return b.add(name, [x], Tensor(b.type, x.shape, *grids[b.type]))


@step((FLOAT, INT8), (FLOAT, UINT8), weight=2)
def smooth_rectifier(b):
    x, name = b.take(), "HARD_SWISH" if b.type == UINT8 else b.choice(("HARD_SWISH", "ELU"))
    return b.add(name, [x], b.tensor(x.shape, b.reach(x)))


@step(EVERY)
def absolute(b):
    x = b.take()
    return b.add("ABS", [x], b.like(x) if b.chance(0.3) else b.tensor(x.shape, b.reach(x)), moves=True)


@step(EVERY)
def inverse_root(b):
    x = _positive(b)
    return b.add("RSQRT", [x], b.tensor(x.shape, 2))


@step((FLOAT,), (FLOAT,), weight=3)
def float_function(b):
    name = b.choice(("SIN", "COS", "NEG", "SQUARE", "EXP", "LOG", "SQRT", "FLOOR", "CEIL", "ROUND"))
    x = _positive(b) if name in ("LOG", "SQRT") else b.take(exact=name not in ("SIN", "COS", "NEG"))
    return b.add(name, [x], b.like(x), last=name in ("EXP", "SQUARE"))


@step((FLOAT,), (FLOAT,))
def floor_division(b):
    x = b.take(exact=True)
    return b.add(b.choice(("FLOOR_DIV", "FLOOR_MOD")), [x, _nonzero(b, x)], b.like(x))


@step(litert=(FLOAT,), weight=2)
def litert_function(b):
    x, name = b.take(exact=True), b.choice(("SIGN", "POW", "ATAN2", "FAKE_QUANT"))
    if name == "POW":
        x = _positive(b)
    others = [b.partner(x, exact=True, broadcasts=False)] if name == "ATAN2" else [_nonzero(b, x)] * (name == "POW")
    options = {"min": -1.3, "max": 2.0, "num_bits": b.choice((4, 8))} if name == "FAKE_QUANT" else None
    return b.add(name, [x, *others], b.like(x), options)


@step(litert=(FLOAT, *BYTES))
def gelu(b):
    x = b.take()
    y = b.add("GELU", [x], b.tensor(x.shape, b.reach(x)), {"approximate": b.chance()}, last=not b.is_float)
    b.allowed |= {} if b.is_float else {y: 1 / 255}
    return y


@step((FLOAT,), (FLOAT,))
def whole_numbers(b):
    names = ("ADD", "MUL", "MAXIMUM")
    names += ("SUB", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT") * (b.interpreter == LITERT)
    x, name = b.given(Tensor("int32", b.shape())), b.choice(names)
    options = {"fused_activation_function": 0} if name in ("ADD", "SUB", "MUL") else None
    y = b.add(name, [x, b.constant(b.random.integers(1, 9, x.shape[-1:]))], b.like(x), options)
    bits = [b.add("BITCAST", [y], Tensor("uint32", x.shape))] if b.interpreter == LITERT else []
    return [*bits, b.add("CAST", [y], Tensor(FLOAT, x.shape), moves=True, last=True)]


@step((FLOAT,), (FLOAT,))
def truncate(b):
    x = b.take(exact=True)
    return b.add("CAST", [x], Tensor("int32", x.shape))


@step((INT8, INT16), BYTES, weight=2)
def quantize(b):
    x = b.given(Tensor(FLOAT, b.shape()))
    return b.add("QUANTIZE", [x], b.tensor(x.shape, b.choice((4, 64))))


@step((INT8, INT16), BYTES, weight=2)
def requantize(b):
    x = b.take()
    targets = {INT8: (INT8, INT8, UINT8, INT16), INT16: (INT16, INT8), UINT8: (INT8, UINT8)}[b.type]
    return b.add("QUANTIZE", [x], b.tensor(x.shape, b.reach(x), b.choice(targets)))


@step((INT8, INT16), BYTES)
def dequantize(b):
    x = b.take()
    return b.add("DEQUANTIZE", [x], Tensor(FLOAT, x.shape))
