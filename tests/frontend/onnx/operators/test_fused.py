"""onnxruntime's fused layers, activations and normalisations, against onnxruntime."""

import itertools

import numpy as np
import pytest

from aot import CompileError
from tests.models import BOTH_WAYS, assert_same, check, parse, primitives, random, run_reference, single

MICROSOFT = "com.microsoft"


def fused(op_type, inputs, constants=None, outputs=1, **attributes):
    return single(op_type, inputs, constants, outputs, 1, MICROSOFT, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Sigmoid", None),
        ("Tanh", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-0.5, 2.0]),
    ],
)
@pytest.mark.parametrize("addend", [None, random(2, 6, 3, 5)])
def test_a_convolution_adds_before_it_activates(activation, parameters, addend):
    constants = {"w": random(6, 2, 3, 2), "b": random(6), "z": addend}
    geometry = {"group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1], "dilations": [1, 2]}
    attributes = {"activation": activation, "activation_params": parameters, **geometry}
    check(fused("FusedConv", {"x": random(2, 4, 5, 6)}, constants, **attributes))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, []) for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")),
        *((name, ["alpha"]) for name in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")),
        *((name, ["alpha", "beta"]) for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")),
        ("Selu", ["alpha", "gamma"]),
    ],
)
def test_a_gemm_keeps_its_own_alpha_and_beta_from_the_activation(activation, parameters):
    given = {f"activation_{name}": 0.3 + 0.4 * k for k, name in enumerate(parameters)}
    attributes = {"alpha": 0.5, "beta": 2.0, "transA": 1, "transB": 1, "activation": activation, **given}
    check(fused("FusedGemm", {"a": random(4, 3)}, {"b": random(5, 4), "c": random(5)}, **attributes))


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_every_transposition_of_a_product(flags):
    attributes = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
    check(fused("FusedMatMul", {"a": random(3, 3, 3, 3), "b": random(3, 3, 3, 3)}, alpha=0.25, **attributes))


@pytest.mark.parametrize(("a", "b"), [((4,), (2, 3, 4)), ((2, 1, 4, 3), (5, 2, 4))])
@pytest.mark.parametrize("op_type", ["FusedMatMul", "TransposeMatMul"])
def test_products_of_vectors_and_broadcast_batches(op_type, a, b):
    check(fused(op_type, {"a": random(*a), "b": random(*b)}, transA=1, transB=1))


def test_a_transposed_matrix_by_a_vector():
    """onnxruntime forgets to transpose."""
    a, b = random(4, 3), random(4)
    assert_same(run_reference(fused("FusedMatMul", {"a": a}, {"b": b}, transA=1), {"a": a}), [a.T @ b])


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes"),
    [
        ("Gelu", {}, {}),
        ("BiasGelu", {"b": random(7)}, {}),
        ("FastGelu", {}, {}),
        ("FastGelu", {"b": random(7)}, {}),
        ("QuickGelu", {}, {}),
        ("QuickGelu", {}, {"alpha": 1.0}),
    ],
)
def test_gelus(op_type, constants, attributes):
    check(fused(op_type, {"x": random(2, 3, 7)}, constants, **attributes))


@BOTH_WAYS
@pytest.mark.parametrize("metric", [None, "euclidean", "sqeuclidean"])
def test_distances(metric, run):
    check(fused("CDist", {"a": random(3, 4)}, {"b": random(21, 4)}, metric=metric), run=run)
    check(fused("CDist", {"a": random(3, 4, dtype="f8"), "b": random(2, 4, dtype="f8")}, metric=metric), run=run)


def test_fused_layers_take_rows_whose_number_depends_on_the_data():
    text = """g (float[6,4] x, bool[6] keep) => (y) { rows = Compress<axis = 0>(x, keep)
        a = com.microsoft.FusedGemm<activation = "Relu">(rows, w, b)  c = com.microsoft.BiasGelu(a, b)
        y = com.microsoft.FusedMatMul<transA = 1, alpha = 0.5>(c, a) }"""
    check(parse(text, domains={MICROSOFT: 1}, w=random(4, 3), b=random(3)))


@pytest.mark.parametrize(("axis", "scale"), [(None, (4,)), (1, (3, 4))])
def test_simplified_normalization(axis, scale):
    check(single("SimplifiedLayerNormalization", {"x": random(2, 3, 4)}, {"g": random(*scale)}, 2, 17, axis=axis))


