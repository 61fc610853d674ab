"""The linear models and support vector machines of ai.onnx.ml."""

import math
from itertools import combinations

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.values import Item
from aot.frontend.onnx import scores
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.scores import ML, attribute_array
from aot.ir import Array, Graph, Value, constant, placeholder
from aot.ir.expr import call, clamp, where
from aot.ir.types import F32, F64
from aot.rounding import ceil_div

_VECTORS_AT_ONCE = 16
_COUPLING_ROUNDS = 100


def _features(x: Value) -> Value:
    return ops.cast(scores.feature_rows(x), F64 if x.dtype == F64 else F32)


def _affine(x: Value, weights: Array, bias: Array) -> Value:
    """`weights` lists the coefficients of one output after another."""
    ops.require(x.shape[1] and weights.size % x.shape[1] == 0, f"{weights.size} coefficients do not fit {x.type}")
    matrix = weights.reshape(-1, x.shape[1]).T
    ops.require(bias.size in (0, 1, matrix.shape[1]), f"{bias.size} intercepts do not fit {matrix.shape[1]} outputs")
    return ops.matmul(x, constant(matrix, x.dtype), constant(np.resize(bias, matrix.shape[1]), x.dtype))


@operator("LinearRegressor", domain=ML)
def _linear_regressor(node: OnnxNode, x: Value) -> Value:
    y = _affine(_features(x), attribute_array(node, "coefficients"), attribute_array(node, "intercepts"))
    ops.require(y.shape[1] == node["targets"], f"the coefficients do not make {node['targets']} targets of {x.type}")
    return scores.final_scores(node, y)


def _classified(node: OnnxNode, y: Value) -> list[Item]:
    labels = scores.class_labels(node, "classlabels_ints")
    y = scores.both_classes(y, 0) if y.shape[1] == 1 and len(labels) == 2 else y
    ops.require(y.shape[1] == len(labels), f"the coefficients do not fit the input and {len(labels)} classes")
    return scores.classified(node, labels, scores.best(y), y)


@operator("LinearClassifier", domain=ML)
def _linear_classifier(node: OnnxNode, x: Value) -> list[Item]:
    return _classified(
        node, _affine(_features(x), attribute_array(node, "coefficients"), attribute_array(node, "intercepts"))
    )


def squared_distances(x: Value, vectors: Value) -> Value:
    """From differences, a block of vectors at a time. Expanding the square would cancel on unscaled features."""
    rows, features = x.shape
    count = vectors.shape[0]
    blocks = max(ceil_div(count, _VECTORS_AT_ONCE), 1)
    padded = ops.pad(vectors, [(0, blocks * _VECTORS_AT_ONCE - count), (0, 0)])
    table = ops.transpose(ops.reshape(padded, (blocks, _VECTORS_AT_ONCE, features)), (0, 2, 1))
    block, points = placeholder(x.dtype, (features, _VECTORS_AT_ONCE)), placeholder(x.dtype, (rows, features, 1))
    distances = ops.reduce(ops.compute(lambda a, b: (a - b) * (a - b), points, block), "add", [1])
    body = Graph((block, points), (constant(True), distances))
    (stacked,) = ops.loop(body, blocks, constant(True), [], [table], [ops.reshape(x, points.shape)])
    return ops.slice_axis(ops.reshape(ops.move_axis(stacked, 0, 2), (rows, padded.shape[0])), 1, 0, count)


def _decisions(node: OnnxNode, x: Value, weights: Array) -> Value:
    """The kernel between `x` and each support vector, summed with each row of `weights`, plus rho."""
    vectors, rho = attribute_array(node, "support_vectors"), attribute_array(node, "rho")
    ops.require(vectors.size == weights.shape[1] * x.shape[1], f"the support vectors do not fit {x.type}")
    vectors = vectors.reshape(weights.shape[1], x.shape[1])
    parameters = node.get("kernel_params") or (0, 0, 0)
    ops.require(len(parameters) == 3, f"kernel_params is {parameters}, and must be gamma, coef0 and degree")
    gamma, offset, degree = parameters
    match node.choice("kernel_type", ("LINEAR", "POLY", "RBF", "SIGMOID")):
        case "LINEAR":
            return _affine(x, np.einsum("pv,vf->pf", weights, vectors, dtype=F64), rho)
        case "RBF":
            kernels = ops.compute(
                lambda distance: call("exp", distance * -gamma), squared_distances(x, constant(vectors, x.dtype))
            )
        case "POLY":
            products = _affine(x, vectors, np.zeros(0))
            kernels = ops.compute(lambda product: call("pow", product * gamma + offset, degree), products)
        case _:
            products = _affine(x, vectors, np.zeros(0))
            kernels = ops.compute(lambda product: call("tanh", product * gamma + offset), products)
    return _affine(kernels, weights, rho)


