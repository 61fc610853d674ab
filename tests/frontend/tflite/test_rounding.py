"""Integer operators on every input, and the forms in which they reach the kernels."""

import numpy as np
import pytest

from aot import ops
from aot.frontend import import_model
from aot.ops.requantize import Requantize, Rounding
from aot.options import Options
from aot.passes import optimize
from aot.targets import resolve_target
from fuzz.tflite.checks import Oracle
from fuzz.tflite.generate import Case
from fuzz.tflite.writer import Operator, Subgraph, Tensor
from tests.frontend.tflite.models import PLAIN, constant, dense, imported, needs_interpreters, run, single
from tests.models import parse

BYTES, WORDS = np.arange(256).astype(np.int8), np.arange(65536).astype(np.int16)


@pytest.fixture(scope="module")
def agree():
    oracle = Oracle()

    def check(graph, *inputs):
        ((expected,),) = oracle.answers(Case("", "micro", [graph], [inputs], [0]))
        np.testing.assert_array_equal(run(imported(graph), *inputs), expected)

    return check


def optimized(graph, **options):
    return optimize(imported(graph, **options).graph, Options(), resolve_target("cortex-m4"))


def terms(graph):
    return {term.op for node in graph.nodes if (f := ops.formula_of(node)) is not None for term in f.terms()}


@needs_interpreters
@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2.0**-12, 2.0**-11, 0.000132, 0.004])
def test_the_gates_on_every_int16(agree, name, scale):
    agree(single(name, [Tensor("int16", WORDS.shape, scale)], Tensor("int16", WORDS.shape, 2.0**-15)), WORDS)


@needs_interpreters
@pytest.mark.parametrize("name", ["ABS", "RELU", "LEAKY_RELU", "RSQRT"])
def test_multipliers_are_derived_in_float32(agree, name):
    x = WORDS.clip(0) if name == "RSQRT" else WORDS
    options = {"alpha": 0.3} if name == "LEAKY_RELU" else None
    agree(single(name, [Tensor("int16", x.shape, 0.00013421)], Tensor("int16", x.shape, 0.00010618), options), x)


@needs_interpreters
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("scales", [(0.0829, 0.073, 0.12), (0.5, 0.5, 1.0), (0.011, 0.3, 0.02)])
def test_arithmetic_on_every_pair_of_bytes(agree, name, scales):
    a, b, y = (Tensor("int8", (256, 256), scale, zero) for scale, zero in zip(scales, (-7, 5, -20), strict=True))
    agree(single(name, [a, b], y, PLAIN), *np.meshgrid(BYTES, BYTES))


@needs_interpreters
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"])
def test_arithmetic_on_int16(agree, name):
    scales = 7.173538e-05, 2.835951e-05, 0.00017439484
    a, b, y = (Tensor("int16", WORDS.shape, scale) for scale in scales)
    options = None if name == "SQUARED_DIFFERENCE" else PLAIN
    agree(single(name, [a, b], y, options), WORDS, np.random.default_rng(0).permutation(WORDS))


@needs_interpreters
@pytest.mark.parametrize("bias", ["int32", "int64", None])
def test_the_bias_decides_how_an_int16_layer_rounds(agree, bias):
    x, y = Tensor("int16", (65536, 1), 0.00123), Tensor("int16", (65536, 1), 0.000917)
    operands = constant([[97]], "int8", scale=0.00731), bias and constant([5], bias, scale=0.00123 * 0.00731)
    agree(single("FULLY_CONNECTED", [x, *operands], y, PLAIN), WORDS[:, None])


@needs_interpreters
def test_int16_sums_may_pass_32_bits(agree):
    x, y = Tensor("int16", (2, 1200), 0.001), Tensor("int16", (2, 1), 2.0)
    operands = constant(np.full((1, 1200), 127), "int8", scale=0.01), constant([2**33], "int64", scale=1e-5)
    agree(single("FULLY_CONNECTED", [x, *operands], y, PLAIN), np.int16([[-32768], [-9999]]).repeat(1200, 1))


