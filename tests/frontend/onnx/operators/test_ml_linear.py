import numpy as np
import pytest

from aot import CompileError
from tests.models import check, random, run_compiled, run_reference, single

X = random(20, 4)


def model(op_type, x=X, **attributes):
    outputs = 2 if op_type.endswith("Classifier") else 1
    listed = {name: v.ravel().tolist() if isinstance(v, np.ndarray) else v for name, v in attributes.items()}
    return single(op_type, {"x": x}, outputs=outputs, opset=1, domain="ai.onnx.ml", **listed)


def svm(classes, **attributes):
    sizes, pairs = [7, 5, 9, 3][:classes], classes * (classes - 1) // 2
    return model(
        "SVMClassifier",
        classlabels_ints=[4, 2, 8, 6][:classes],
        vectors_per_class=sizes,
        support_vectors=random(sum(sizes), 4),
        coefficients=random(classes - 1, sum(sizes)),
        rho=random(pairs),
        kernel_params=[0.3, 0.5, 3.0],
        **attributes,
    )


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
def test_linear_classifier(transform):
    weights = {"coefficients": random(3, 4), "intercepts": random(3)}
    check(model("LinearClassifier", classlabels_ints=[5, 1, 3], post_transform=transform, **weights), {"x": X})


def test_linear_regressor_with_probit():
    weights = {"coefficients": random(2, 4) / 30, "intercepts": [0.3, 0.7]}
    check(model("LinearRegressor", targets=2, post_transform="PROBIT", **weights), {"x": X}, atol=1e-4)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 4])
def test_svm_votes(kernel, classes):
    check(svm(classes, kernel_type=kernel), {"x": X}, atol=1e-4)


def test_svm_probabilities():
    check(svm(4, kernel_type="RBF", prob_a=-abs(random(6)), prob_b=random(6, seed=1)), {"x": X}, run_compiled)


@pytest.mark.parametrize("one_class", [0, 1])
def test_rbf_keeps_its_precision_far_from_the_origin(one_class):
    machine = {"support_vectors": random(5, 4) + 3000, "coefficients": random(5), "n_supports": 5, "rho": [0.1]}
    rbf = {"kernel_type": "RBF", "kernel_params": [0.2, 0.0, 0.0]}
    check(model("SVMRegressor", one_class=one_class, **machine, **rbf), {"x": X + 3000})


def test_coefficients_that_do_not_fit_are_refused():
    with pytest.raises(CompileError, match=r"LinearRegressor.*5 coefficients do not fit f32\[20,4\]"):
        run_reference(model("LinearRegressor", coefficients=random(5)), {"x": X})


def test_an_svm_without_support_vectors_takes_one_rho():
    weights = {"coefficients": random(3, 4), "rho": [0.1, 0.5, -0.3], "kernel_params": [0.0, 0.0, 0.0]}
    check(model("SVMClassifier", classlabels_ints=[3, 7, 1], **weights), {"x": X})


def test_too_many_pairs_of_classes_are_refused():
    classes = {"classlabels_ints": range(3000), "vectors_per_class": [1] + [0] * 2999}
    machine = model("SVMClassifier", coefficients=random(2999), support_vectors=random(4), **classes)
    with pytest.raises(CompileError, match="all pairs of classes"):
        run_reference(machine, {"x": X})
