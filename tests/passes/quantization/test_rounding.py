"""Everything but products: arithmetic, pooling, concat, softmax and functions of one value."""

import numpy as np
import pytest

from aot import reference
from aot.passes.quantization import float_nodes
from tests import models
from tests.passes.quantization.layer import Layer, kinds, optimized

TYPES = [np.int8, np.uint8, np.int16, np.uint16]


def every_value(body, dtype, scale, zero_point=0):
    count = 256 ** np.dtype(dtype).itemsize
    layer = Layer(body).input("x", (count,), dtype, scale, zero_point)
    layer.inputs["x_integers"] = np.arange(count).astype(dtype)
    return layer


@pytest.mark.parametrize("seed", range(48))
def test_arithmetic_on_any_scales(seed):
    op_type, dtype = ["Add", "Sub", "Mul"][seed % 3], TYPES[seed % 4]
    layer = Layer(f"real = {op_type}(a, b)", seed)
    first, second = 10 ** layer.generator.uniform(-8, 1) * 10 ** layer.generator.uniform(-2, 2, 2)
    layer.input("a", (40, 50), dtype, first).input("b", (50,) if seed % 5 else (40, 50), dtype, second).check(dtype)


def test_an_add_is_two_products_and_a_shift():
    layer = (
        Layer("real = Add(a, b)").input("a", (99,), scale=2, zero_point=0).input("b", (99,), scale=0.75, zero_point=0)
    )
    (node,) = layer.check(scale=1, zero_point=0).nodes
    assert str(node.expr) == "int8(min(max(shr(add(add(mul(int32($0), 8), mul(int32($1), 3)), 2), 2), -128), 127))"


