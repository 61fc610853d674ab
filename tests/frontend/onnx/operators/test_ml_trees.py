import numpy as np
import pytest
from onnx import numpy_helper

import aot
from aot import CompileError
from aot.frontend import import_model
from aot.options import Options
from tests.models import assert_same, check, run_compiled, run_onnxruntime, run_reference, single

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
EDGES = np.float32([-np.inf, -1, -1e-45, -0.0, 0.0, 1e-45, 0.5, 1, 2, np.inf])
ROWS = np.random.default_rng(0).choice(np.append(EDGES, np.float32(np.nan)), (200, 3))


def forest(prefix, targets, trees=6, depth=3, modes=MODES, low=-1.0):
    """Attributes of random full trees. `targets(tree)` lists what the tree's leaves vote for."""
    generator, branches = np.random.default_rng(1), 2**depth - 1
    nodes = [(tree, k) for tree in range(trees) for k in range(2 * branches + 1)]
    votes = [(tree, k, target) for tree, k in nodes if k >= branches for target in targets(tree)]
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [k for _, k in nodes],
        "nodes_modes": [f"BRANCH_{generator.choice(modes)}" if k < branches else "LEAF" for _, k in nodes],
        "nodes_featureids": generator.integers(0, 3, len(nodes)).tolist(),
        "nodes_values": generator.choice(EDGES, len(nodes)).tolist(),
        "nodes_truenodeids": [2 * k + 1 if k < branches else 0 for _, k in nodes],
        "nodes_falsenodeids": [2 * k + 2 if k < branches else 0 for _, k in nodes],
        "nodes_missing_value_tracks_true": generator.integers(0, 2, len(nodes)).tolist(),
        f"{prefix}_treeids": [tree for tree, _, _ in votes],
        f"{prefix}_nodeids": [k for _, k, _ in votes],
        f"{prefix}_ids": [target for _, _, target in votes],
        f"{prefix}_weights": (generator.uniform(low, 1, len(votes)) / trees).tolist(),
    }


def regressor(x=ROWS, **attributes):
    return single("TreeEnsembleRegressor", {"x": x}, opset=3, domain="ai.onnx.ml", **attributes)


def classifier(x=ROWS, **attributes):
    return single("TreeEnsembleClassifier", {"x": x}, outputs=2, opset=3, domain="ai.onnx.ml", **attributes)


@pytest.mark.parametrize("mode", MODES)
def test_each_comparison_at_zero_infinity_and_nan(mode):
    check(regressor(n_targets=1, **forest("target", lambda _: [0], trees=12, modes=[mode])), {"x": ROWS})


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregates_where_a_target_gets_no_vote(aggregate):
    trees = forest("target", lambda tree: [tree % 2, 2])
    model = regressor(n_targets=4, aggregate_function=aggregate, base_values=[1.0, 2, 3, 0], **trees)
    check(model, {"x": ROWS}, run_compiled)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_boosted_classes_each_have_their_own_trees(transform):
    trees = forest("class", lambda tree: [tree % 3])
    check(classifier(classlabels_int64s=[7, 5, 9], post_transform=transform, **trees), {"x": ROWS})


@pytest.mark.parametrize(("transform", "low"), [("NONE", 0), ("NONE", -1), ("LOGISTIC", -1)])
def test_a_binary_model_has_one_score(transform, low):
    trees = forest("class", lambda _: [0], low=low)
    labels, _ = check(classifier(classlabels_int64s=[3, 8], post_transform=transform, **trees), {"x": ROWS})
    assert set(labels) == {3, 8}


def test_integer_features():
    x = np.random.default_rng(0).integers(-2, 3, (50, 3))
    check(classifier(x, classlabels_int64s=[0, 1, 2], **forest("class", lambda _: [0, 1, 2])), {"x": x})


def test_trees_that_are_bare_leaves():
    check(regressor(n_targets=1, **forest("target", lambda _: [0], depth=0)), {"x": ROWS}, run_compiled)


@pytest.mark.parametrize("nan_is_member", [0, 1])
def test_membership_in_double(nan_is_member):
    members, x = [-3, 0, 1, 2, 7, 1 + 2**-40], np.float64([*range(-5, 10), 1 + 2**-40, 1 + 2**-41, np.nan])[:, None]
    model = single(
        "TreeEnsemble",
        {"x": x},
        opset=5,
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_modes=numpy_helper.from_array(np.uint8([6])),
        nodes_splits=numpy_helper.from_array(np.float64([0])),
        membership_values=numpy_helper.from_array(np.float64([*members, np.nan])),
        nodes_missing_value_tracks_true=[nan_is_member],
        nodes_featureids=[0],
        nodes_trueleafs=[1],
        nodes_truenodeids=[0],
        nodes_falseleafs=[1],
        nodes_falsenodeids=[1],
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(np.float64([1, 0])),
    )
    expected = np.where(np.isnan(x), nan_is_member, np.isin(x, members)).astype(np.float64)
    assert_same(run_compiled(model, {"x": x}), [expected])


def test_equal_trees_are_stored_once():
    one = forest("target", lambda _: [0], trees=1, modes=["LEQ"])
    twice = {name: [*listed, *([1] * len(listed) if "treeids" in name else listed)] for name, listed in one.items()}
    (node,) = (n for n in import_model(regressor(n_targets=1, **twice), Options()).graph.nodes if n.op == "trees")
    _, roots, _, features, _, children, leaves = node.inputs
    assert (roots.size, features.size, leaves.size, children.dtype) == (2, 7, 8, np.int8)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 99, "missing node"),
        ("nodes_featureids", 3, "tests feature 3, and the input has 3"),
        ("nodes_modes", "BRANCH_ODD", "unknown mode"),
        ("target_ids", 1, "votes for no target"),
    ],
)
def test_broken_trees_are_refused(field, value, message):
    trees = forest("target", lambda _: [0])
    trees[field][0] = value
    with pytest.raises(CompileError, match=f"TreeEnsembleRegressor.*{message}"):
        run_reference(regressor(n_targets=1, **trees), {"x": ROWS})


@pytest.mark.parametrize(("voted", "bases"), [(0, [0.3, -0.3]), (1, [-0.3, 0.3])])
def test_a_single_score_takes_the_base_of_the_class_that_it_votes_for(voted, bases):
    model = classifier(classlabels_int64s=[0, 1], base_values=bases, **forest("class", lambda _: [voted]))
    usual = classifier(classlabels_int64s=[0, 1], base_values=[0.3], **forest("class", lambda _: [0]))
    assert_same(run_reference(model, {"x": ROWS}), run_onnxruntime(usual, {"x": ROWS}))


@pytest.mark.parametrize(("weights", "table"), [(None, "leaves"), (np.linspace(0, 1, 50), "leaf_numbers")])
def test_full_trees_are_stored_without_links(weights, table):
    trees = forest("target", lambda tree: [tree % 2], trees=40, depth=4, modes=["LEQ"])
    if weights is not None:
        trees["target_weights"] = np.random.default_rng(0).choice(weights, len(trees["target_weights"])).tolist()
    model = regressor(n_targets=2, **trees)
    source = aot.compile(model).source
    assert f"{table}[" in source
    assert "children[" not in source
    check(model, {"x": ROWS}, run_compiled)