@operator("SVMRegressor", domain=ML)
def _svm_regressor(node: OnnxNode, x: Value) -> Value:
    x, weights = _features(x), attribute_array(node, "coefficients")
    y = _decisions(node, x, weights[None]) if node["n_supports"] else _affine(x, weights, attribute_array(node, "rho"))
    ops.require(y.shape[1] == 1, f"{weights.size} coefficients do not fit {x.type}")
    if node["one_class"]:
        y = ops.compute(lambda score: (score > 0).cast(score.dtype) * 2 - 1, y)
    return scores.final_scores(node, y)


@operator("SVMClassifier", domain=ML)
def _svm_classifier(node: OnnxNode, x: Value) -> list[Item]:
    x, sizes = _features(x), node.get("vectors_per_class", [])
    if not sum(sizes):  # onnxruntime and ONNX's reference add the first rho to every class
        return _classified(node, _affine(x, attribute_array(node, "coefficients"), attribute_array(node, "rho")[:1]))
    labels, coefficients = scores.class_labels(node, "classlabels_ints"), attribute_array(node, "coefficients")
    ops.require(len(sizes) == len(labels) > 1, "each of two or more classes needs its number of support vectors")
    entries = math.comb(len(sizes), 2) * max(sum(sizes), len(sizes))
    limits.check(entries, limits.TABLE_ELEMENTS, f"{node.label}: the number of weights for all pairs of classes")
    coefficients, owners = coefficients.reshape(len(sizes) - 1, sum(sizes)), np.repeat(range(len(sizes)), sizes)
    first, second = np.array(list(combinations(range(len(sizes)), 2))).T
    weights = coefficients[second - 1] * (owners == first[:, None]) + coefficients[first] * (owners == second[:, None])
    y, classes = _decisions(node, x, weights), np.eye(len(sizes))
    wins = ops.compute(lambda score: (score > 0).cast(F32), y)
    votes = _affine(wins, (classes[first] - classes[second]).T, classes[second].sum(0))
    if node.get("prob_a"):
        y = _coupled(_pairwise_probabilities(node, y, first, second))
    elif len(labels) == 2:
        y = scores.both_classes(y, 0)
    return scores.classified(node, labels, scores.best(votes), y)


def _pairwise_probabilities(node: OnnxNode, y: Value, first: Array, second: Array) -> Value:
    """[rows, classes, classes]: how likely one class is against another, by Platt's scaling. The diagonal is 0."""
    slope, offset = (constant(attribute_array(node, name), y.dtype) for name in ("prob_a", "prob_b"))
    won = ops.compute(lambda s, a, b: clamp(call("sigmoid", -(s * a + b)), 1e-7, 1 - 1e-7), y, slope, offset)
    listed = ops.pad(ops.concat([won, ops.compute(lambda p: 1 - p, won)], 1), [(0, 0), (1, 0)])
    places = np.zeros((second[-1] + 1,) * 2, np.int32)
    places[first, second], places[second, first] = np.arange(1, listed.shape[1]).reshape(2, -1)
    return ops.gather(listed, constant(places), 1)


def _dot(a: Value, b: Value) -> Value:
    return ops.reduce(ops.scalar("mul", a, b), "add", [2])


def _coupling_errors(p: Value, form: Value) -> Value:
    gradient = ops.reshape(_dot(form, p), p.shape)
    return ops.scalar("sub", _dot(p, gradient), gradient)


def _improved(start: Value, form: Value) -> Value:
    """One round of coordinate descent on p' form p, with p summing to 1."""
    count, dtype = start.shape[2], start.dtype
    p, unit, q = placeholder(dtype, start.shape), placeholder(dtype, (count,)), placeholder(dtype, form.shape)
    step = ops.scalar("div", _dot(_coupling_errors(p, q), unit), _dot(ops.reshape(_dot(q, unit), p.shape), unit))
    body = Graph((p, unit, q), (constant(True), ops.compute(lambda v, d, e: (v + d * e) / (d + 1), p, step, unit)))
    return ops.loop(body, count, constant(True), [start], [constant(np.eye(count), dtype)], [form])[0]


def _coupled(pairwise: Value) -> Value:
    """Class probabilities by Wu, Lin and Weng's second method, stopped where libsvm stops it."""
    (rows, count, _), dtype = pairwise.shape, pairwise.dtype
    squares = ops.reduce(ops.compute(lambda r: r * r, pairwise), "add", [1])
    crossed = ops.transpose(pairwise, (0, 2, 1))
    form = ops.compute(lambda e, s, r, t: e * s - r * t, constant(np.eye(count), dtype), squares, pairwise, crossed)
    p, q = placeholder(dtype, squares.shape), placeholder(dtype, form.shape)
    worst = ops.reduce(ops.scalar("abs", _coupling_errors(p, q)), "max", [2])
    going = ops.compute(lambda error: error >= 0.005 / count, worst)
    any_going = ops.compute(lambda n: n > 0, ops.reshape(ops.reduce(ops.cast(going, F32), "add", [0]), ()))
    body = Graph((p, q), (any_going, ops.compute(where, going, _improved(p, q), p)))
    uniform = ops.broadcast(constant(1 / count, dtype), p.shape)
    return ops.reshape(ops.loop(body, _COUPLING_ROUNDS, constant(True), [uniform], [], [form])[0], (rows, count))
