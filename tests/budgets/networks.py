"""Small networks of the usual kinds, in float and as int8 QDQ.

They are the same to the bit on any machine: every number comes from RandomState's integers, whose stream numpy has
frozen, through arithmetic that IEEE 754 rounds exactly. Weights are scaled to keep activations near one, so ranges
need no calibration.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.models import IR_VERSION

INT8_RMS = 73


@dataclass(frozen=True)
class Tensor:
    name: str
    channels: int
    scale: float = 1.0


class Float:
    """Builds a model layer by layer. Images have their channels first, as in ONNX."""

    def __init__(self):
        self.random = np.random.RandomState(0)
        self.nodes = []
        self.constants = []
        self.inputs = []

    def integers(self, low, high, shape=()):
        return self.random.randint(low, high + 1, shape, np.int32)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def model(self, *outputs):
        results = [onnx.ValueInfoProto(name=output.name) for output in outputs]
        graph = helper.make_graph(self.nodes, "network", self.inputs, results, self.constants)
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", 21)])

    def activation(self, name, channels, low=-4.0, high=4.0):
        return Tensor(name, channels)

    def parameter(self, integers, scales, axis=0):
        """`scales` has one for each index along `axis`."""
        scaled = np.moveaxis(np.moveaxis(integers, axis, -1).astype(np.float32) * scales, -1, axis)
        return self.constant(scaled)

    def input(self, shape, channels):
        self.inputs.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape))
        return self.activation("x", channels, -2.0, 2.2)

    def weights_and_bias(self, x, shape, dead=0):
        """With the output channels first, of which the first `dead` have no weights."""
        weights = self.integers(-127, 127, shape).astype(np.int8)
        weights[:dead] = 0
        gains = self.integers(100, 160, shape[0]) / 100
        scales = (gains / INT8_RMS / math.sqrt(math.prod(shape[1:]))).astype(np.float32)
        bias = self.integers(-2000, 2000, shape[0])
        return self.parameter(weights, scales), self.parameter(bias, scales * np.float32(x.scale))

    def finished(self, name, channels, relu):
        if relu:
            return self.activation(self.node("Relu", name), channels, 0.0, 4.0)
        return self.activation(name, channels, -4.5, 4.0)

    def conv(self, x, channels, taps, stride=1, dilation=1, groups=1, relu=True, dead=0):
        parameters = self.weights_and_bias(x, (channels, x.channels // groups, *taps), dead)
        reaches = [(size - 1) * dilation for size in taps]
        pads = [reach // 2 for reach in reaches] + [reach - reach // 2 for reach in reaches]
        windows = {"strides": [stride] * len(taps), "dilations": [dilation] * len(taps), "pads": pads}
        return self.finished(self.node("Conv", x.name, *parameters, group=groups, **windows), channels, relu)

    def depthwise(self, x, stride=1):
        return self.conv(x, x.channels, (3, 3), stride, groups=x.channels)

    def dense(self, x, channels, relu=True):
        parameters = self.weights_and_bias(x, (channels, x.channels))
        return self.finished(self.node("Gemm", x.name, *parameters, transB=1), channels, relu)

    def add(self, a, b, relu=True):
        return self.finished(self.node("Add", a.name, b.name), a.channels, relu)

    def apply(self, op, x, *operands, channels=None, low=-4.5, high=4.0, **attributes):
        return self.activation(self.node(op, x.name, *operands, **attributes), channels or x.channels, low, high)

    def reshape(self, x, *shape):
        return self.apply("Reshape", x, self.constant(np.int64(shape)), channels=shape[-1])

    def softmax(self, x):
        return self.apply("Softmax", x, low=0.0, high=255 / 256)

    def classify(self, x, classes):
        pooled = self.apply("GlobalAveragePool", x, low=0.0, high=4.0)
        return self.softmax(self.dense(self.apply("Flatten", pooled, low=0.0, high=4.0), classes, relu=False))


class Int8(Float):
    def activation(self, name, channels, low=-4.0, high=4.0):
        scale = (high - low) / 255
        grid = self.constant(np.float32(scale)), self.constant(np.int8(round(-128 - low / scale)))
        return Tensor(self.node("DequantizeLinear", self.node("QuantizeLinear", name, *grid), *grid), channels, scale)

    def parameter(self, integers, scales, axis=0):
        return self.node("DequantizeLinear", self.constant(integers), self.constant(scales), axis=axis)


# A classifier also gives its last image, as pooling and softmax would hide a wrong bit from a checksum.


def ds_cnn(net):
    x = net.conv(net.input((1, 1, 25, 10), 1), 32, (10, 4), stride=2)
    for _ in range(2):
        x = net.conv(net.depthwise(x), 32, (1, 1))
    return net.model(net.classify(x, 12), x)


def resnet(net):
    x = net.conv(net.input((1, 3, 16, 16), 3), 16, (3, 3))
    x = net.add(x, net.conv(net.conv(x, 16, (3, 3)), 16, (3, 3), relu=False))
    shortcut = net.conv(x, 32, (1, 1), stride=2, relu=False)
    x = net.add(shortcut, net.conv(x, 32, (3, 3), stride=2, relu=False))
    return net.model(net.classify(x, 10), x)


def mobilenet(net):
    x = net.conv(net.input((1, 3, 32, 32), 3), 8, (3, 3), stride=2)
    x = net.conv(net.depthwise(x), 32, (1, 1), dead=12)
    x = net.conv(net.depthwise(x, stride=2), 24, (1, 1), relu=False)
    return net.model(net.apply("HardSwish", x, low=-0.375))


def mlp(net):
    x = net.input((1, 160), 160)
    for channels in (64, 10, 64):
        x = net.dense(x, channels)
    return net.model(net.dense(x, 75, relu=False))


def cnn_1d(net):
    x = net.conv(net.input((1, 6, 64), 6), 16, (5,))
    x = net.apply("MaxPool", x, low=0.0, kernel_shape=[2], strides=[2])
    x = net.conv(x, 18, (3,), dilation=2)
    return net.model(net.apply("AveragePool", x, low=0.0, kernel_shape=[4], strides=[4]))


def attention(net):
    tokens, heads, width = 32, 2, 16
    x = net.input((tokens, heads * width), heads * width)

    def by_head(order):
        return net.apply(
            "Transpose", net.reshape(net.dense(x, x.channels, relu=False), tokens, heads, width), perm=order
        )

    queries, keys, values = by_head([1, 0, 2]), by_head([1, 2, 0]), by_head([1, 0, 2])
    scores = net.softmax(net.apply("MatMul", queries, keys.name, low=-16.0, high=16.0))
    mixed = net.apply("Transpose", net.apply("MatMul", scores, values.name), perm=[1, 0, 2])
    return net.model(net.add(x, net.reshape(mixed, tokens, heads * width), relu=False))


def recurrent(net):
    steps, inputs, hidden = 8, 12, 16
    x = net.input((steps, 1, inputs), inputs)

    def weights(*shape):
        return net.constant(net.integers(-127, 127, (1, *shape)).astype(np.float32) / 256)

    gates = weights(3 * hidden, inputs), weights(3 * hidden, hidden), weights(6 * hidden)
    x = net.reshape(net.apply("GRU", x, *gates, hidden_size=hidden, linear_before_reset=1), steps, hidden)
    x = net.apply("LayerNormalization", x, net.constant(np.full(hidden, 0.5, np.float32)))
    return net.model(net.dense(x, 4, relu=False))


_BOTH_WAYS = (ds_cnn, resnet, mobilenet, mlp, cnn_1d, attention)
INT8 = {f"{build.__name__}_int8": (build, Int8) for build in _BOTH_WAYS}
FLOAT = {f"{build.__name__}_f32": (build, Float) for build in (*_BOTH_WAYS, recurrent)}


@cache
def network(name):
    build, builder = (INT8 | FLOAT)[name]
    return build(builder())


def inputs_for(compilation):
    (port,) = compilation.model.inputs
    integers = np.random.RandomState(1).randint(-128, 128, port.type.shape, np.int32)
    values = integers if port.type.dtype == np.int8 else integers / 64
    return {port.name: values.astype(port.type.dtype)}
