"""Small float models with seeded weights, each with samples of its inputs."""

from dataclasses import dataclass, field

import numpy as np

import aot
from tests.models import parse, random, run_onnxruntime

COUNT = 48
"""Samples to calibrate on. As many more are held out."""


def weights(*shape, seed=0, gain=1.0, depth=None):
    depth = depth or int(np.prod(shape[1:] if len(shape) > 2 else shape[:1]))
    return random(*shape, seed=seed) * np.float32(gain / np.sqrt(depth))


def ints(*numbers):
    return np.array(numbers, np.int64)


@dataclass
class Network:
    model: object
    inputs: dict
    """With twice `COUNT` samples along the first axis."""
    options: dict = field(default_factory=dict)

    @property
    def calibration(self):
        return {name: x[:COUNT] for name, x in self.inputs.items()}

    @property
    def held_out(self):
        return [{name: x[k] for name, x in self.inputs.items()} for k in range(COUNT, 2 * COUNT)]

    def compile(self, quantize="int8", **options):
        return aot.compile(self.model, quantize=quantize, calibration=self.calibration, **self.options, **options)

    def noise(self, compiled):
        """Of the C's first output on the held-out samples, against onnxruntime's."""
        run = compiled.load()
        actual = np.array([next(iter(run(sample).values())) for sample in self.held_out])
        expected = np.array([run_onnxruntime(self.model, sample)[0] for sample in self.held_out])
        return np.sqrt(np.mean((actual - expected) ** 2)) / expected.std()


def samples(*shape, seed=1):
    return random(2 * COUNT, *shape, seed=seed)


def cnn():
    text = """g (float[1,3,8,8] x) => (y) {
        a = Conv <pads = [1,1,1,1]> (x, w1, b1)
        b = Relu(a)
        c = MaxPool <kernel_shape = [2,2], strides = [2,2]> (b)
        d = Conv <pads = [1,1,1,1], group = 8> (c, w2)
        e = HardSwish(d)
        f = Conv(e, w3)
        g = Add(f, c)
        h = Relu(g)
        i = Concat <axis = 1> (h, c)
        j = AveragePool <kernel_shape = [2,2], strides = [2,2]> (i)
        k = Flatten(j)
        y = Gemm(k, w4, b4)
    }"""
    constants = {"w1": weights(8, 3, 3, 3), "w2": weights(8, 1, 3, 3), "w3": weights(8, 8, 1, 1), "w4": weights(64, 5)}
    return Network(parse(text, b1=weights(8), b4=weights(5), **constants), {"x": samples(1, 3, 8, 8)})


def squeeze_and_excite():
    text = """g (float[1,4,6,6] x) => (y) {
        a = Conv(x, w1)
        s = Sigmoid(a)
        b = Mul(a, s)
        c = GlobalAveragePool(b)
        d = Conv(c, w2)
        e = Sigmoid(d)
        f = Mul(b, e)
        g = Conv(f, w3)
        h = PRelu(g, slope)
        i = Flatten(h)
        j = MatMul(i, w4)
        y = LogSoftmax(j)
    }"""
    constants = {"w1": weights(8, 4, 1, 1), "w2": weights(8, 8, 1, 1), "w3": weights(4, 8, 1, 1, gain=3)}
    model = parse(text, w4=weights(144, 6), slope=weights(4, 1, 1, gain=0.3), **constants)
    return Network(model, {"x": samples(1, 4, 6, 6)})


def recurrent(kind, attributes=""):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    directions = 2 if "bidirectional" in attributes else 1
    text = f"""g (float[6,1,5] x) => (y) {{
        steps = {kind} <hidden_size = 8{attributes}> (x, w, r, b)
        flat = Flatten <axis = 0> (steps)
        y = MatMul(flat, head)
    }}"""
    w, r = weights(directions, 8 * gates, 5, depth=5), weights(directions, 8 * gates, 8, depth=16)
    model = parse(text, w=w, r=r, b=weights(directions, 16 * gates, depth=9), head=weights(48 * directions, 4))
    return Network(model, {"x": samples(6, 1, 5)})


