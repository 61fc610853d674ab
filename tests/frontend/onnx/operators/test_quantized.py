"""The quantised operators against onnxruntime, as imported and as C."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import aot
from aot import reference
from tests import models
from tests.passes.quantization.layer import integers, optimized

F32, U8, I8 = np.float32, np.uint8, np.int8


def data(dtype, *shape):
    return integers(np.random.default_rng(shape), dtype, *shape)


def tensor(name, scale, zero_point):
    return {f"{name}_scale": F32(scale), f"{name}_zero": zero_point}


def check(op_type, inputs, constants, domain="", outputs=1, **attributes):
    """Integers of 8 bits may differ by a step, in few places."""
    model = models.single(op_type, inputs, constants, outputs, 1 if domain else 21, domain, **attributes)
    wanted = models.run_onnxruntime(model, inputs)
    for got in (models.run_reference(model, inputs), reference.run(optimized(model), list(inputs.values()))):
        if wanted[0].itemsize > 1:
            models.assert_same(got, wanted, atol=1e-4)
        else:
            models.assert_same(got[1:], wanted[1:])
            distance = np.abs(got[0].astype(int) - wanted[0])
            assert got[0].shape == wanted[0].shape
            assert distance.max() <= 1
            assert distance.mean() < 0.02


@pytest.mark.parametrize("zero_point", [I8(3), U8(129), np.int16(-7), None])
def test_floats_round_ties_to_even_before_the_zero_point_is_added(zero_point):
    x = F32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1e9, -1e9, np.inf]) / 4
    model = models.single("QuantizeLinear", {"x": x}, {"scale": F32(0.25), "zero": zero_point})
    (got,) = models.run_compiled(model, {"x": x})
    limits = np.iinfo(got.dtype)
    steps = np.array([-2, -2, 0, 0, 2, 2, np.inf, -np.inf, np.inf]) + (zero_point or 0)
    assert got.tolist() == np.clip(steps, limits.min, limits.max).tolist()


@pytest.mark.parametrize(("shape", "block"), [((), 0), ((6,), 0), ((2, 2, 3), 3), ((2, 2, 3), 4)])
def test_scales_per_tensor_axis_and_block(shape, block):
    parameters = tensor("y", np.abs(models.random(*shape)) / 20 + 0.01, data(U8, *shape))
    check("QuantizeLinear", {"x": models.random(2, 6, 3)}, parameters, axis=-2, block_size=block)
    check("DequantizeLinear", {"x": data(U8, 2, 6, 3)}, parameters, axis=-2, block_size=block)


@pytest.mark.parametrize("shift", [0, 9, -9])
def test_dynamic_quantisation_always_holds_zero(shift):
    check("DynamicQuantizeLinear", {"x": models.random(5, 40) + F32(shift)}, {}, outputs=3)


def test_dynamic_quantisation_of_zeros():
    check("DynamicQuantizeLinear", {"x": np.zeros(4, F32)}, {}, outputs=3)


@pytest.mark.parametrize("group", [1, 2])
def test_convolutions(group):
    x, w, attributes = data(U8, 1, 4, 6, 7), data(U8, 6, 4 // group, 3, 2), {"pads": [1, 2, 1, 0], "group": group}
    constants = {**tensor("x", 0.02, U8(101)), "w": w, **tensor("w", np.linspace(0.001, 0.003, 6), U8([131] * 6))}
    check("QLinearConv", {"x": x}, {**constants, **tensor("y", 0.03, U8(120)), "b": np.int32([900] * 6)}, **attributes)
    check("ConvInteger", {"x": x}, {"w": w, "x_zero": U8(101), "w_zero": U8(131)}, **attributes)
    check("ConvInteger", {"x": x, "w": w, "x_zero": np.array(101, U8), "w_zero": np.array(7, U8)}, {}, **attributes)


def test_matrix_products():
    a, b, zeros = data(U8, 2, 9, 20), data(U8, 20, 7), data(U8, 7)
    constants = {**tensor("a", 0.02, U8(101)), "b": b, **tensor("b", np.linspace(0.001, 0.003, 7), zeros)}
    check("QLinearMatMul", {"a": a}, {**constants, **tensor("y", 0.07, U8(120))})
    check("MatMulInteger", {"a": a}, {"b": b, "a_zero": U8(101), "b_zero": zeros})
    check("MatMulInteger", {"a": a, "b": b, "a_zero": np.array(9, U8), "b_zero": zeros}, {})
    scales, bias = {"b_scale": constants["b_scale"]}, {"bias": models.random(7)}
    check("DynamicQuantizeMatMul", {"a": models.random(9, 20)}, {"b": b, **scales, "z": zeros, **bias}, "com.microsoft")
    parameters = {"b": b, "a_scale": F32(0.02), **scales, "a_zero": U8(101), "b_zero": zeros, **bias}
    check("MatMulIntegerToFloat", {"a": a}, parameters, "com.microsoft")
    for ending in ({}, tensor("y", 0.07, U8(120))):
        operands = {**constants, "b": b.T, "c": np.int32(np.arange(7) * 999), **ending}
        check("QGemm", {"a": a[0]}, operands, "com.microsoft", transB=1, alpha=0.5)


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize(
    ("op_type", "scale", "attributes"),
    [
        ("QLinearSigmoid", 1 / 256, {}),
        ("QLinearLeakyRelu", 0.031, {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", 0.011, {"channels_last": 1}),
        ("QLinearAveragePool", 0.031, {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
    ],
)
def test_microsoft_unary(op_type, scale, attributes, dtype):
    constants = {**tensor("x", 0.04, dtype(20)), **tensor("y", scale, dtype(5))}
    check(op_type, {"x": data(dtype, 2, 5, 6, 7)}, constants, "com.microsoft", **attributes)


@pytest.mark.parametrize("bias", [None, models.random(4)])
@pytest.mark.parametrize(
    ("a_scale", "b_scale"), [((4,), ()), ((1, 4), (1,)), ((4,), (4,)), ((4, 1), (4,)), ((), (4, 1)), ((), (1, 4))]
)
def test_the_scales_of_a_product_broadcast_to_its_result_on_either_side(a_scale, b_scale, bias):
    scales = {"a_scale": models.random(*a_scale) / 99, "b_scale": models.random(*b_scale, seed=1) / 99}
    constants = {"b": data(U8, 8, 4), **scales, "a_zero": U8(101), "b_zero": U8(131), "bias": bias}
    check("MatMulIntegerToFloat", {"a": data(U8, 4, 8)}, constants, "com.microsoft")


@pytest.mark.parametrize("count_include_pad", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 3], "strides": [3, 2], "ceil_mode": 1, "pads": [1, 0, 0, 1], "channels_last": 1},
        {"kernel_shape": [1, 2], "strides": [4, 7], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [1, 2], "strides": [4, 7], "auto_pad": "SAME_LOWER"},
    ],
)
def test_the_edges_of_an_average_pool(attributes, count_include_pad):
    constants = {**tensor("x", 0.04, U8(20)), **tensor("y", 0.0413, U8(5))}
    attributes = {**attributes, "count_include_pad": count_include_pad}
    check("QLinearAveragePool", {"x": data(U8, 1, 7, 7, 7)}, constants, "com.microsoft", **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("symmetric", [True, False])
def test_embeddings_that_are_packed_in_bytes(bits, symmetric):
    constants = {"table": data(U8, 9, 6 * bits), "rows": np.array([8, 0, 3]), "scales": models.random(9, 3)}
    constants |= {} if symmetric else {"zeros": data(U8, 9, -(-3 * bits // 8))}
    check("GatherBlockQuantized", {}, constants, "com.microsoft", block_size=16, bits=bits)


@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
def test_microsoft_binary(op_type):
    constants = {**tensor("a", 0.041, U8(20)), "b": data(U8, 30), **tensor("b", 0.013, U8(200))}
    check(op_type, {"a": data(U8, 9, 30)}, {**constants, **tensor("y", 0.093, U8(90))}, "com.microsoft")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("symmetric", [True, False])
def test_packed_matrices(bits, symmetric):
    constants = {"b": data(U8, 5, 3, 2 * bits), "scales": models.random(15) / 50}
    constants |= {} if symmetric else {"zeros": data(U8, 5 * -(-3 * bits // 8))}
    check("MatMulNBits", {"a": models.random(2, 40)}, constants, "com.microsoft", K=40, N=5, bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("symmetric", [True, False])
def test_embeddings_in_blocks(dtype, symmetric):
    constants = {"table": data(dtype, 9, 32), "rows": np.array([8, 0, 3]), "scales": models.random(9, 2)}
    constants |= {} if symmetric else {"zeros": data(dtype, 9, 2)}
    check("GatherBlockQuantized", {}, constants, "com.microsoft", block_size=16)


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"scale": F32([1, 2]), "zero": I8([0, 0])}, r"needs scales and zero points of shape \[3\], not \[2\]"),
        ({"scale": F32(1), "zero": U8(0)}, "uint8"),
    ],
)
def test_parameters_that_do_not_fit(constants, message):
    with pytest.raises(aot.CompileError, match=f"DequantizeLinear.*{message}"):
        models.run_reference(models.single("DequantizeLinear", {"x": data(I8, 2, 3)}, constants), {})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"precision": TensorProto.INT32}, "must be a floating-point type"),
        ({"output_dtype": TensorProto.BOOL}, "cannot quantise to bool"),
        ({"output_dtype": TensorProto.STRING}, "strings are not supported"),
    ],
)
def test_types_that_quantising_cannot_have(attributes, message):
    with pytest.raises(aot.CompileError, match=message):
        models.primitives(models.single("QuantizeLinear", {"x": F32([1])}, {"s": F32(1)}, opset=24, **attributes))


@pytest.mark.parametrize(
    ("op_type", "operands", "missing"),
    [
        ("QLinearSigmoid", [F32(1), U8(0), None, U8(0)], "scale"),
        ("DequantizeLinear", [None, U8(0)], "scale"),
        ("QLinearConv", [F32(1), U8(0), None, F32(1), U8(0), F32(1), U8(0)], "operands"),
    ],
)
def test_microsoft_operators_need_their_inputs(op_type, operands, missing):
    constants = {f"c{k}": operand for k, operand in enumerate(operands)}
    with pytest.raises(aot.CompileError, match=f"the input {missing} is missing"):
        models.primitives(models.single(op_type, {"x": data(U8, 1, 1, 3)}, constants, 1, 1, "com.microsoft"))


def test_weights_in_the_layout_of_a_gpu_are_refused():
    operands = {"a": models.random(2, 16)}, {"b": data(U8, 5, 1, 8), "scales": models.random(5)}
    model = models.single("MatMulNBits", *operands, 1, 1, "com.microsoft", K=16, N=5, block_size=16, weight_prepacked=1)
    with pytest.raises(aot.CompileError, match="prepacked"):
        models.primitives(model)
