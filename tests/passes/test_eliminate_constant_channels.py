from dataclasses import replace

import numpy as np
import pytest

from aot import ops, reference
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import arg, clamp
from aot.ir.window import Window
from aot.passes.eliminate_constant_channels import eliminate_constant_channels
from aot.targets import resolve_target
from tests import models
from tests.passes.quantization.layer import optimized

FILL = -20
POINT, PADDED, VALID = [Window()] * 2, [Window(3, before=1, after=1)] * 2, [Window(2)] * 2
DEAD = slice(3, 11)


class Network:
    def __init__(self, seed=0):
        self.generator = np.random.default_rng(seed)
        self.x = placeholder(np.int8, (1, 6, 6, 4))

    def conv(self, x, outputs=16, windows=POINT, groups=1, dead=slice(0), level=7, unread=slice(0)):
        weights = self.generator.integers(-9, 10, (outputs, *(w.size for w in windows), x.shape[-1] // groups))
        weights[weights == 0] = 1
        bias = self.generator.integers(-200, 200, outputs)
        weights[dead], weights[..., unread], bias[dead] = 0, 0, level << 4
        node = ops.conv(x, constant(weights, np.int8), constant(bias, np.int32), windows, groups, FILL).node
        return replace(node, epilogue=clamp(arg(0, np.int32) >> 4, -128, 127).cast(np.int8)).output

    def channels(self, *outputs, target="cortex-m4"):
        """Of each layer after the pass, which must change no result."""
        before = Graph((self.x,), outputs)
        after = eliminate_constant_channels(before, resolve_target(target))
        ops.check_graph(after)
        inputs = [self.generator.integers(-30, 30, self.x.shape, np.int8)]
        models.assert_same(reference.run(after, inputs), reference.run(before, inputs))
        return [node.output.shape[-1] for node in after.nodes if node.op in ("conv", "matmul")]


@pytest.fixture
def net():
    return Network()


def test_constants_pass_a_depthwise_layer_and_a_pool_into_the_next_bias(net):
    x = net.conv(net.conv(net.x, dead=DEAD), windows=VALID, groups=16)
    assert net.channels(net.conv(ops.pool(x, "max", PADDED), 5, VALID)) == [8, 8, 5]


@pytest.mark.parametrize(("level", "kept"), [(FILL, 8), (7, 16)])
def test_a_constant_stays_where_the_border_differs(net, level, kept):
    x = net.conv(net.x, dead=DEAD, level=level)
    assert net.channels(net.conv(x, 5, PADDED)) == [kept, 5]
    assert net.channels(net.conv(net.conv(x, windows=PADDED, groups=16), 5)) == [kept, kept, 5]


def test_a_depthwise_channel_without_weights_frees_the_layer_before(net):
    assert net.channels(net.conv(net.conv(net.conv(net.x), 16, PADDED, 16, dead=DEAD), 5)) == [8, 8, 5]


def test_unread_channels_go(net):
    assert net.channels(net.conv(net.conv(net.conv(net.x), 16, PADDED, 16), 5, unread=DEAD)) == [8, 8, 5]


def test_flattening(net):
    rows = ops.reshape(net.conv(net.x, dead=DEAD), (1, -1))
    assert net.channels(ops.matmul(rows, constant(net.generator.integers(1, 9, (rows.size, 3), np.int8)))) == [8, 3]


def test_a_residual_keeps_what_either_side_needs(net):
    x = ops.scalar("add", net.conv(net.x, dead=slice(0, 8)), net.conv(net.x, dead=slice(4, 12)))
    assert net.channels(net.conv(x, 5)) == [12, 12, 5]


def test_an_output_keeps_its_channels(net):
    x = net.conv(net.x, dead=DEAD)
    assert net.channels(x, net.conv(x, 5)) == [16, 5]


def test_a_layer_that_is_constant_as_a_whole(net):
    assert net.channels(net.conv(net.conv(net.conv(net.x, dead=slice(None))), 5)) == [4, 4, 5]


@pytest.mark.parametrize(("target", "kept"), [("cortex-m4", 20), ("x86-64-v3", 24), ("x86-64-v4", 32)])
def test_counts_fill_the_vectors(net, target, kept):
    assert net.channels(net.conv(net.conv(net.x, 48, dead=slice(17, None)), 5), target=target) == [kept, 5]


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_keep_their_results(seed):
    net = Network(seed)
    generator, values = net.generator, [net.conv(net.x, dead=DEAD)]

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    def some():
        return generator.random(16) < pick(0, 0.5, 0.9)

    steps = [
        lambda x: net.conv(x, 16, pick(POINT, PADDED), dead=some(), level=pick(FILL, 3), unread=some()),
        lambda x: net.conv(x, 16, pick(POINT, PADDED), dead=some(), level=pick(FILL, 3), unread=some()),
        lambda x: net.conv(x, 16, PADDED, pick(16, 16, 2), dead=some(), level=pick(FILL, 3)),
        lambda x: ops.pool(x, "max", PADDED),
        lambda x: ops.gather(constant(generator.integers(-30, 30, 256, np.int8)), x),
        lambda x: ops.scalar("add", x, pick(*values)),
        lambda x: ops.scalar("sub", x, constant(generator.integers(0, 9, pick((16,), (6, 1), (6, 16)), np.int8))),
        lambda x: ops.scalar("max", x, ops.reduce(pick(*values), "min", pick([1, 2], [3]))),
        lambda x: ops.transpose(x, (0, 2, 1, 3)),
        lambda x: ops.slice_axis(x, pick(1, 3), None, None, -1),
        lambda x: ops.pad(ops.slice_axis(x, 2, 1, None), [(0, 0), (0, 0), (0, 1), (0, 0)], pick(FILL, 7)),
        lambda x: ops.concat([ops.slice_axis(x, 1, 2, None), ops.slice_axis(pick(*values), 1, 0, 2)], 1),
    ]
    for _ in range(6):
        values.append(pick(*steps)(values[-1]))
    net.channels(net.conv(values[-1], 5, unread=some()))


def test_a_pruned_float_model():
    first = models.random(6, 16)
    first[:, DEAD] = 0
    text = "g (float[3,6] x) => (y) { a = Gemm(x, w1, b) t = Tanh(a) y = MatMul(t, w2) }"
    model = models.parse(text, w1=first, b=models.random(16), w2=models.random(16, 2))
    inputs = {"x": models.random(3, 6)}
    inputs["x"][1, 2] = np.nan
    graph = optimized(model, "cortex-m4")
    models.assert_same(reference.run(graph, [inputs["x"]]), models.run_onnxruntime(model, inputs))
    whole = optimized(model, "cortex-m4", disable_passes=["eliminate_constant_channels"])
    assert [g.nodes[0].output.shape for g in (graph, whole)] == [(3, 8), (3, 16)]


def test_a_constant_does_not_depend_on_what_the_other_channels_make_of_zeros():
    text = """g (float[1,8] x) => (y) {
        a = Gemm(x, w1, b1) m = Abs(a) l = Log(m) b = Gemm(l, w2, b2) r = ThresholdedRelu(b) y = MatMul(r, w3)
    }"""
    w1, w2, b1 = models.random(8, 8), models.random(8, 8, seed=1), np.float32([0] * 7 + [1])
    w1[:, 7], w2[:, 4:] = 0, 0
    model = models.parse(text, w1=w1, b1=b1, w2=w2, b2=np.full(8, 2, np.float32), w3=models.random(8, 3))
    graph, x = optimized(model), models.random(1, 8)
    assert [node.output.shape[-1] for node in graph.nodes if node.op == "matmul"] == [8, 4, 3]
    models.assert_same(reference.run(graph, [x]), models.run_reference(model, {"x": x}))