@BOTH_WAYS
@pytest.mark.parametrize(
    ("shape", "skip"), [((2, 3, 8), (2, 3, 8)), ((2, 3, 8), (1, 3, 8)), ((2, 3, 8), (3, 8)), ((3, 8), (3, 8))]
)
@pytest.mark.parametrize(
    ("op_type", "optional"),
    [
        ("SkipLayerNormalization", {}),
        ("SkipLayerNormalization", {"beta": random(8, seed=1), "bias": random(8, seed=2)}),
        ("SkipLayerNormalization", {"beta": None, "bias": random(8, seed=2)}),
        ("SkipSimplifiedLayerNormalization", {}),
        ("SkipSimplifiedLayerNormalization", {"bias": random(8, seed=2)}),
    ],
)
def test_skip_normalizations_give_their_statistics_and_their_sum(op_type, optional, shape, skip, run):
    inputs = {"x": random(*shape), "skip": random(*skip)}
    check(fused(op_type, inputs, {"gamma": random(8), **optional}, 4, epsilon=0.1), run=run)


IDS = np.int32([[1, 4, 0], [2, 2, 3]])
MASK = np.int32([[1, 1, 0], [1, 0, 0]])


@BOTH_WAYS
@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize(("mask", "position_ids"), [(None, None), (MASK, None), (MASK, IDS[::-1]), (None, IDS[:1])])
def test_embeddings(segments, mask, position_ids, run):
    inputs = {"ids": IDS, "kinds": MASK if segments else None}
    tables = {"words": random(5, 8), "places": random(6, 8), "segments": random(2, 8) if segments else None}
    constants = {**tables, "gamma": random(8), "beta": random(8, seed=1), "mask": mask, "position_ids": position_ids}
    model = fused("EmbedLayerNormalization", inputs, constants, 3, epsilon=0.01)
    check(model, {name: array for name, array in inputs.items() if array is not None}, run)


@BOTH_WAYS
@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_embeddings(segments, dtype, run):
    shapes = {"words": (5, 8), "places": (6, 8), "segments": (2, 8), "gamma": (8,), "beta": (8,)}
    tables = {name: random(*shape, dtype=dtype, seed=k) for k, (name, shape) in enumerate(shapes.items())}
    scales = {f"{name}_scale": np.float32(0.1 + k / 7) for k, name in enumerate(shapes)}
    zero_points = {f"{name}_zero": dtype(k + 1) for k, name in enumerate(shapes)}
    operands = {"kinds": MASK, **tables, "mask": MASK, **scales, **zero_points}
    if not segments:
        operands |= dict.fromkeys(["kinds", "segments", "segments_scale", "segments_zero"])
    check(fused("QEmbedLayerNormalization", {"ids": IDS}, operands, 2), {"ids": IDS}, run)


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes", "message"),
    [
        ("FusedGemm", {"b": random(3, 3)}, {"activation": "Gelu"}, "activation is 'Gelu', and must be one of"),
        ("FusedGemm", {"b": random(3, 3)}, {"activation": "ScaledTanh"}, "the attribute 'beta' is missing"),
        ("FusedMatMul", {"b": random(3, 3)}, {"transC": 1}, "the attribute 'transC' is not supported"),
        ("FusedMatMul", {"b": random(3, 3)}, {"alpha": "half"}, "the attribute 'alpha' must be of type FLOAT"),
        ("FusedMatMul", {}, {}, "the input b is missing"),
        ("Gelu", {"b": random(3)}, {}, "it takes at most 1 inputs, and is given 2"),
        ("CDist", {"b": random(3, 3)}, {"metric": "cosine"}, "metric is 'cosine'"),
        ("CDist", {"b": random(3, 2)}, {}, "the same number of columns"),
        ("SkipLayerNormalization", {"s": random(5, 2, 3), "g": random(3)}, {}, "does not broadcast"),
    ],
)
def test_what_is_not_taken_is_refused_by_name(op_type, constants, attributes, message):
    with pytest.raises(CompileError, match=f"{op_type} to 'y0': .*{message}"):
        primitives(fused(op_type, {"x": random(2, 3)}, constants, **attributes))


def test_a_convolution_s_activation_needs_its_parameters():
    model = fused("FusedConv", {"x": random(1, 1, 3)}, {"w": random(1, 1, 1)}, activation="Clip")
    with pytest.raises(CompileError, match="Clip takes 2 activation_params, and is given 0"):
        run_reference(model, {})
