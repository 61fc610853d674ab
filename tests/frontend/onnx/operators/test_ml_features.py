import numpy as np
import pytest

from aot import CompileError, RunError
from tests.models import assert_same, check, random, run_compiled, run_reference, single

X = np.float32([[1, -2, 0], [0, 0, 0], [-3, -1, -2]])


def model(op_type, inputs, constants=None, **attributes):
    return single(op_type, inputs, constants, opset=4, domain="ai.onnx.ml", **attributes)


@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        ("Scaler", X, {"offset": [1.0, 2, 3], "scale": [2.0, 3, 4]}),
        ("Scaler", X.astype(np.int64), {"offset": [0.5], "scale": [2.0]}),
        *(("Normalizer", X, {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Binarizer", X, {"threshold": -1.0}),
        (
            "Imputer",
            X / np.where(X, 1, np.nan).astype("f"),
            {"imputed_value_floats": [7.0, 8, 9], "replaced_value_float": np.nan},
        ),
        ("Imputer", X.astype(np.int64), {"imputed_value_int64s": [7], "replaced_value_int64": -2}),
        ("OneHotEncoder", X, {"cats_int64s": [1, -2, 0]}),
        ("LabelEncoder", X, {"keys_floats": [1.0, -2], "values_int64s": [5, 6], "default_int64": 9}),
    ],
)
def test_against_onnxruntime(op_type, x, attributes):
    check(model(op_type, {"x": x}, **attributes), {"x": x})


@pytest.mark.parametrize("shape", [(5,), (2, 5), (2, 3, 5)])
def test_array_feature_extractor(shape):
    check(model("ArrayFeatureExtractor", {"x": random(*shape)}, {"at": np.int64([[4], [0]])}))


def test_feature_vectorizer_cuts_and_pads():
    check(model("FeatureVectorizer", {"a": random(2, 3), "b": random(2, 1)}, inputdimensions=[2, 3]))


@pytest.mark.parametrize("count", [3, 17, 64])
def test_label_encoder_finds_nan_and_the_last_of_equal_keys(count):
    keys = [*np.random.default_rng(0).permutation(count) * 2.0, np.nan, 2.0]
    x = np.float32([*range(-1, 2 * count + 1), np.nan])
    table = {key: position for position, key in enumerate(keys)}
    expected = np.int64([count if np.isnan(value) else table.get(value, -1) for value in x.tolist()])
    encoder = model("LabelEncoder", {"x": x}, keys_floats=keys, values_int64s=range(len(keys)))
    assert_same(run_reference(encoder, {"x": x}), [expected])


def test_an_unknown_category_can_fail_the_run():
    with pytest.raises(RunError, match="out of range"):
        run_compiled(model("OneHotEncoder", {"x": X}, cats_int64s=[1, 0], zeros=0), {"x": X})


def test_zip_map_gives_its_tensor():
    assert_same(run_reference(model("ZipMap", {"x": X}, classlabels_int64s=[3, 2, 1]), {"x": X}), [X])


def test_strings_are_refused():
    with pytest.raises(CompileError, match=r"LabelEncoder.*strings are not supported"):
        run_reference(model("LabelEncoder", {"x": X}, keys_strings=["a"], values_floats=[1.0]), {"x": X})
