"""Networks with new random weights for each seed, quantised by onnxruntime on new samples."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from tests.models import parse

CNN = """g (float[1,3,12,12] x) => (float[1,5] y) {
    c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    r1 = Relu(c1)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
    c2 = Conv<pads = [1, 1, 1, 1], group = 8>(p, w2, b2)
    s = Sigmoid(c2)
    m = Mul(c2, s)
    c3 = Conv(m, w3, b3)
    a = Add(c3, p)
    j = Concat<axis = 1>(a, c3)
    g = GlobalAveragePool(j)
    f = Flatten(g)
    d = Gemm<transB = 1>(f, w4, b4)
    y = Softmax(d)
}"""
CNN_WEIGHTS = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "b2": (8,), "w3": (8, 8, 1, 1), "b3": (8,)}
CNN_WEIGHTS |= {"w4": (5, 16), "b4": (5,)}
GRU = """g (float[6,1,10] x) => (float[1,1] y) {
    e = MatMul(x, w0)
    all, last = GRU<hidden_size = 12, linear_before_reset = 1>(e, w, r, b)
    f = Flatten(last)
    h = PRelu(f, slope)
    o = MatMul(h, w1)
    y = Add(o, b1)
}"""
GRU_WEIGHTS = {"w0": (10, 8), "w": (1, 36, 8), "r": (1, 36, 12), "b": (1, 72), "slope": (1,), "w1": (12, 1), "b1": (1,)}
NETWORKS = {"cnn": (CNN, CNN_WEIGHTS), "gru": (GRU, GRU_WEIGHTS)}


def trained(name, seed):
    """Layers differ in gain from seed to seed, and some channels are dead."""
    text, shapes = NETWORKS[name]
    random = np.random.default_rng(seed)
    weights = {}
    for key, shape in shapes.items():
        array = random.standard_normal(shape) * 2 ** random.uniform(-3, 0)
        if len(shape) == 4:
            array[random.random(shape[0]) < 0.15] = 0
        weights[key] = array.astype(np.float32)
    return parse(text, **weights)


def samples(model, seed, count=8):
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    random = np.random.default_rng([seed, 1])
    spread, middle = 2 ** random.uniform(-2, 2), random.choice([0, 0, 1, -1])
    return ((random.standard_normal((count, *shape)) + middle) * spread).astype(np.float32)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, arrays):
        self._left = iter(arrays)

    def get_next(self):
        return next(({"x": array} for array in self._left), None)


def requantised(name, seed, **settings):
    model = trained(name, seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        quantization.quantize_static(model, path, _Reader(samples(model, seed)), **settings)
        return onnx.load(path)
