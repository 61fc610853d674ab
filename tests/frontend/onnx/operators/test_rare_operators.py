import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from aot import CompileError, RunError
from tests.models import assert_same, check, random, run_compiled, run_reference, single


def test_det_pivots_and_takes_singular_matrices():
    x = random(4, 5, 5)
    x[1], x[2, :, 1], x[3, 0, 0] = np.eye(5)[[1, 0, 3, 4, 2]], 0, 0
    assert_same(run_compiled(single("Det", {"x": x}), {"x": x}), [np.linalg.det(x)])


@pytest.mark.parametrize(("size", "beta"), [(3, 0.75), (4, 0.6), (21, 0.75)])
def test_lrn(size, beta):
    inputs = {"x": random(2, 6, 3, 2)}
    model = single("LRN", inputs, size=size, beta=beta, alpha=0.5)
    assert_same(run_reference(model, inputs), ReferenceEvaluator(model).run(None, inputs))


@pytest.mark.parametrize("batch_axis", [0, 1])
def test_reverse_sequence(batch_axis):
    inputs = {"x": random(4, 4, 2), "lengths": np.int64([4, 0, 2, 1])}
    model = single("ReverseSequence", inputs, batch_axis=batch_axis, time_axis=1 - batch_axis)
    check(model, inputs)
    with pytest.raises(RunError):
        run_reference(model, {**inputs, "lengths": np.int64([5, 0, 2, 1])})


def test_a_cache_wraps_only_when_it_is_circular():
    inputs = {"cache": random(2, 3, 5, 2), "update": random(2, 3, 2, 2), "starts": np.int64([4, 1])}
    expected = inputs["cache"].copy()
    expected[0][:, [4, 0]], expected[1][:, [1, 2]] = inputs["update"]
    assert_same(run_reference(single("TensorScatter", inputs, opset=24, mode="circular"), inputs), [expected])
    with pytest.raises(RunError):
        run_reference(single("TensorScatter", inputs, opset=24), inputs)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams_with_skips(mode):
    grams = [[2, 5], *([a, b] for a in range(5) for b in range(4)), [1, 2, 3], [1, 2, 1], [0, 0, 0]]
    pool = {"pool_int64s": [token for gram in grams for token in gram], "ngram_counts": [0, 2, 42]}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    x = np.random.default_rng(0).integers(0, 7, (3, 60))
    columns = {"ngram_indexes": list(range(25))[::-1], "weights": random(25).tolist()}
    check(single("TfIdfVectorizer", {"x": x}, mode=mode, **pool, **lengths, **columns), {"x": x})


def test_one_hot_ignores_what_is_out_of_range():
    x = np.int64([[0, -1, 3], [-4, 2, -3]])
    check(single("OneHot", {"x": x}, {"depth": np.int64(3), "values": np.float32([2, 5])}, axis=1), {"x": x})


def test_trilu_takes_any_diagonal_at_run_time():
    x = random(2, 3, 4)
    for k, expected in ((1, np.triu(x, 1)), (2**63 - 1, x * 0), (-(2**63), x)):
        inputs = {"x": x, "k": np.array(k)}
        assert_same(run_reference(single("Trilu", inputs), inputs), [expected])


def packed(name, block_bytes, inputs):
    x = np.random.default_rng(0).integers(0, 64, 8 * block_bytes, dtype=np.uint8) * np.uint8(3)
    x[1::2] &= 0xBF  # no scale is infinite
    operands = ({"x": x}, {}) if inputs else ({}, {"x": x})
    shape = [4, 512 if name.endswith("_k") else 64]
    return single("DequantizePacked", *operands, opset=29, format=f"gguf:{name}", shape=shape), operands[0]


@pytest.mark.parametrize(
    ("name", "block_bytes"),
    {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}.items(),
)
def test_packed_blocks_decode_at_run_time(name, block_bytes):
    model, inputs = packed(name, block_bytes, inputs=True)
    assert_same(run_reference(model, inputs), ReferenceEvaluator(model).run(None, inputs), 0, 0)