def test_ties_go_up_between_integers():
    model = every_value("real = Identity(x)", np.int8, 0.5).model(scale=1, zero_point=0)
    (got,) = reference.run(optimized(model), [np.resize(np.int8([-3, -1, 1, 3, 5]), 256)])
    assert got[:5].tolist() == [-1, 0, 1, 2, 3]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "body",
    [
        "real = AveragePool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1]>(x)",
        "real = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)",
        "real = GlobalAveragePool(x)",
        "real = MaxPool<kernel_shape=[2,3], pads=[1,1,0,1]>(x)",
        "real = ReduceSum(x, axes)",
        "real = Pad(x, pads, fill)",
        "real = Concat<axis=1>(x, z, x)",
        "real = Max(x, z)",
        "real = Where(mask, x, z)",
    ],
)
def test_pooling_and_movement(body, dtype):
    constants = {"axes": np.array([1, 3]), "pads": np.array([0, 1, 0, 2] * 2), "fill": np.float32(-0.7)}
    layer = Layer(body, mask=models.random(7, 1, dtype=bool), **constants)
    layer.input("x", (2, 5, 7, 6), dtype).input("z", (2, 5, 7, 6), dtype).check(dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_equal_scales_cost_nothing(dtype):
    layer = Layer("p = MaxPool<kernel_shape=[2,2]>(x) real = Flatten(p)").input("x", (1, 1, 4, 4), dtype, 0.1, 7)
    (pool,) = (node for node in layer.check(dtype, scale=0.1, zero_point=7).nodes if node.op != "view")
    assert pool.epilogue is None


def test_a_maximum_is_rescaled_after_it_is_taken():
    layer = Layer("real = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)").input("x", (1, 1, 4, 4))
    assert kinds(layer.check()) == ["pool"]


@pytest.mark.parametrize("count", [1, 2, 12, 31, 32, 1000])
@pytest.mark.parametrize("scale", [1e-5, 0.01, 0.2, 50])
def test_softmax(count, scale):
    layer = Layer("real = Softmax<axis=1>(x)").input("x", (20, count, 2), scale=scale)
    layer.check(scale=1 / 256, zero_point=-128)


def test_softmax_of_int16():
    Layer("real = Softmax(x)").input("x", (200, 10), np.int16).check(np.int16, 2.0**-4, scale=2.0**-15, zero_point=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("op_type", ["Sigmoid", "Tanh", "HardSwish", "Gelu", "LeakyRelu", "Exp"])
def test_a_function_of_a_byte_is_its_exact_table(op_type, dtype):
    layer = every_value(f"real = {op_type}(x)", dtype, 0.04, 9)
    model = layer.model(dtype)
    graph = optimized(model)
    assert kinds(graph) == ["gather"]
    models.assert_same(reference.run(graph, list(layer.inputs.values())), models.run_reference(model, layer.inputs))


def test_silu_is_one_table():
    body = "s = Sigmoid(x) q = QuantizeLinear(s, step, x_zero) d = DequantizeLinear(q, step, x_zero) real = Mul(x, d)"
    layer = every_value(body, np.int8, 0.04, -20)
    layer.constants["step"] = np.float32(1 / 147)
    assert kinds(layer.check()) == ["gather"]


@pytest.mark.parametrize(
    "gate",
    [
        "s = HardSigmoid<alpha=0.16666667>(x)",
        "a = Add(x, three) b = QuantizeLinear(a, x_scale, x_zero) c = DequantizeLinear(b, x_scale, x_zero)"
        " r = Clip(c, nothing, six) s = Div(r, six)",
    ],
)
def test_hard_swish_in_steps_is_one_table(gate):
    body = f"{gate} q = QuantizeLinear(s, step, x_zero) d = DequantizeLinear(q, step, x_zero) real = Mul(x, d)"
    layer = every_value(body, np.int8, 0.0413, -20)
    layer.constants |= {"step": np.float32(1 / 147), "three": np.float32(3), "six": np.float32(6)}
    layer.constants["nothing"] = np.float32(0)
    assert kinds(layer.check()) == ["gather"]


@pytest.mark.parametrize("op_type", ["Sigmoid", "HardSwish", "Gelu"])
def test_a_function_of_int16_is_one_map(op_type):
    assert kinds(every_value(f"real = {op_type}(x)", np.int16, 2.0**-12, 100).check(np.int16, 2.0**-6)) == ["map"]


def test_a_function_of_int16_with_too_many_turns_stays_float():
    assert "Sin to 'real'" in float_nodes(optimized(every_value("real = Sin(x)", np.int16, 0.01).model(np.int16)))


def test_argmax_reads_the_integers():
    layer = Layer("real = ArgMax<axis=1>(x)").input("x", (9, 30), np.uint8)
    graph = optimized(layer._model())
    assert float_nodes(graph) == []
    assert (reference.run(graph, list(layer.inputs.values()))[0] == layer.real()).all()


def test_a_negative_scale_turns_a_maximum_around():
    layer = Layer("real = MaxPool<kernel_shape=[2,2]>(x)").input("x", (1, 2, 4, 4), scale=-0.1)
    model = layer.model()
    got = reference.run(optimized(model), list(layer.inputs.values()))
    assert np.abs(got[0].astype(int) - models.run_reference(model, layer.inputs)[0]).max() <= 1


def assert_exact(model, inputs):
    models.assert_same(reference.run(optimized(model), list(inputs.values())), models.run_reference(model, inputs))


@pytest.mark.parametrize("level", [3, 50, 99, 100, 117])
@pytest.mark.parametrize("value", ["Identity(x)", "Mul(x, one)"])
def test_a_threshold_on_a_step_is_met_as_in_float(value, level):
    layer = every_value(f"v = {value} d = Sub(v, limit) c = Less(d, nought) real = Where(c, x, z)", np.int8, 0.1)
    layer.input("z", (256,), scale=0.1).input("one", (1,), scale=1, zero_point=0)
    layer.inputs["one_integers"] = np.int8([1])
    layer.constants |= {"limit": np.float32(0.1) * np.float32(level), "nought": np.float32(0)}
    assert_exact(layer.model(scale=0.1, zero_point=0), layer.inputs)


def test_softmax_with_steps_too_fine_for_fixed_point():
    layer = Layer("real = Softmax(x)").input("x", (20, 50), scale=0.1)
    assert_exact(layer.model(scale=2.0**-30, zero_point=0), layer.inputs)


def test_equal_constants_with_a_scale_at_run_time_keep_their_shape():
    text = "g (float scale) => (y) { y = QuantizeLinear(ones, scale, zero) }"
    assert_exact(models.parse(text, ones=np.ones(4, np.float32), zero=np.uint8(3)), {"scale": np.float32(0.25)})
