"""A random model over time for each seed. Tensors are [batch, channels, time], and may have a further axis."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper

from aot.options import Stream
from fuzz.builder import F32, I8, IR_VERSION, Builder, MisfitError, need, needed

TIME = 2
SIGNAL_LENGTH = 96
_END = 2**62


@dataclass
class Case:
    name: str
    kind: str
    """`window`, `signal`, or `state` for a model that keeps its own frames."""
    model: onnx.ModelProto
    options: dict
    shapes: dict
    """Of the whole model's inputs."""


class _Builder(Builder):
    def __init__(self, seed):
        super().__init__(np.random.default_rng([seed, 2]), 21)
        self.is_quantized = self.chance(0.35)
        self.stride = 1
        """Of the latest result. Every frame count that it divides suits a signal."""
        self.multiple = 1
        self.is_signal = False

    def slowed(self, stride):
        need(SIGNAL_LENGTH // 4 % (self.stride * stride) == 0)
        return stride

    def filters(self, shape, depth):
        if not self.is_quantized:
            return self.constant(self.data(F32, shape, depth**-0.5))
        integers = self.constant(self.random.integers(-127, 128, shape), I8)
        return self.node("DequantizeLinear", integers, self.constant(depth**-0.5 / 70, F32))

    def rounded(self, x):
        if not self.is_quantized:
            return x
        grid = self.constant(self.choice((0.02, 0.031)), F32), self.constant(self.choice((0, -128, 17)), I8)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def along_time(self, x, value, otherwise):
        return [value, *[otherwise] * (x.rank - 3)]

    def pads(self, x, before, after):
        return [*self.along_time(x, before, 0), *self.along_time(x, after, 0)]

    def cut(self, x, start, stop=0, step=1):
        return self.node("Slice", x, [start], [-stop or _END], [TIME], [step])


def _conv(b, x, same=False):
    size, dilation = b.choice((1, 2, 3, 3, 4, 5)), b.choice((1, 1, 1, 2, 3, 9))
    stride, spare = 1 if same else b.slowed(b.choice((1, 1, 1, 2, 2, 3))), (size - 1) * dilation
    before = b.choice((0, spare, spare // 2, b.integer(0, spare + (not same))))
    after = spare - before if same else b.choice((0, 0, max(spare - before, 0), b.integer(0, 3)))
    need(x.shape[TIME] + before + after > spare)
    groups = b.choice((1, 1, x.shape[1]))
    channels = x.shape[1] if same or groups > 1 else b.choice((1, 2, 3, 4, 8))
    shape = (channels, x.shape[1] // groups, *b.along_time(x, size, b.choice((1, 3))))
    pads = [before, *[shape[-1] // 2] * (x.rank - 3), after, *[shape[-1] // 2] * (x.rank - 3)]
    form = {"strides": b.along_time(x, stride, 1), "dilations": b.along_time(x, dilation, 1), "pads": pads}
    bias = None if b.is_quantized else b.constant(b.data(F32, channels))
    y = b.node("Conv", x, b.filters(shape, math.prod(shape[1:])), bias, group=groups, **form)
    b.stride *= stride
    return b.rounded(y)


def _transposed(b, x):
    stride = b.choice((1, 2, 2, 3, 4))
    size = b.choice((stride, 2 * stride, b.integer(1, 5)))
    shape = (x.shape[1], b.choice((1, 2, 4)), *b.along_time(x, size, 1))
    form = {"strides": b.along_time(x, stride, 1), "pads": b.pads(x, b.integer(0, size - 1), b.integer(0, size - 1))}
    y = b.node("ConvTranspose", x, b.filters(shape, x.shape[1]), **form)
    b.stride //= math.gcd(b.stride, stride)
    return b.rounded(y)


def _pool(b, x, same=False):
    size, stride = b.integer(2, 4), 1 if same else b.slowed(b.choice((1, 2, 2, 3)))
    before = b.integer(0, size - 1)
    need(same or x.shape[TIME] + before >= size)
    form = {"kernel_shape": b.along_time(x, size, 1), "strides": b.along_time(x, stride, 1)}
    form["pads"] = b.pads(x, before, size - 1 - before if same else b.integer(0, size - 1))
    y = (
        b.node("MaxPool", x, **form)
        if b.chance(0.5)
        else b.node("AveragePool", x, count_include_pad=b.integer(0, 1), **form)
    )
    b.stride *= stride
    return b.rounded(y)


def _pad(b, x):
    mode, before, after = b.choice(("constant", "constant", "reflect", "edge")), b.integer(0, 6), b.integer(0, 3)
    need(max(before, after) < x.shape[TIME] // 2)
    fill = float(b.integer(-1, 1)) if mode == "constant" else None
    return b.node("Pad", x, [before, after], fill, [TIME], mode=mode)


def _prefix(b, x):
    frames = b.data(F32, (*x.shape[:TIME], b.integer(1, 4), *x.shape[TIME + 1 :]))
    return b.node("Concat", b.constant(frames), x, axis=TIME)


def _slice(b, x):
    step = b.slowed(b.choice((1, 1, 2)))
    y = b.cut(x, b.integer(0, 4), b.integer(0, 3), step)
    b.stride *= step
    return y


def _repeat(b, x):
    mode, factor = b.choice((("nearest", 2), ("nearest", 3), ("linear", 2)))
    return b.node("Resize", x, None, b.constant([1, 1, *b.along_time(x, factor, 1)], F32), mode=mode)


def _framewise(b, x, same=True):
    match b.integer(0, 4):
        case 0:
            return b.rounded(b.node("Softmax", x, axis=1))
        case 1:
            return b.rounded(b.node("Mul", x, b.constant(b.data(F32, (x.shape[1], *[1] * (x.rank - 2))))))
        case 2:
            return b.rounded(b.node("Sub", x, b.node("ReduceMean", x, [1])))
    return b.rounded(b.node(b.choice(("Relu", "Tanh", "Sigmoid", "Abs")), x))


def _dense(b, x):
    need(x.rank == 3)
    rows = b.node("Transpose", x, perm=[0, 2, 1])
    y = b.rounded(b.node("MatMul", rows, b.filters((x.shape[1], b.integer(1, 6)), x.shape[1])))
    return b.node("Transpose", y, perm=[0, 2, 1])


def _branches(b, x):
    sides = [x, x]
    for _ in range(b.integer(1, 3)):
        side = b.integer(0, 1)
        sides[side] = b.choice((_conv, _conv, _pool, _framewise))(b, sides[side], same=True)
    if b.chance(0.25):  # one is ahead of the other
        shift = b.integer(1, 3)
        sides = [b.cut(sides[0], shift), b.cut(sides[1], 0, shift)]
    return b.rounded(b.node("Concat", *sides, axis=1) if b.chance(0.35) else b.node(b.choice(("Add", "Mul")), *sides))


def _recurrent(b, x):
    need(x.rank == 3)
    kind, hidden = b.choice(("RNN", "GRU", "LSTM")), b.integer(1, 4)
    width = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    weights = [b.constant(b.data(F32, (1, width, depth), 0.5)) for depth in (x.shape[1], hidden)]
    bias = b.constant(b.data(F32, (1, 2 * width)))
    first = b.choice((None, None, b.constant, b.input))
    first = first and first(b.data(F32, (1, x.shape[0], hidden)))
    direction = "forward" if b.is_signal else b.choice(("forward", "reverse"))
    steps = b.node("Transpose", x, perm=[2, 0, 1])
    y = b.node(kind, steps, *weights, bias, None, first, hidden_size=hidden, direction=direction)
    return b.rounded(b.node("Transpose", b.node("Squeeze", y, [1]), perm=[1, 2, 0]))


def _across_bands(b, x):
    """The half of a dual-path block in which time is the batch, or a dense layer on rows that mix it with the bands."""
    need(x.rank == 4 and x.shape[0] == 1)
    _, channels, frames, bands = x.shape
    steps, hidden = b.node("Transpose", b.node("Squeeze", x, [0]), perm=[2, 1, 0]), b.integer(1, 4)
    if b.chance(0.4):
        rows = b.node("Reshape", steps, [-1, channels])
        y = b.node("Gemm", rows, b.filters((channels, hidden), channels), b.constant(b.data(F32, hidden)))
        y = b.node("Reshape", b.rounded(y), [bands, -1, hidden])
        return b.node("Unsqueeze", b.node("Transpose", y, perm=[2, 1, 0]), [0])
    kind, sides = b.choice(("GRU", "LSTM")), b.choice((1, 2))
    width, direction = hidden * (3 if kind == "GRU" else 4), ("forward", "bidirectional")[sides - 1]
    weights = [b.constant(b.data(F32, (sides, width, depth), 0.5)) for depth in (channels, hidden)]
    y = b.node("Transpose", b.node(kind, steps, *weights, hidden_size=hidden, direction=direction), perm=[1, 3, 2, 0])
    return b.rounded(
        b.node("Reshape", y, [1, sides * hidden, -1, bands], like=[x.sized(1, sides * hidden, frames, bands)])
    )


def _running_sum(b, x):
    return b.rounded(b.node("Tanh", b.node("CumSum", x, b.constant(TIME, np.int64))))


def _spectrum(b, x):
    need(x.rank == 3 and x.shape[1] == 1)
    size, hop = b.choice((4, 6, 8)), b.slowed(b.choice((1, 2, 3, 4)))
    need(size < x.shape[TIME])
    like = replace(x, shape=(x.shape[0], (x.shape[TIME] - size) // hop + 1, size // 2 + 1, 2))
    window = b.constant(np.hanning(size) / size, F32)
    bins = b.node("STFT", b.node("Transpose", x, perm=[0, 2, 1]), b.constant(hop, np.int64), window, like=[like])
    b.stride *= hop
    return b.rounded(b.node("Transpose", b.node("ReduceL2", bins, [3], keepdims=0), perm=[0, 2, 1]))


def _conditioned(b, x):
    return b.rounded(b.node("Add", x, b.input(b.data(F32, (x.shape[1], *[1] * (x.rank - 2))))))


def _positional(b, x):
    return b.rounded(b.node("Add", x, b.constant(b.data(F32, x.shape[TIME:]))))


def _excited(b, x):
    return b.rounded(b.node("Mul", x, b.node("Sigmoid", b.node("ReduceMean", x, [TIME]))))


def _reversed(b, x):
    return b.node("Slice", x, [-1], [-_END], [TIME], [-1])


def _head(b, x):
    match b.integer(0, 3):
        case 0:
            return b.node(b.choice(("ReduceMean", "ReduceMax")), x, [TIME])
        case 1:
            return b.node("Gather", x, b.constant(b.choice((-1, -1, 0, x.shape[TIME] // 2)), np.int64), axis=TIME)
        case 2:
            return b.node("MatMul", b.node("Flatten", x), b.filters((x.size // x.shape[0], 3), x.size))
    return x


_ALONG_TIME = {_conv: 8, _branches: 5, _framewise: 2, _pool: 2, _transposed: 2, _pad: 2, _slice: 1.5, _recurrent: 1.5}
_ALONG_TIME |= {
    _dense: 1,
    _spectrum: 3,
    _repeat: 0.7,
    _prefix: 0.5,
    _running_sum: 0.4,
    _conditioned: 0.4,
    _across_bands: 3,
}
_ON_A_WINDOW = _ALONG_TIME | {_positional: 0.3, _excited: 0.4, _reversed: 0.2}


def _chain(b, x, steps):
    results, odds = [x], np.array(list(steps.values()))
    wanted = b.choice((1, 2, 3, 3, 4, 5, 6))
    while len(results) <= wanted:
        stride = b.stride
        with suppress(MisfitError):
            y = list(steps)[b.random.choice(len(odds), p=odds / odds.sum())](b, results[-1])
            need((4 if b.is_signal else 1) <= y.shape[TIME] <= 4 * SIGNAL_LENGTH)
            results.append(y)
            b.multiple = math.lcm(b.multiple, b.stride, stride)
            stride = b.stride
        b.stride = stride
    return results[1:]


def _fifo(b, x, states):
    """Frames of earlier calls joined to `x`, in each of the ways that people write it."""
    new, held = x.shape[TIME], b.choice((1, 2, 4, 7, 12, 40))
    old = b.input(b.data(F32, (*x.shape[:TIME], held, *x.shape[TIME + 1 :])))
    grid = b.constant(0.03, F32), b.constant(b.choice((0, -128, 9)), I8)

    def on_grid(y):
        return b.node("DequantizeLinear", b.node("QuantizeLinear", y, *grid), *grid) if b.is_quantized else y

    past, x = on_grid(old), on_grid(x)
    match b.integer(0, 3):
        case 0 if held > new:
            joined = states[old] = on_grid(b.node("Concat", b.cut(past, new), x, axis=TIME))
        case 1:
            joined = on_grid(b.node("Concat", x, past, axis=TIME))
            states[old] = b.cut(joined, 0, new)
        case 2 if held >= new:
            rows = np.arange(new).reshape(new, *[1] * (x.rank - 3)) + b.integer(0, held - new)
            joined = b.node("ScatterElements", past, b.constant(np.broadcast_to(rows, x.shape)), x, axis=TIME)
            states[old] = joined
        case _:
            joined = on_grid(b.node("Concat", past, x, axis=TIME))
            states[old] = b.cut(joined, new)
    size = b.choice((2, 3, joined.shape[TIME] - new + 1))
    dilation = max((joined.shape[TIME] - new) // max(size - 1, 1), 1)
    need((size - 1) * dilation < joined.shape[TIME])
    shape = (x.shape[1], x.shape[1], *b.along_time(x, size, 1))
    y = b.node("Conv", joined, b.filters(shape, math.prod(shape[1:])), dilations=b.along_time(x, dilation, 1))
    return b.rounded(b.node("Add", y, b.node("ReduceMax", past, [TIME])) if b.chance(0.2) else y)


def generate(seed):
    b = _Builder(seed)
    kind = b.choice(("window",) * 5 + ("signal",) * 5 + ("state",))
    b.is_signal = kind == "signal"
    length = {"window": b.integer(6, 70), "signal": SIGNAL_LENGTH, "state": b.integer(1, 3)}[kind]
    shape = (b.choice((1, 1, 1, 1, 2)), b.choice((1, 1, 2, 3, 8)), length, *b.choice(((), (), (), (3,))))
    x, states = b.input(b.data(F32, shape)), {}
    streamed = [x, b.input(b.data(F32, shape))] if b.chance(0.1) else [x]
    first = b.rounded(b.node("Add", *streamed) if streamed[1:] else x)
    if kind == "state":
        outputs = [first]
        while not states or b.chance(0.5):
            with suppress(MisfitError):
                own = {}
                outputs, states = [_fifo(b, outputs[0], own)], states | own
        options = {"states": {new.name: old.name for old, new in states.items()}}
    else:
        results = _chain(b, first, _ALONG_TIME if b.is_signal else _ON_A_WINDOW)
        outputs = [y for y in results[:-1] if b.chance(0.1)] + [results[-1] if b.is_signal else _head(b, results[-1])]
        frames = b.choice((None, None, b.multiple * b.integer(1, 4), None if b.is_signal else b.integer(1, 9)))
        options = {"streams": {each.name: Stream(TIME, frames and min(frames, length)) for each in streamed}}
    outputs = list(dict.fromkeys([*outputs, *states.values()]))
    _, read = needed(b.nodes, [y.name for y in outputs])
    graph = b.graph([each for each in b.inputs if each.name in read], outputs)
    shapes = {each.name: each.shape for each in streamed}
    for info in graph.input if b.is_signal else ():
        if info.name in shapes:
            info.type.tensor_type.shape.dim[TIME].dim_param = "time"
    for info in graph.output:
        info.type.tensor_type.ClearField("shape")
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", b.opset)])
    return Case(f"stream{seed}", kind, model, options, shapes)
