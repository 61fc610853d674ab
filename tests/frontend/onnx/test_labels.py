"""Classes with names, against onnxruntime's strings."""

import subprocess

import numpy as np
import pytest

import aot
from aot.frontend import import_model
from aot.options import Options
from tests.models import parse, random, run_onnxruntime, run_reference, single

ML = "ai.onnx.ml"
NAMES = ["walk", "idle", "run"]
X = {"x": random(9, 2)}
LINEAR = {"coefficients": random(6).tolist(), "intercepts": [0.0, 0.1, 0.2]}
TREE = {
    **{"nodes_treeids": [0, 0, 0], "nodes_nodeids": [0, 1, 2], "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"]},
    **{"nodes_featureids": [0, 0, 0], "nodes_values": [0.0] * 3},
    **{"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0]},
    **{"class_treeids": [0, 0], "class_nodeids": [1, 2], "class_ids": [2, 1], "class_weights": [1.0, 1.0]},
}
SVM = {
    "vectors_per_class": [1, 1, 1],
    "support_vectors": random(6).tolist(),
    "coefficients": random(6, seed=1).tolist(),
}


def classifier(op_type, names=NAMES, **attributes):
    return single(op_type, X, None, 2, 3, ML, classlabels_strings=names, **attributes)


def assert_names_agree(model):
    port = import_model(model, Options()).outputs[0]
    indices = run_reference(model, X)[0]
    assert indices.dtype == np.int64
    assert np.array(port.classes)[indices].tolist() == run_onnxruntime(model, X)[0].tolist()


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("LinearClassifier", LINEAR),
        ("TreeEnsembleClassifier", TREE),
        ("SVMClassifier", {**SVM, "rho": [0.0] * 3, "kernel_params": [1.0, 0.0, 1.0]}),
    ],
)
def test_a_label_is_an_index(op_type, attributes):
    model = classifier(op_type, **attributes)
    assert_names_agree(model)
    assert import_model(model, Options()).outputs[0].classes == tuple(NAMES)


def looked_up(body):
    text = f"g (float[9,2] x) => (y) {{ best = ArgMax<axis = 1, keepdims = 0>(x)  {body} }}"
    constants = {"names": np.array(["no", "yes"], object), "others": np.array(["maybe", "no"], object)}
    return parse(text, domains={ML: 3}, flat=np.int64([-1]), **constants)


@pytest.mark.parametrize(
    "body",
    [
        "a = ai.onnx.ml.ArrayFeatureExtractor(names, best)  b = Reshape(a, flat)  c = Cast<to = 8>(b)  y = Identity(c)",
        "a = Gather(names, best)  b = Gather(others, best)  y = Concat<axis = 0>(a, b)",
        'y = ai.onnx.ml.LabelEncoder<keys_int64s = [1, 5], values_strings = ["a", "b"], default_string = "?">(best)',
    ],
)
def test_names_that_a_graph_looks_up(body):
    assert_names_agree(looked_up(body))


@pytest.mark.parametrize(
    "body",
    [
        "y = Cast<to = 7>(names)",
        "y = Equal(names, others)",
        "y = Concat<axis = 0>(names, best)",
        'y = ai.onnx.ml.LabelEncoder<keys_strings = ["no"], values_int64s = [1]>(names)',
    ],
)
def test_nothing_computes_with_an_index_as_if_it_were_the_name(body):
    with pytest.raises(aot.CompileError, match="strings are not supported"):
        run_reference(looked_up(body), X)


def test_scores_name_their_columns():
    text = 'g (float[9,2] x) => (y) { p = Softmax(x)  y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(p) }'
    assert aot.compile(parse(text, domains={ML: 3})).outputs[0].classes == ("a", "b")
    assert aot.compile(classifier("LinearClassifier", **LINEAR), outputs=["y1"]).outputs[0].classes == tuple(NAMES)


def test_any_name_reaches_c_as_it_is(tmp_path):
    names = ['"}; */ #error \\', "tab\t1??/\nline", "größer %s"]
    aot.compile(classifier("LinearClassifier", names, **LINEAR)).write(tmp_path / "model.c")
    (tmp_path / "main.c").write_text("""#include <stdio.h>
        #include "model.h"
        static const char *const names[MODEL_OUTPUT_0_CLASS_COUNT] = MODEL_OUTPUT_0_CLASS_NAMES;
        int main(void) { return printf("%s|%s|%s", names[0], names[1], names[2]) < 0; }""")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]).decode() == "|".join(names)
