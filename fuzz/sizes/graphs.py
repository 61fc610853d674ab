"""A random model with ranged dimensions for each seed: a chain of layers on [batch, channels, *space]."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fuzz.builder import IR_VERSION

STEPS = []
_COORDINATES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    dims: dict
    """Each with its range."""
    states: dict = field(default_factory=dict)
    inputs: dict = field(default_factory=dict)
    """Values that it is known to take, if it cannot take just any."""


class Chain:
    def __init__(self, random, axes):
        self.random, self.axes = random, axes
        self.nodes, self.constants = [], []
        self.channels = self.choice(1, 2, 3, 4, 8, 17)
        self.reads_count = False

    def choice(self, *choices):
        return choices[self.random.integers(len(choices))]

    def each_axis(self, *choices):
        return [self.choice(*choices) for _ in range(self.axes)]

    def axis(self):
        return 2 + int(self.random.integers(self.axes))

    def constant(self, data):
        self.constants.append(numpy_helper.from_array(np.asarray(data), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant((self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32))

    def __call__(self, op_type, *inputs, **attributes):
        """An input that is not a name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def windows(self):
        kernel = self.each_axis(1, 2, 3, 3, 5)
        attributes = {"kernel_shape": kernel, "strides": self.each_axis(1, 1, 2, 3)}
        if self.random.random() < 0.2 and all(np.less_equal(attributes["strides"], kernel)):
            return attributes | {"auto_pad": self.choice("SAME_UPPER", "SAME_LOWER")}
        return attributes | {"pads": [int(self.random.integers(size)) for size in kernel * 2]}


def step(function):
    STEPS.append(function)
    return function


@step
def conv(g, x):
    windows, groups = g.windows(), g.choice(1, 1, g.channels)
    inputs, g.channels = g.channels // groups, groups * g.choice(1, 2) if groups > 1 else g.choice(1, 4, 20)
    dilations = {"dilations": g.each_axis(1, 1, 2)} if "pads" in windows else {}
    weights = g.weights(g.channels, inputs, *windows["kernel_shape"])
    return g("Relu", g("Conv", x, weights, g.weights(g.channels), group=groups, **windows, **dilations))


@step
def residual(g, x):
    weights = g.weights(g.channels, g.channels, *[3] * g.axes)
    return g("Add", x, g("Conv", g("Tanh", x), weights, pads=[1] * 2 * g.axes))


@step
def integer_conv(g, x):
    windows, zero_point = g.windows(), g.choice(np.uint8(0), np.uint8(128))
    signs = g("QuantizeLinear", g("Sign", g("Sub", x, np.float32(0.1234))), np.float32(0.25), zero_point)
    weights = g.random.integers(0, 3, (3, g.channels, *windows["kernel_shape"])).astype(np.uint8)
    g.channels = 3
    return g("Mul", g("Cast", g("ConvInteger", signs, weights, zero_point, **windows), to=1), np.float32(1 / 64))


