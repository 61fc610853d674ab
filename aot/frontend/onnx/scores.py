"""What the models of ai.onnx.ml share: rows of features in, transformed scores and labels out."""

import math

import numpy as np

from aot import ops
from aot.frontend.common.values import Item, Labels, name_columns
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import F32, I64

ML = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def feature_rows(x: Value) -> Value:
    ops.require(x.rank, "it takes rows of features, and is given a scalar")
    return ops.reshape(x, (1, x.size) if x.rank == 1 else (x.shape[0], math.prod(x.shape[1:])))


def attribute_array(node: OnnxNode, attribute: str) -> Array:
    """A list of floats, which newer opsets may also give as a tensor. It is empty if the node has neither."""
    return np.ravel(node.get(f"{attribute}_as_tensor", np.array(node.get(attribute, []), F32)))


def class_labels(node: OnnxNode, attribute: str) -> Array:
    """The integer for each class. Classes with names are numbered."""
    names = node.get("classlabels_strings")
    return np.arange(len(names), dtype=I64) if names else np.array(node[attribute], I64)


def best(scores: Value) -> Value:
    return ops.reduce(scores, "argmax", [1])


def classified(node: OnnxNode, labels: Array, positions: Value, scores: Value) -> list[Item]:
    """A classifier's outputs: the labels of the classes at these positions, and the final scores."""
    flat = ops.reshape(ops.cast(positions, I64), (positions.size,))
    final = final_scores(node, scores)
    if names := node.get("classlabels_strings"):
        name_columns(final, names)
        return [Labels(flat, tuple(names)), final]
    return [flat if np.array_equal(labels, np.arange(len(labels))) else ops.gather(constant(labels), flat), final]


def both_classes(score: Value, total: float) -> Value:
    """From the second class's score: a probability has a total of 1, and a margin of 0."""
    return ops.concat([ops.compute(lambda second: total - second, score), score], 1)


def _probit(p: Expr) -> Expr:
    """Winitzki's approximation of the inverse error function, which ONNX's reference uses too."""
    x, a = p * 2 - 1, 0.147
    log = call("log", (1 - x) * (1 + x))
    half = log * 0.5 + 2 / (math.pi * a)
    return call("sign", x) * call("sqrt", (call("sqrt", half * half - log / a) - half) * 2)


def transformed(scores: Value, transform: str) -> Value:
    match transform:
        case "SOFTMAX":
            return ops.softmax(scores, 1)
        case "SOFTMAX_ZERO":
            return ops.softmax(ops.compute(lambda s: where(call("abs", s) <= 1e-7, -math.inf, s), scores), 1)
        case "LOGISTIC":
            return ops.scalar("sigmoid", scores)
        case "PROBIT":
            return ops.compute(_probit, scores)
    return scores


def final_scores(node: OnnxNode, scores: Value) -> Value:
    return ops.cast(transformed(scores, node.choice("post_transform", TRANSFORMS)), F32)
