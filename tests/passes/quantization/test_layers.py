"""Convolutions and matrix products."""

import numpy as np
import pytest

from aot import reference
from aot.passes.quantization import float_nodes
from tests import models
from tests.passes.quantization.layer import Layer, integers, kinds, optimized


def convolution(tail="real = Identity(sum)", channels=6, weight_scale=None, bias=None, **constants):
    layer = Layer(f"sum = Conv<pads=[1,1,1,1]>(x, w, b) {tail}", **constants).input("x", (1, 4, 6, 5), scale=0.02)
    scale = np.float32(layer.generator.uniform(0.002, 0.01, channels) if weight_scale is None else weight_scale)
    bias = layer.generator.integers(-9000, 9000, channels) if bias is None else bias
    layer.constant("w", integers(layer.generator, np.int8, channels, 4, 3, 3), scale)
    return layer.constant("b", np.int32(bias), scale * np.float32(0.02))


def random_layer(seed):
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    activations, weights = pick(np.int8, np.int8, np.uint8, np.int16, np.uint16), pick(np.int8, np.uint8)
    groups, inputs, outputs = pick(1, 1, 3), pick(1, 2, 7), pick(1, 2, 5)
    tail = pick("real = Identity(sum)", "real = Relu(sum)")
    if seed % 3:
        size, pads = [pick(1, 2, 3), pick(1, 3)], generator.integers(0, 3, 4).tolist()
        attributes = f"group={groups}, pads={pads}, strides=[{pick(1, 2)}, 1], dilations=[1, {pick(1, 2)}]"
        layer, outputs = Layer(f"sum = Conv<{attributes}>(x, w, b) {tail}", seed), groups * outputs
        shapes, axis = [(pick(1, 2), groups * inputs, 5, 6), (outputs, inputs, *size)], 0
    else:
        layer, depth = Layer(f"p = MatMul(x, w) sum = Add(p, b) {tail}", seed), pick(1, 9, 700)
        shapes, axis = [(2, 9, depth), (depth, outputs)], 1
    x_scale = np.float32(10 ** generator.uniform(-6, 2))
    scale = np.float32(10 ** generator.uniform(-9, 0) * 10 ** generator.uniform(-2, 0, pick((), outputs)))
    zero_point = pick(0, integers(generator, weights, *scale.shape))
    layer.input("x", shapes[0], activations, x_scale)
    layer.constant("w", integers(generator, weights, *shapes[1]), scale, zero_point, axis)
    return layer.constant("b", generator.integers(-20000, 20000, outputs, np.int32), scale * x_scale), activations


@pytest.mark.parametrize("seed", range(60))
def test_any_layer_rounds_to_the_nearest(seed):
    layer, dtype = random_layer(seed)
    layer.check(dtype)


def test_a_layer_is_one_node_with_a_bias_and_a_multiplier_per_channel():
    graph = convolution("real = Relu(sum)").check(scale=0.05, zero_point=-128)
    (conv,) = (node for node in graph.nodes if node.op != "view")
    assert [str(value.type) for value in conv.inputs[1:]] == ["i8[6,3,3,4]", "i32[6]", "i32[1,1,1,6]"]
    assert str(conv.epilogue) == "int8(requantize($0, $1, 0, 7, -128, -128, 127))"


def test_a_clip_joins_the_saturation():
    layer = convolution("real = Clip(sum, low, high)", low=np.float32(0), high=np.float32(6))
    (conv,) = (node for node in layer.check(scale=0.05, zero_point=-20).nodes if node.op != "view")
    assert str(conv.epilogue).endswith("-20, -20, 100))")


@pytest.mark.parametrize("factor", [0.24, 0.25, 0.9, 1, 2.1, 40])
def test_large_multipliers(factor):
    layer = Layer("real = MatMul(x, w)").input("x", (200, 1), scale=1, zero_point=3)
    layer.constant("w", np.int8([[1, -1, 2]]), factor).check(scale=1, zero_point=0)


def test_tiny_scales_and_huge_biases():
    bias = [2**30, -(2**30), 2**30 - 1, 5000, 0, 2**31 - 1]
    graph = convolution(weight_scale=[3e-13, 3e-13, 1e-7, 0.01, 0.003, 2e-8], bias=bias).check(scale=0.05, zero_point=0)
    assert kinds(graph) == ["conv"]
    assert "int64" not in str(graph.nodes[-2].attributes())


@pytest.mark.parametrize(("scale", "slack"), [(0.05, 2.0**-7), (0.001, 2.0**-11)])
def test_a_float_bias_moves_a_result_by_little(scale, slack):
    layer = convolution("real = Add(sum, extra)", extra=models.random(6, 1, 1) / 50)
    assert kinds(layer.check(slack=slack, scale=scale, zero_point=5)) == ["conv"]