_MASKS = {
    "none": ("", "masked = Identity(scores)"),
    "causal": ("", "masked = Add(scores, causal)"),
    "where": ("", "masked = Where(allowed, scores, hidden)"),
    "additive": (", float[1,1,8] mask", "masked = Add(scores, mask)"),
    "padding": (
        ", int64[1,1,8] mask",
        "kept = Cast <to = 1> (mask)\n off = Sub(one, kept)\n huge = Mul(off, lowest)\n masked = Add(scores, huge)",
    ),
}


def transformer(mask="none"):
    port, masking = _MASKS[mask]
    text = f"""g (float[1,8,16] x{port}) => (y) {{
        n = LayerNormalization(x, gamma, beta)
        qkv = MatMul(n, w1)
        q, k, v = Split <axis = 2, num_outputs = 3> (qkv)
        keys = Transpose <perm = [0,2,1]> (k)
        products = MatMul(q, keys)
        scores = Mul(products, quarter)
        {masking}
        shares = Softmax(masked)
        mixed = MatMul(shares, v)
        stream = Add(x, mixed)
        m = LayerNormalization(stream, gamma, beta)
        wide = MatMul(m, w2)
        active = Gelu(wide)
        back = MatMul(active, w3)
        y = Add(stream, back)
    }}"""
    allowed = np.tri(8, dtype=bool)
    scalars = {"quarter": 0.25, "one": 1, "lowest": np.finfo(np.float32).min, "hidden": -np.inf}
    constants = {name: np.float32(value) for name, value in scalars.items()} | {
        "w1": weights(16, 48) * np.repeat(np.float32([1, 1, 4]), 16),
        "w2": weights(16, 24),
        "w3": weights(24, 16),
        "gamma": 1 + weights(16),
        "beta": weights(16, seed=1),
        "allowed": allowed,
        "causal": np.where(allowed, 0, -np.inf).astype(np.float32),
    }
    kept = np.arange(8) < 3 + np.arange(2 * COUNT).reshape(-1, 1, 1, 1) % 6
    masks = {"padding": kept.astype(np.int64), "additive": np.where(kept, 0, -np.inf).astype(np.float32)}
    inputs = {"x": samples(1, 8, 16)} | ({"mask": masks[mask]} if port else {})
    return Network(parse(text, **{name: x for name, x in constants.items() if name in text}), inputs)


def embedding():
    text = """g (int64[1,6] ids) => (y) {
        rows = Gather(table, ids)
        mean = ReduceMean <keepdims = 0> (rows, axis)
        hidden = MatMul(mean, w1)
        active = Tanh(hidden)
        y = MatMul(active, w2)
    }"""
    model = parse(text, table=random(10, 12), axis=ints(1), w1=weights(12, 8), w2=weights(8, 3))
    return Network(model, {"ids": random(2 * COUNT, 1, 6, dtype=np.int64)})


def packed_state():
    """Its state holds a hidden vector within 1, beside a count that grows into the hundreds."""
    text = """g (float[1,6] x, float[1,8,2] state) => (y, next) {
        h3, c3 = Split <axis = 2, num_outputs = 2> (state)
        h = Flatten(h3)
        c = Flatten(c3)
        a = MatMul(x, w)
        b = MatMul(h, r)
        sum = Add(a, b)
        gate = Sigmoid(sum)
        candidate = Tanh(a)
        new_h = Mul(gate, candidate)
        step = Mul(gate, rate)
        kept = Mul(c, decay)
        new_c = Add(kept, step)
        y = MatMul(new_h, head)
        h_out = Unsqueeze(new_h, two)
        c_out = Unsqueeze(new_c, two)
        next = Concat <axis = 2> (h_out, c_out)
    }"""
    constants = {"w": weights(6, 8), "r": weights(8, 8, gain=3), "head": weights(8, 3), "two": ints(2)}
    model = parse(text, rate=np.float32(100), decay=np.float32(0.9), **constants)
    return Network(model, {"x": samples(1, 6)}, {"states": {"next": "state"}})


