"""The tree ensembles of ai.onnx.ml."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common.forest import MODES, Forest, Leaf, Split, keys_of
from aot.frontend.common.precision import widened
from aot.frontend.common.values import Item
from aot.frontend.onnx import scores
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.scores import ML, attribute_array
from aot.ir import Array, DType, Value, constant
from aot.ir.expr import call, where
from aot.ir.types import F32, F64
from aot.ops.reductions import neutral

_AGGREGATES = {"AVERAGE": "add", "SUM": "add", "MIN": "min", "MAX": "max"}
_TreeNode = tuple[int, int]
Nodes = dict[_TreeNode, Split[_TreeNode] | Leaf]


def _features(x: Value, thresholds: Array) -> Value:
    return ops.cast(scores.feature_rows(x), F64 if F64 in (x.dtype, thresholds.dtype) else F32)


def _aggregated(x: Value, roots: list[_TreeNode], nodes: Nodes, targets: int, aggregate: str, dtype: DType) -> Value:
    kind = _AGGREGATES[aggregate]
    result = Forest(x, targets, kind).scores(roots, nodes, dtype)
    if kind != "add":
        return ops.compute(lambda score: where(call("eq", score, neutral(kind, dtype)), 0, score), result)
    return ops.compute(lambda score: score / len(roots), result) if aggregate == "AVERAGE" else result


def _listed_scores(node: OnnxNode, x: Value, prefix: str, targets: list[int], count: int) -> Value:
    """From the older operators' lists, which name a node by its tree and its id. A tree's root comes first."""
    thresholds, weights = attribute_array(node, "nodes_values"), attribute_array(node, f"{prefix}_weights")
    x, votes = _features(x, thresholds), defaultdict(list)
    voters = node.get(f"{prefix}_treeids", []), node.get(f"{prefix}_nodeids", [])
    for tree, number, target, weight in node.rows(f"the lists {prefix}_*", *voters, targets, weights.tolist()):
        votes[tree, number].append((target, weight))
    fields = [node[f"nodes_{field}"] for field in ("treeids", "nodeids", "modes", "featureids")]
    fields += [node["nodes_truenodeids"], node["nodes_falsenodeids"], keys_of(thresholds.astype(x.dtype))]
    fields.append(node.get("nodes_missing_value_tracks_true") or [0] * len(thresholds))
    nodes: Nodes = {}
    roots: dict[int, _TreeNode] = {}
    for tree, number, mode, feature, true, false, key, nan in node.rows("the lists nodes_*", *fields):
        roots.setdefault(tree, (tree, number))
        if mode == "LEAF":
            nodes[tree, number] = tuple(votes[tree, number])
        elif (test := mode.removeprefix("BRANCH_")) in MODES:
            nodes[tree, number] = Split(test, feature, (key,), bool(nan), (tree, true), (tree, false))
        else:
            raise node.error(f"a tree has a node of the unknown mode {mode!r}")
    aggregate = node.choice("aggregate_function", list(_AGGREGATES), "SUM")
    return _aggregated(x, list(roots.values()), nodes, count, aggregate, x.dtype)


def _with_base(total: Value, base: Array) -> Value:
    ops.require(base.size in (0, 1, total.shape[1]), f"{base.size} base values do not fit {total.shape[1]} targets")
    return ops.scalar("add", total, constant(base, total.dtype)) if base.any() else total


@operator("TreeEnsembleRegressor", domain=ML)
def _regressor(node: OnnxNode, x: Value) -> Value:
    total = _listed_scores(node, x, "target", node.get("target_ids", []), node["n_targets"])
    return scores.final_scores(node, _with_base(total, attribute_array(node, "base_values")))


@operator("TreeEnsembleClassifier", domain=ML)
def _classifier(node: OnnxNode, x: Value) -> list[Item]:
    labels, classes = scores.class_labels(node, "classlabels_int64s"), node.get("class_ids", [])
    base = attribute_array(node, "base_values")
    if len(labels) != 2 or len(set(classes)) != 1:
        total = _with_base(_listed_scores(node, x, "class", classes, len(labels)), base)
        return scores.classified(node, labels, scores.best(total), total)
    # Exporters give a binary model one score, which is the second class's whatever its id.
    own_base = base[classes[:1]] if base.size == 2 else base
    score = _with_base(_listed_scores(node, x, "class", [0] * len(classes), 1), own_base)
    unsigned = attribute_array(node, "class_weights").min() >= 0
    whole = float(node["post_transform"] == "PROBIT" or (node["post_transform"] == "NONE" and unsigned))
    second = ops.compute(lambda element: element > whole / 2, score)
    return scores.classified(node, labels, second, scores.both_classes(score, whole))


def _numbered(node: OnnxNode, what: str, choices: Sequence[str], number: int) -> str:
    if number not in range(len(choices)):
        raise node.error(f"{what} is {number}, and must be from 0 to {len(choices) - 1}")
    return choices[int(number)]


@operator("TreeEnsemble", domain=ML)
def _ensemble(node: OnnxNode, x: Value) -> Value:
    """A node is named by whether it is a leaf, and by its position."""
    features = _features(x, node["nodes_splits"])
    modes = [_numbered(node, "a mode", MODES, mode) for mode in node["nodes_modes"].ravel().tolist()]
    members = node.get("membership_values", np.zeros(0)).ravel().astype(features.dtype)
    sets = np.split(members, np.flatnonzero(np.isnan(members)) + 1)
    ops.require(len(sets) >= modes.count("MEMBER"), "membership_values has too few sets")
    leaves = node.rows("the lists leaf_*", node["leaf_targetids"], node["leaf_weights"].ravel().tolist())
    nodes: Nodes = {(1, position): (vote,) for position, vote in enumerate(leaves)}
    sides = [
        node.rows("the lists nodes_*", node[f"nodes_{side}leafs"], node[f"nodes_{side}nodeids"])
        for side in ("true", "false")
    ]
    nans = node.get("nodes_missing_value_tracks_true") or [0] * len(modes)
    thresholds, next_set = keys_of(node["nodes_splits"].ravel().astype(features.dtype)), iter(sets)
    splits = node.rows("the lists nodes_*", modes, node["nodes_featureids"], thresholds, nans, *sides)
    for position, (mode, feature, key, nan, true, false) in enumerate(splits):
        keys = keys_of(next(next_set)) if mode == "MEMBER" else [key]
        nodes[0, position] = Split(mode, feature, keys, bool(nan), true, false)
    aggregate = _numbered(node, "aggregate_function", list(_AGGREGATES), node["aggregate_function"])
    roots = [(0, root) for root in node["tree_roots"]]
    total = _aggregated(features, roots, nodes, node["n_targets"], aggregate, widened(x).dtype)
    transform = _numbered(node, "post_transform", scores.TRANSFORMS, node["post_transform"])
    return ops.cast(scores.transformed(total, transform), x.dtype)