def test_batch_norm_with_gains_of_either_sign():
    statistics = {"gain": np.float32([1, -2, 0, 0.5, -0.1, 3]), "mean": models.random(6), "var": np.float32([1] * 6)}
    layer = convolution("n = BatchNormalization(sum, gain, mean, mean, var) real = Relu(n)", **statistics)
    assert kinds(layer.check(slack=2.0**-7)) == ["conv"]


@pytest.mark.parametrize("tail", ["real = LeakyRelu<alpha=0.1>(sum)", "real = PRelu(sum, slope)"])
def test_two_slopes_share_one_sum(tail):
    assert kinds(convolution(tail, slope=models.random(6, 1, 1)).check()) == ["conv"]


def test_layers_in_between_need_not_be_quantised():
    tail = "r = Relu(sum) p = MaxPool<kernel_shape=[2,2]>(r) t = Transpose<perm=[0,2,3,1]>(p) real = Flatten(t)"
    assert kinds(convolution(tail).check()) == ["conv", "pool"]


def test_integer_operators_with_the_scaling_spelled_out():
    body = "p = ConvInteger(x_integers, w, x_zero) f = Cast<to=1>(p) s = Mul(f, unit) real = Relu(s)"
    weights = integers(np.random.default_rng(0), np.int8, 3, 2, 3, 3)
    Layer(body, w=weights, unit=models.random(3, 1, 1)).input("x", (1, 2, 6, 6), np.uint8).check()


def test_a_pad_becomes_the_fill():
    layer = Layer("p = Pad(x, pads) real = Conv(p, w)", pads=np.array([0, 0, 1, 2] * 2)).input("x", (1, 2, 4, 4))
    assert kinds(layer.constant("w", integers(layer.generator, np.int8, 3, 2, 3, 3), 0.01).check()) == ["conv"]


def test_a_residual_is_added_before_rounding():
    convolution("s = Add(sum, skip) real = Relu(s)").input("skip", (1, 6, 6, 5)).check()


def test_a_sum_with_two_readers_is_computed_once():
    tail = "a = QuantizeLinear(sum, other, x_zero) c = DequantizeLinear(a, other, x_zero) real = Add(c, sum)"
    graph = optimized(convolution(tail, other=np.float32(0.3)).model())
    assert kinds(graph).count("conv") == 1
    assert float_nodes(graph) == []


def test_per_axis_scales_follow_transposed_weights():
    """The matrix is square, so that scales along the wrong axis would fit too."""
    layer = Layer("real = Gemm<transB=1>(x, w)").input("x", (30, 5))
    layer.constant("w", integers(layer.generator, np.int8, 5, 5), [0.001, 0.02, 0.3, 0.004, 0.05]).check()
    models.assert_same([layer.real()], [models.run_onnxruntime(layer._model(), layer.inputs)[0].astype(np.float64)])


def test_uint8_padding_is_the_zero_point():
    layer = Layer("real = Conv<pads=[1,2,1,0]>(x, w)").input("x", (1, 2, 4, 4), np.uint8, zero_point=101)
    graph = layer.constant("w", integers(layer.generator, np.uint8, 3, 2, 3, 3), 0.01, 131).check(np.uint8)
    convolutions = [node for node in graph.nodes if node.op == "conv"]
    assert {(node.inputs[0].dtype.name, node.inputs[1].dtype.name, node.fill) for node in convolutions} == {
        ("int8", "int8", 101 - 128)
    }


@pytest.mark.parametrize("size", [2, 3, 4])
def test_transposed_convolution_per_channel(size):
    layer = Layer("real = ConvTranspose<strides=[2,2], pads=[1,0,0,1]>(x, w)").input("x", (1, 3, 4, 4))
    layer.constant("w", integers(layer.generator, np.int8, 3, 2, size, size), [0.01, 0.003], axis=1).check()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_a_product_of_two_activations(dtype):
    Layer("real = MatMul(a, b)").input("a", (2, 5, 40), dtype).input("b", (2, 40, 3), dtype).check(dtype)


def test_sums_that_would_overflow_int32():
    layer = Layer("real = MatMul(x, w)").input("x", (3, 2000), np.int16, zero_point=-30000)
    layer.inputs["x_integers"][0] = 32767
    layer.constant("w", np.full((2000, 2), [127, -128], np.int8), 0.01).check(np.int16)


def test_scales_along_the_summed_axis_stay_float():
    layer = Layer("real = MatMul(x, w)").input("x", (4, 3))
    model = layer.constant("w", integers(layer.generator, np.int8, 3, 3), [0.01, 0.02, 0.03], axis=0).model()
    graph = optimized(model)
    assert "MatMul to 'real'" in float_nodes(graph)
    models.assert_same(reference.run(graph, list(layer.inputs.values())), models.run_onnxruntime(model, layer.inputs))
