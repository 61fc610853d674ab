"""Small float networks, and onnxruntime's quantisers to make of them what users bring."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests import models


def _weights(**shapes):
    """Scaled so that activations stay near one."""
    return {
        name: models.random(*shape, seed=k) * np.float32(np.prod(shape[1:] if len(shape) != 2 else shape[0]) ** -0.5)
        for k, (name, shape) in enumerate(shapes.items())
    }


def mobile():
    """Hard-swish, squeeze and excite, Relu6, a depthwise layer and a residual."""
    return models.parse(
        """g (float[1,3,12,10] x) => (float[1,5] y) {
            a = Conv<strides=[2,2], pads=[0,0,1,1]>(x, w1, b1)  b = HardSwish(a)
            c = Conv<group=8, pads=[1,1,1,1]>(b, w2, b2)  d = Clip(c, zero, six)
            e = GlobalAveragePool(d)  f = Conv(e, w3, b3)  h = Sigmoid(f)  i = Mul(d, h)
            j = Conv(i, w4)  k = Add(j, b)  l = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(k)
            m = Flatten(l)  n = Gemm<transB=1>(m, w5, b5)  y = Softmax(n)
        }""",
        **_weights(w1=(8, 3, 3, 3), b1=(8,), w2=(8, 1, 3, 3), b2=(8,), w3=(8, 8, 1, 1), b3=(8,), w4=(8, 8, 1, 1)),
        w5=models.random(5, 72) / 8,
        b5=models.random(5),
        zero=np.float32(0),
        six=np.float32(6),
    )


def detector():
    """SiLU, a pad, max pooling, resizing, a split and concats."""
    return models.parse(
        """g (float[1,3,8,8] x) => (float[1,64,6] y) {
            p = Pad(x, pads)  a = Conv(p, w1, b1)  s = Sigmoid(a)  b = Mul(a, s)
            c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
            d = Conv<pads=[1,1,1,1]>(c, w2, b2)  e = LeakyRelu<alpha=0.1>(d)
            f = Resize<mode="nearest">(e, , scales)  h, i = Split<axis=1, num_outputs=2>(b)  j = Concat<axis=1>(f, i, h)
            k = Conv(j, w3, b3)  l = Tanh(k)  m = Reshape(l, shape)  y = Transpose<perm=[0,2,1]>(m)
        }""",
        **_weights(w1=(8, 3, 3, 3), b1=(8,), w2=(4, 8, 3, 3), b2=(4,), w3=(6, 12, 1, 1), b3=(6,)),
        pads=np.array([0, 0, 1, 1, 0, 0, 1, 1]),
        scales=np.float32([1, 1, 2, 2]),
        shape=np.array([1, 6, 64]),
    )


def decoder():
    """A transposed convolution, batch norm, PRelu, linear resizing and a mean."""
    return models.parse(
        """g (float[1,4,5,5] x) => (float[1,4,20] y) {
            a = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w1, b1)  b = Relu(a)
            c = BatchNormalization(b, gain, b1, b1, gain)  d = Conv<group=2, dilations=[2,2], pads=[2,2,2,2]>(c, w2)
            e = PRelu(d, slope)  f = Resize<mode="linear">(e, , scales)  y = ReduceMean<keepdims=0>(f, axes)
        }""",
        **_weights(w1=(4, 6, 4, 4), b1=(6,), w2=(4, 3, 3, 3), slope=(4, 1, 1)),
        gain=np.float32([1, 2, 3, 0.5, 1, 4]),
        scales=np.float32([1, 1, 2, 2]),
        axes=np.array([2]),
    )


def perceptron():
    return models.parse(
        """g (float[4,64] x) => (float[4,7] y) {
            a = MatMul(x, w1)  b = Add(a, b1)  c = Relu(b)  d = Gemm(c, w2, b2)  e = Tanh(d)  y = MatMul(e, w3)
        }""",
        **_weights(w1=(64, 48), b1=(48,), w2=(48, 40), b2=(40,), w3=(40, 7)),
    )


def transformer():
    return models.parse(
        """g (float[1,6,32] x) => (float[1,6,32] y) {
            q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0,2,1,3]>(q1)
            k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0,2,3,1]>(k1)
            v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0,2,1,3]>(v1)
            s0 = MatMul(q, k)  s = Mul(s0, quarter)  p = Softmax(s)
            o0 = MatMul(p, v)  o1 = Transpose<perm=[0,2,1,3]>(o0)  o = Reshape(o1, rows)
            r = Add(o, x)  n = LayerNormalization(r, gain, b2)
            f0 = MatMul(n, w1)  f1 = Add(f0, b1)  f2 = Gelu(f1)  f = MatMul(f2, w2)  y = Add(f, n)
        }""",
        **_weights(wq=(32, 32), wk=(32, 32), wv=(32, 32), w1=(32, 64), b1=(64,), w2=(64, 32), b2=(32,), gain=(32,)),
        heads=np.array([1, 6, 2, 16]),
        rows=np.array([1, 6, 32]),
        quarter=np.float32(0.25),
    )


def recurrent():
    return models.parse(
        """g (float[5,1,12] x) => (float[5,2,1,4] y) {
            h = LSTM<hidden_size=8, direction="bidirectional">(x, w, r, b)  y = MatMul(h, w2)
        }""",
        w=models.random(2, 32, 12) / 4,
        r=models.random(2, 32, 8) / 4,
        b=models.random(2, 64) / 4,
        w2=models.random(8, 4),
    )


def _through_files(quantise, model):
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
            onnx.save(model, source)
            quantise(source, result)
            return onnx.load(result)
    finally:
        logging.disable(logging.NOTSET)


def _saturates(activations, weights):
    """Without VNNI, onnxruntime adds pairs of such products in 16 bits, and is only an oracle for 7-bit weights."""
    return (activations, weights) == ("QUInt8", "QInt8")


def static(model, form="QDQ", activations="QInt8", weights="QInt8", per_channel=True, **extra_options):
    from onnxruntime import quantization as q

    class Samples(q.CalibrationDataReader):
        batches = iter([models.random_inputs(model, seed) for seed in range(4)])

        def get_next(self):
            return next(self.batches, None)

    settings = {"activation_type": q.QuantType[activations], "weight_type": q.QuantType[weights]}
    settings |= {"quant_format": q.QuantFormat[form], "per_channel": per_channel, "extra_options": extra_options}
    settings["reduce_range"] = _saturates(activations, weights)
    return _through_files(lambda source, result: q.quantize_static(source, result, Samples(), **settings), model)


def dynamic(model, weights="QInt8"):
    from onnxruntime import quantization as q

    settings = {"weight_type": q.QuantType[weights], "reduce_range": _saturates("QUInt8", weights)}
    return _through_files(lambda source, result: q.quantize_dynamic(source, result, **settings), model)