@step
def conv_transpose(g, x):
    kernel, inputs, g.channels = g.each_axis(2, 3, 4), g.channels, g.choice(1, 3)
    pads = [int(g.random.integers((size + 1) // 2)) for size in kernel * 2]
    return g("ConvTranspose", x, g.weights(inputs, g.channels, *kernel), strides=g.each_axis(1, 2), pads=pads)


@step
def pool(g, x):
    kind, windows = g.choice("MaxPool", "AveragePool"), g.windows()
    counting = {"count_include_pad": g.choice(0, 1)} if kind == "AveragePool" else {}
    return g(kind, x, ceil_mode=g.choice(0, 1) if "pads" in windows else 0, **windows, **counting)


@step
def pad(g, x):
    mode = g.choice("constant", "constant", "reflect", "edge")
    pads = [0, 0, *g.each_axis(0, 1, 2), 0, 0, *g.each_axis(0, 1, 2)]
    return g("Pad", x, pads, *[np.float32(0.5)] * (mode == "constant"), mode=mode)


@step
def resize(g, x):
    mode = g.choice("nearest", "linear") if g.axes == 2 else "nearest"
    how = {"mode": mode, "coordinate_transformation_mode": g.choice(*_COORDINATES)}
    if g.choice(True, False):
        return g("Resize", x, "", np.float32([1, 1, *g.each_axis(1, 2, 2, 4)]), **how)
    halved = g("MaxPool", x, kernel_shape=[1] * g.axes, strides=[2] * g.axes)
    return g("Add", x, g("Resize", halved, "", "", g("Shape", x), **how | {"mode": "linear" if g.axes == 2 else mode}))


@step
def normalization(g, x):
    return g("InstanceNormalization", x, g.weights(g.channels), g.weights(g.channels), epsilon=0.1)


@step
def along_an_axis(g, x):
    kind = g.choice("Softmax", "LogSoftmax", "CumSum")
    return g(kind, x, np.int64(g.axis())) if kind == "CumSum" else g(kind, x, axis=g.axis())


@step
def statistic(g, x):
    kind = g.choice("ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2", "GlobalAveragePool", "GlobalMaxPool")
    axes = [g.choice([0], [1], [g.axis()], [1, 2], list(range(2, 2 + g.axes)))] * kind.startswith("Reduce")
    return g("Sub", x, g("Tanh", g(kind, x, *axes)))


@step
def part(g, x):
    start, stop, stride = g.choice((1, 2**62, 1), (0, -1, 1), (-3, 2**62, 1), (0, 5, 1), (0, 99, 2), (-1, -99, -1))
    return g("Slice", x, [start], [stop], [g.axis()], [stride])


@step
def part_that_the_data_decides(g, x):
    g.reads_count = True
    return g("Slice", x, [0], g("Add", "count", [3]), [g.axis()])


@step
def joined(g, x):
    axis = g.choice(1, g.axis())
    parts = [x, g("Neg", x), g("ReduceMax", x, [axis])]
    g.channels = 2 * g.channels + 1 if axis == 1 else g.channels
    return g("Concat", *(parts[k] for k in g.random.permutation(3)), axis=axis)


@step
def positions(g, x):
    size = g("Gather", g("Shape", x), np.int64(-1))
    return g("Add", x, g("Sin", g("Cast", g("Range", np.int64(0), size, np.int64(1)), to=1)))


@step
def flattened(g, x):
    flat = g("Reshape", x, g.choice([-1], [0, -1], [0, 0, -1]))
    return g("Reshape", g("Softmax", flat), g("Shape", x))


@step
def attention(g, x):
    flat = g("Reshape", x, [0, 0, -1])
    weights = g("Softmax", g("MatMul", g("Transpose", g("Tanh", flat), perm=[0, 2, 1]), flat))
    return g("Reshape", g("MatMul", flat, g("Transpose", weights, perm=[0, 2, 1])), g("Shape", x))


@step
def recurrent(g, x):
    kind, direction = g.choice("GRU", "LSTM", "RNN"), g.choice("forward", "reverse", "bidirectional")
    count, width = 1 + (direction == "bidirectional"), 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    x = g("Pad", x, [0] * (4 + g.axes) + [1] * g.axes)  # onnxruntime aborts on an empty sequence
    steps = g("Transpose", g("Reshape", x, [0, 0, -1]), perm=[2, 0, 1])
    weights = g.weights(count, width, g.channels), g.weights(count, width, 3)
    y = g("Transpose", g(kind, steps, *weights, hidden_size=3, direction=direction), perm=[2, 1, 3, 0])
    g.channels = 3 * count
    return g("Reshape", y, g("Concat", g("Shape", x, end=1), [g.channels], g("Shape", x, start=2), axis=0))


def generate(seed):
    random = np.random.default_rng(seed)
    g = Chain(random, int(random.integers(1, 3)))
    dims = {"length": (g.choice(1, 1, 4), g.choice(*(9, 16, 40, 70)[: 4 if g.axes == 1 else 2]))}
    dims |= {"batch": (1, 3)} if random.random() < 0.25 else {}
    dims |= {"width": (2, 6)} if g.axes == 2 and random.random() < 0.6 else {}
    space = ["length", "width" if "width" in dims else 3][: g.axes]
    shape = ["batch" if "batch" in dims else g.choice(1, 1, 2), g.channels, *space]
    inputs, outputs, x, states = [helper.make_tensor_value_info("x", 1, shape)], [], "x", {}
    if g.axes == 1 and "batch" not in dims and random.random() < 0.3:
        dims["past"] = (g.choice(0, 0, 2), dims["length"][1] + 8)
        inputs.append(helper.make_tensor_value_info("cache", 1, [*shape[:2], "past"]))
        x = g("Concat", "cache", g("Tanh", x), axis=2)
        outputs, states = [x], {x: "cache"}
    for _ in range(g.choice(1, 2, 3, 4)):
        x = g.choice(*STEPS)(g, x)
    inputs += [helper.make_tensor_value_info("count", 7, [1])] * g.reads_count
    results = [onnx.ValueInfoProto(name=name) for name in (x, *outputs)]
    graph = helper.make_graph(g.nodes, f"sizes{seed}", inputs, results, g.constants)
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", 19)])
    return Case(graph.name, model, dims, states)