def test_other_packed_formats_must_be_constant():
    assert run_reference(*packed("q4_k", 144, inputs=False))[0].shape == (4, 512)
    with pytest.raises(CompileError, match="only supported for a constant"):
        run_reference(*packed("q4_k", 144, inputs=True))


def test_bit_cast_needs_equal_widths():
    with pytest.raises(CompileError, match="float32 and int16 differ in width"):
        run_reference(single("BitCast", {"x": random(2)}, opset=26, to=5), {})


@pytest.mark.parametrize("dilation", [1, 2])
def test_only_a_dilated_average_counts_its_overhang(dilation):
    x = np.ones((1, 1, 4 + dilation), "f")
    attributes = {"kernel_shape": [2], "strides": [2], "dilations": [dilation], "ceil_mode": 1, "count_include_pad": 1}
    (y,) = run_reference(single("AveragePool", {"x": x}, **attributes), {"x": x})
    assert y.ravel().tolist() == [1, 1, 1 / dilation]


def huge(*shape):
    return np.broadcast_to(np.float32(0), shape)


@pytest.mark.parametrize(
    ("op_type", "inputs", "constants", "attributes"),
    [
        ("Einsum", {f"x{k}": huge(2) for k in range(65)}, {}, {"equation": ",".join("i" * 65)}),
        ("Col2Im", {"x": huge(1, 1, 2**27)}, {"image": np.int64([2**27]), "block": np.int64([1])}, {}),
        ("DeformConv", {"x": huge(1, 1, 2**27), "w": huge(1, 1, 1), "offsets": huge(1, 1, 2**27)}, {}, {}),
        (
            "TfIdfVectorizer",
            {"x": np.zeros(10_000, np.int64)},
            {},
            {"mode": "TF", "pool_int64s": [1, 2], "ngram_counts": [0, 0], "ngram_indexes": [0]}
            | {"min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 10_000},
        ),
    ],
)
def test_work_past_a_limit_is_refused(op_type, inputs, constants, attributes):
    with pytest.raises(CompileError, match=f"{op_type}.*past the limit"):
        run_reference(single(op_type, inputs, constants, **attributes), {})


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("axes", [None, [1], [-1, 0]])
def test_mean_variance_normalization(dtype, tolerance, axes):
    x = (random(2, 3, 4, 5) * 200 + 500).astype(dtype)  # its squares are too large for float16
    wide, over = x.astype(np.float64), tuple(axes or (0, 2, 3))
    wanted = (wide - wide.mean(over, keepdims=True)) / (wide.std(over, keepdims=True) + 1e-9)
    got = run_reference(single("MeanVarianceNormalization", {"x": x}, axes=axes), {"x": x})
    assert_same(got, [wanted.astype(dtype)], tolerance, tolerance)


def test_a_squeeze_may_repeat_an_axis():
    check(single("Squeeze", {"x": random(1, 3, 1, 2)}, {"axes": np.array([2, 0, -2])}))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Affine", {"alpha": 0.5, "beta": 3.0}),
        ("ScaledTanh", {"alpha": 0.5, "beta": 3.0}),
        ("ParametricSoftplus", {"alpha": 0.5, "beta": 3.0}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
    ],
)
def test_retired_operators(op_type, attributes):
    check(single(op_type, {"x": random(2, 3, 5, 6)}, opset=8, **attributes))


@pytest.mark.parametrize("attributes", [{"border": [4, 0, 3, 0]}, {"border": [0, 2, 0, 0], "scale": [4, 4]}])
def test_a_crop_outside_the_image_is_refused(attributes):
    with pytest.raises(CompileError, match="the crop does not lie inside"):
        run_reference(single("Crop", {"x": random(2, 3, 5, 6)}, opset=8, **attributes), {})
