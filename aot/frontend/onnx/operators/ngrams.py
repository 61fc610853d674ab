"""TfIdfVectorizer on integer tokens."""

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.lookup import find
from aot.frontend.common.values import positions
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.scores import feature_rows
from aot.frontend.onnx.tensors import NO_STRINGS
from aot.ir import Array, Value, constant
from aot.ir.strided import Strided
from aot.ir.types import F32, I64


def _found(tokens: Value, grams: Array, gap: int, vocabulary: int) -> Value:
    """At each place of each row, which of `grams` starts there with its tokens `gap` apart, or `len(grams)`."""
    (rows, length), size = tokens.shape, grams.shape[1]
    found, prefixes = constant(0, I64), np.zeros(len(grams), I64)
    for k, column in enumerate(grams.T):
        token = ops.view(tokens, Strided((rows, length - (size - 1) * gap), (length, 1), k * gap))
        keys = prefixes * vocabulary + column
        if k < size - 1:
            keys, prefixes = np.unique(keys, return_inverse=True)
        found = find(ops.compute(lambda prefix, t: prefix.cast(I64) * vocabulary + t.cast(I64), found, token), keys)
    return found


@operator("TfIdfVectorizer", limits="tokens must be integers")
def _tf_idf_vectorizer(node: OnnxNode, x: Value) -> Value:
    if node.get("pool_strings"):
        raise node.error(NO_STRINGS)
    words, pool = np.unique(np.array(node["pool_int64s"], I64), return_inverse=True)
    tokens, targets = find(ops.cast(feature_rows(x), I64), words), np.array(node["ngram_indexes"], I64)
    (rows, length), width, first = tokens.shape, int(targets.max()) + 1, 0
    ops.require(targets.min() >= 0, "ngram_indexes must not be negative")
    counts = ops.broadcast(constant(0, F32), (rows * (width + 1),))  # each row's last column counts the misses
    for size, listed in enumerate(np.split(pool, node["ngram_counts"])[1:], 1):
        grams = listed.reshape(-1, size)
        columns, first = constant(np.append(targets[first : first + len(grams)], width)), first + len(grams)
        widest = min(node["max_skip_count"] + 1, (length - 1) // (size - 1)) if size > 1 else 1
        if not len(grams) or not node["min_gram_length"] <= size <= node["max_gram_length"]:
            continue
        limits.check(widest, limits.UNROLLED_TRIPS, f"{node.label}: the number of skips")
        for gap in range(1, widest + 1):
            found = ops.gather(columns, _found(tokens, grams, gap, len(words) + 1))
            places = ops.compute(lambda row, column: row * (width + 1) + column, positions(found.shape, 0), found)
            ones = ops.broadcast(constant(1, F32), (places.size,))
            counts = ops.scatter(counts, ops.reshape(places, ones.shape), ones, "add")
    y = ops.reshape(ops.slice_axis(ops.reshape(counts, (rows, width + 1)), 1, 0, width), (*x.shape[:-1], width))
    mode = node.choice("mode", ("TF", "IDF", "TFIDF"))
    if mode == "IDF":
        y = ops.scalar("min", y, constant(1, F32))
    if mode == "TF" or not node.get("weights"):
        return y
    weights = np.zeros(width, F32)
    weights[targets] = node["weights"]
    return ops.scalar("mul", y, constant(weights))
