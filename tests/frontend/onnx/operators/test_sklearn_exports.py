"""What skl2onnx writes, against scikit-learn's own predictions."""

import numpy as np
import pytest

import aot
from tests.models import random, run_compiled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::FutureWarning")]


def exported(name, module, settings, targets):
    from importlib import import_module

    from skl2onnx import to_onnx
    from sklearn import datasets, impute, pipeline, preprocessing

    x, classes = datasets.load_wine(return_X_y=True)
    x, y = x.astype(np.float32), targets(classes)
    x[::7, 3] = np.nan
    estimator = getattr(import_module(f"sklearn.{module}"), name)(random_state=0, **settings)
    fitted = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), estimator).fit(
        x[::2], y[::2]
    )
    rows = x[1::2] * np.float32(1.0001)  # off the thresholds, which lie midway between values with two decimals
    return fitted, rows, run_compiled(to_onnx(fitted, x[:1]), {"X": rows}, shapes={"X": rows.shape})


@pytest.mark.parametrize("targets", [lambda y: y, lambda y: (y == 1) * 4 + 3], ids=["three", "two"])
@pytest.mark.parametrize(
    ("module", "name", "settings"),
    [
        ("ensemble", "RandomForestClassifier", {"n_estimators": 15}),
        ("ensemble", "GradientBoostingClassifier", {"n_estimators": 15}),
        ("ensemble", "HistGradientBoostingClassifier", {"max_iter": 10}),
        ("linear_model", "LogisticRegression", {}),
        ("svm", "SVC", {"probability": True}),
    ],
)
def test_classifiers(module, name, settings, targets):
    fitted, rows, (labels, probabilities) = exported(name, module, settings, targets)
    np.testing.assert_array_equal(labels, fitted.predict(rows))
    np.testing.assert_allclose(probabilities, fitted.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    ("module", "name", "settings"),
    [
        ("ensemble", "RandomForestClassifier", {"n_estimators": 5}),
        ("linear_model", "LogisticRegression", {}),
        ("svm", "SVC", {}),
        ("neural_network", "MLPClassifier", {"hidden_layer_sizes": [4], "solver": "lbfgs"}),
    ],
)
def test_named_classes(module, name, settings, count):
    fitted, rows, (labels, _) = exported(
        name, module, settings, lambda y: np.array(["red", "white", "pink"])[y % count]
    )
    np.testing.assert_array_equal(fitted.classes_[labels], fitted.predict(rows))


@pytest.mark.parametrize(("module", "name"), [("ensemble", "ExtraTreesRegressor"), ("linear_model", "Ridge")])
def test_regressors(module, name):
    fitted, rows, (values,) = exported(name, module, {}, lambda y: y * 1.5)
    np.testing.assert_allclose(values.ravel(), fitted.predict(rows), atol=1e-5)


def test_an_isolation_forest_is_one_ensemble():
    from skl2onnx import to_onnx
    from sklearn.ensemble import IsolationForest

    x = random(300, 5)
    fitted = IsolationForest(n_estimators=12, random_state=0).fit(x)
    model = to_onnx(fitted, x[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    compiled = aot.compile(model, shapes={"X": x.shape})
    assert "gather" not in compiled.source
    assert compiled.source.count("children[") == 1
    np.testing.assert_allclose(compiled.load()({"X": x})["scores"].ravel(), fitted.decision_function(x), atol=1e-5)
