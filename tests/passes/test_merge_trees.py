"""`fold_leaves` and `merge_trees`, on trees in the form that skl2onnx gives an isolation forest."""

from collections import Counter

import numpy as np
import pytest
from onnx import helper

from aot import reference
from aot.frontend import import_model
from aot.options import Options
from aot.passes import optimize
from aot.targets import resolve_target
from tests.frontend.onnx.operators.test_ml_trees import ROWS, forest
from tests.models import assert_same, parse, random, run_onnxruntime

LEAVES = 8


def isolation_forest(total="s = Add(d0, d1) y = Add(s, d2)", outputs="y", entries=LEAVES):
    """Each tree sees its own selection of the features and gives a leaf's number, which is looked up."""
    lookups = " ".join(
        f"""x{k} = Gather<axis=1>(x, columns{k}) leaf{k} = Identity(x{k}) n{k} = Cast<to=7>(leaf{k})
        g{k} = Gather(table{k}, n{k}) e{k} = Abs(g{k}) d{k} = Sqrt(e{k})"""
        for k in range(3)
    )
    constants = {f"columns{k}": np.roll([0, 1, 2], k) for k in range(3)}
    constants |= {f"table{k}": random(entries, seed=k) for k in range(3)}
    text = f"g (float[{len(ROWS)},3] x) => ({outputs}) {{ {lookups} {total} }}"
    model = parse(text, domains={"ai.onnx.ml": 3}, **constants)
    tree = forest("target", lambda _: [0], trees=1) | {"target_weights": np.arange(LEAVES, dtype=float).tolist()}
    for node in model.graph.node:
        if node.op_type == "Identity":
            made = helper.make_node("TreeEnsembleRegressor", node.input, node.output, n_targets=1, **tree)
            node.CopyFrom(made)
            node.domain = "ai.onnx.ml"
    return model


def optimized(model):
    return optimize(import_model(model, Options()).graph, Options(), resolve_target("generic"))


@pytest.mark.parametrize(
    ("total", "outputs", "trees", "lookups"),
    [
        ("s = Add(d0, d1) y = Add(s, d2)", "y", 1, 0),
        ("s = Add(d0, d1) y = Add(d2, s)", "y", 1, 0),
        ("s = Add(d0, d1) y = Add(s, d2)", "y, s", 2, 0),
        ("s = Add(d0, d1) y = Sub(s, d2)", "y", 2, 0),
        ("s = Add(d0, d1) y = Add(s, d2)", "y, n2", 2, 1),
    ],
)
def test_lookups_fold_and_sums_merge_without_changing_a_bit(total, outputs, trees, lookups):
    model = isolation_forest(total, outputs)
    graph = optimized(model)
    assert Counter(node.op for node in graph.nodes)["trees"] == trees
    assert sum(node.op == "gather" and node.inputs[0].static for node in graph.nodes) == lookups
    assert_same(reference.run(graph, [ROWS]), run_onnxruntime(model, {"x": ROWS}), rtol=0, atol=0)


def test_an_index_out_of_range_still_fails_the_run():
    graph = optimized(isolation_forest(entries=2))
    with pytest.raises(reference.RunError):
        reference.run(graph, [ROWS])