def delay_line():
    text = """g (float[1,4,1] x, float[1,6,4] state) => (y, next) {
        a = Conv(x, w1)
        b = Relu(a)
        window = Concat <axis = 2> (state, b)
        y = Conv(window, w2)
        next = Slice(window, one, five, two)
    }"""
    model = parse(text, w1=weights(6, 4, 1), w2=weights(3, 6, 5), one=ints(1), five=ints(5), two=ints(2))
    return Network(model, {"x": samples(1, 4, 1)}, {"states": {"next": "state"}})


def cache():
    """Each call writes one row of its state, and attends to all."""
    text = """g (float[1,8] x, int64[1,1] position, float[6,8] state) => (y, next) {
        row = MatMul(x, w)
        next = ScatterND(state, position, row)
        keys = Transpose(next)
        scores = MatMul(x, keys)
        shares = Softmax(scores)
        y = MatMul(shares, next)
    }"""
    inputs = {"x": samples(1, 8) / 2, "position": np.arange(2 * COUNT).reshape(-1, 1, 1) % 6}
    return Network(parse(text, w=weights(8, 8)), inputs, {"states": {"next": "state"}})


def spectrogram():
    text = """g (float[1,64,1] audio) => (y) {
        spectrum = STFT(audio, hop, window)
        power = ReduceSumSquare <keepdims = 0> (spectrum, last)
        bands = MatMul(power, filters)
        floored = Add(bands, tiny)
        levels = Log(floored)
        flat = Flatten(levels)
        hidden = MatMul(flat, w1)
        active = Relu(hidden)
        y = MatMul(active, w2)
    }"""
    constants = {"hop": np.int64(16), "window": np.hanning(16).astype(np.float32), "last": ints(3)}
    constants |= {"filters": np.abs(weights(9, 4)), "tiny": np.float32(1e-9), "w1": weights(16, 8), "w2": weights(8, 3)}
    loudness = np.float32(10) ** np.linspace(-3, 0, 8, dtype=np.float32)[np.arange(2 * COUNT) % 8]
    return Network(parse(text, **constants), {"audio": samples(1, 64, 1) * loudness[:, None, None, None]})


def detector():
    text = """g (float[1,3,6,6] x) => (y) {
        a = Conv(x, w1)
        b = Relu(a)
        c = Conv(b, w2)
        cells = Reshape(c, shape)
        offsets, logits = Split <axis = 1, num_outputs = 2> (cells)
        sizes = Exp(offsets)
        boxes = Mul(sizes, anchors)
        scores = Sigmoid(logits)
        y = Concat <axis = 1> (boxes, scores)
    }"""
    anchors = np.linspace(10, 300, 36, dtype=np.float32)
    model = parse(text, w1=weights(8, 3, 1, 1), w2=weights(4, 8, 1, 1, gain=0.5), shape=ints(1, 4, 36), anchors=anchors)
    return Network(model, {"x": samples(1, 3, 6, 6)})


def branching():
    text = """g (float[1,6] x) => (y) {
        a = MatMul(x, w1)
        total = ReduceSum <keepdims = 0> (x)
        flag = Greater(total, zero)
        b = If (flag) <
            then_branch = yes () => (float[1,8] p) { s = MatMul(a, w2)\n p = Relu(s) },
            else_branch = no () => (float[1,8] q) { q = Tanh(a) }
        >
        y = MatMul(b, w3)
    }"""
    model = parse(text, w1=weights(6, 8), w2=weights(8, 8), w3=weights(8, 3), zero=np.float32(0))
    x = samples(1, 6)
    return Network(model, {"x": x + np.sign(x.sum(axis=2, keepdims=True)) / 8})


def dense(x, w=None):
    """One layer, on these samples."""
    w = weights(x.shape[-1], 8) if w is None else w
    return Network(parse(f"g (float[1,{x.shape[-1]}] x) => (y) {{ y = MatMul(x, w) }}", w=w), {"x": x})