@pytest.mark.parametrize(
    ("rounding", "expected"), [("tflite", [-3, -1, 0, 1, 3, 127]), ("once", [-2, 0, 0, 0, 2, 127])]
)
def test_a_float_tie_goes_away_from_zero(rounding, expected):
    graph = single("QUANTIZE", [Tensor("float32", (6,))], Tensor("int8", (6,), 1.0))
    x = np.float32([-2.5, -0.5, 0.49999997, 0.5, 2.5, 1e30])
    assert run(imported(graph, rounding=rounding), x).tolist() == expected


def test_a_note_says_where_the_option_has_no_effect():
    floats = single("NEG", [Tensor("float32", (6,))], Tensor("float32", (6,)))
    integers = single("QUANTIZE", [Tensor("float32", (6,))], Tensor("int8", (6,), 1.0))
    onnx = parse("g (float[6] x) => (y) { y = Neg(x) }")
    for rule in ("tflite", "once"):
        for model in (imported(floats, rounding=rule), import_model(onnx, Options(rounding=rule))):
            (note,) = model.notes
            assert "has no effect" in note
        assert not imported(integers, rounding=rule).notes
    assert not imported(floats).notes + import_model(onnx, Options()).notes


def test_rounding_once_gives_the_nearest_step():
    x, y = Tensor("int8", (1,), 1.0), Tensor("int8", (1, 1), 4.0)
    graph = single("FULLY_CONNECTED", [x, constant([[1]], "int8", scale=1.0)], y, PLAIN)
    assert [run(imported(graph, rounding=rule), np.int8([5])).item() for rule in ("tflite", "once")] == [2, 1]
    assert not terms(optimized(graph, rounding="once")) & {"quantize", "dequantize", Rounding.TWICE.value}


@pytest.mark.parametrize(("type_name", "rounding"), [("int8", Rounding.TWICE), ("int16", Rounding.ONCE)])
def test_layers_that_meet_in_an_add_each_round_their_own_sums(type_name, rounding):
    x, a, b, y = (Tensor(type_name, (4, 8), scale) for scale in (0.01, 0.0829, 0.073, 0.12))
    graph = optimized(Subgraph([x], [y], [dense(x, a), dense(x, b, 1), Operator("ADD", [a, b], [y], PLAIN)]))
    layers = [node for node in graph.nodes if isinstance(node, ops.Product)]
    assert {(node.inputs[0].dtype.name, node.inputs[1].dtype.name, node.output.dtype.name) for node in layers} == {
        (type_name, "int8", type_name)
    }
    for layer in layers:
        first = next(filter(None, map(Requantize.of, layer.epilogue.terms())))
        assert (first.rounding, first.accumulator.op) == (rounding, "arg")


def test_an_add_is_a_line_unless_its_ties_need_both_roundings():
    def add(*scales):
        a, b, y = (Tensor("int8", (4,), scale, 3) for scale in scales)
        return terms(optimized(single("ADD", [a, b], y, PLAIN)))

    assert Rounding.TWICE.value not in add(0.0829, 0.073, 0.12)
    assert Rounding.TWICE.value in add(0.375, 0.125, 1.0)


@pytest.mark.parametrize(("type_name", "zero_point", "bias_type"), [("int8", -9, "int32"), ("int16", 0, "int64")])
def test_a_channel_that_no_input_can_change_loses_its_weights(type_name, zero_point, bias_type):
    x, y = Tensor(type_name, (1, 2), 0.1), Tensor(type_name, (1, 2), 0.1, zero_point)
    weights = constant([[100, -50], [127, 127]], "int8", scale=[0.01, 1e-9])
    bias = constant([0, 2 * 10**9], bias_type, scale=[1e-3, 1e-10])
    model = imported(single("FULLY_CONNECTED", [x, weights, bias], y, PLAIN))
    assert model.graph.outputs[0].node.inputs[1].data.tolist() == [[100, 0], [-50, 0]]
    assert run(model, np.array([[10, 0]], type_name)).tolist() == [[10 + zero_point, 2 + zero_point]]


def test_the_uint8_sigmoid_is_worked_out_in_float32():
    graph = single("LOGISTIC", [Tensor("uint8", (1,), 2.0**-7)], Tensor("uint8", (1,), 2.0**-8))
    assert run(imported(graph), np.uint8([1])).tolist() == [128]
