"""onnxruntime's Attention, QAttention and MultiHeadAttention, which share their masks."""

import numpy as np

from aot import ops
from aot.frontend.common.attention import masked, merge_heads, scaled_scores, split_heads, updated_cache
from aot.frontend.common.precision import widened
from aot.frontend.common.regions import stack
from aot.frontend.common.values import positions
from aot.frontend.onnx.contrib import contrib, refuse_inputs
from aot.frontend.onnx.operators.quantized import dequantized_product
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.operators.slicing import split
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value, constant
from aot.ir.expr import where
from aot.ir.types import F32, I32

_COMMON = {"num_heads": int, "scale": 0.0, "mask_filter_value": -10000.0, "unidirectional": 0}
_PROJECTED = {**_COMMON, "do_rotary": 0, "past_present_share_buffer": 0}
_NOT_ON_A_CPU = "no do_rotary, past_present_share_buffer or mask of four axes, as in onnxruntime on a CPU"


def _unpadded(node: OnnxNode, mask: Value, batch: int, queries: int, keys: int) -> Value:
    """Which keys are not padding, as [batch, 1, queries or 1, keys]."""
    if mask.shape in ((batch, keys), (batch, queries, keys)):
        rows = queries if mask.rank == 3 else 1
        return ops.compute(lambda flag: flag > 0, ops.reshape(mask, (batch, 1, rows, keys)))
    if mask.shape not in ((batch,), (2 * batch,), (3 * batch + 2,)):
        raise node.error(f"the mask {mask.type} does not fit a batch of {batch} with {queries} queries and {keys} keys")
    places = positions([keys], 0, mask.dtype)
    ends = ops.reshape(ops.slice_axis(mask, 0, 0, batch), (batch, 1, 1, 1))
    if mask.size != 2 * batch:
        return ops.scalar("lt", places, ends)
    starts = ops.reshape(ops.slice_axis(mask, 0, batch, None), ends.shape)
    return ops.compute(lambda place, start, end: (place >= start) & (place < end), places, starts, ends)


def _scores(node: OnnxNode, query: Value, key: Value, mask: Value | None, bias: Value | None, past: Value) -> Value:
    """With padding, the future and the bias applied. `past` is the position of the first query."""
    scores = scaled_scores(widened(query), widened(key), node["scale"])
    batch, _, queries, keys = shape = scores.shape
    ops.require(query.shape[:2] == key.shape[:2], f"the keys {key.type} do not fit the queries {query.type}")
    if bias:
        scores = ops.scalar("add", scores, widened(bias))
        ops.require(scores.shape == shape, f"the attention bias {bias.type} does not fit scores of {list(shape)}")
    if mask:
        unpadded = _unpadded(node, mask, batch, queries, keys)
        penalties = ops.compute(where, unpadded, *(constant(n, scores.dtype) for n in (0, node["mask_filter_value"])))
        scores = ops.scalar("add", scores, penalties)
    if node["unidirectional"] and queries > 1:
        # In onnxruntime the last query sees every key, even if there are more keys than queries.
        reach = ops.scalar("add", past, constant([[row] for row in (*range(queries - 1), keys)], I32))
        visible = ops.scalar("le", positions(shape, 3, I32), reach)
        scores = ops.compute(where, visible, scores, constant(np.finfo(F32).min, scores.dtype))
    return scores


def _attended(scores: Value, value: Value) -> Value:
    ops.require(value.shape[:2] == scores.shape[:2], f"the values {value.type} do not fit scores of {scores.type}")
    return ops.cast(merge_heads(ops.matmul(ops.softmax(scores, 3), widened(value))), value.dtype)


def _self_attention(
    node: OnnxNode, projected: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> list[Value]:
    for attribute in ("do_rotary", "past_present_share_buffer"):
        if node[attribute]:
            raise node.error(f"{attribute} is not supported; optimise the model for a CPU")
    ops.require(projected.rank == 3, "the input must be [batch, sequence, features]")
    sizes = node.get("qkv_hidden_sizes") or [projected.shape[2] // 3] * 3
    ops.require(len(sizes) == 3, f"qkv_hidden_sizes is {sizes}, and must have 3 entries")
    query, key, value = (split_heads(part, node["num_heads"]) for part in split(projected, 2, sizes))
    if past:
        ops.require(past.rank == 5, f"the past {past.type} must be [2, batch, heads, sequence, features]")
        past_key, past_value = (without_axes(half, [0]) for half in split(past, 0, [1, 1]))
        key = ops.concat([past_key, key], 2)
        value = ops.concat([past_value, value], 2)
    if mask and mask.shape in ((1, 1), (query.shape[0], 1)):  # the same for every key, so it changes nothing
        mask = None
    y = _attended(_scores(node, query, key, mask, bias, constant(key.shape[2] - query.shape[2], I32)), value)
    return [y, stack([key, value])] if node.wants(1) else [y]


@contrib(
    "Attention",
    attributes={**_PROJECTED, "qkv_hidden_sizes": list[int], "rotary_embedding_dim": 0},
    limits=_NOT_ON_A_CPU,
)
def _attention(
    node: OnnxNode,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_sequence_length: Value | None = None,
) -> list[Value]:
    """`past_sequence_length` only has a meaning with a shared buffer."""
    projected = ops.matmul(widened(x), widened(weights), bias and widened(bias))
    return _self_attention(node, ops.cast(projected, x.dtype), mask, past, attention_bias)


@contrib("QAttention", attributes=_PROJECTED, limits=_NOT_ON_A_CPU)
def _quantized_attention(
    node: OnnxNode,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    past: Value | None = None,
) -> list[Value]:
    product = dequantized_product(node, x, x_scale, x_zero_point, weights, weight_scale, weight_zero_point)
    projected = ops.scalar("add", product, widened(bias))
    return _self_attention(node, ops.cast(projected, bias.dtype), mask, past, None)


def _heads(node: OnnxNode, query: Value, key: Value, value: Value, bias: Value | None) -> list[Value]:
    """Keys and values that are heads already, as cross attention keeps them, have had their bias."""
    flat = [query] if key.rank == value.rank == 4 else [query, key, value]
    ops.require(all(x.rank == 3 for x in flat), "packed queries, keys or values are not supported; optimise for a CPU")
    if bias:
        width = query.shape[2]
        ops.require(bias.rank == 1, f"the bias {bias.type} must be a list")
        biases = split(bias, 0, [width, width, bias.size - 2 * width])
        flat = [ops.scalar("add", x, own) for x, own in zip(flat, biases, strict=False)]
    return [*(split_heads(x, node["num_heads"]) for x in flat), *[query, key, value][len(flat) :]]


@contrib("MultiHeadAttention", attributes=_COMMON, limits="no packed inputs; no cache_indirection (beam search)")
def _multi_head_attention(
    node: OnnxNode,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_sequence_length: Value | None = None,
    cache_indirection: Value | None = None,
) -> list[Value]:
    refuse_inputs(node, cache_indirection=cache_indirection)
    if not key or not value:
        raise node.error("packed queries, keys or values are not supported; optimise the model for a CPU")
    query, key, value = _heads(node, query, key, value, bias)
    if not past_key or not past_value:
        ops.require(not (past_key or past_value or past_sequence_length), "past_key and past_value are both needed")
        scores = _scores(node, query, key, mask, attention_bias, constant(0, I32))
    elif not past_sequence_length:
        key = ops.concat([past_key, key], 2)
        value = ops.concat([past_value, value], 2)
        scores = _scores(node, query, key, mask, attention_bias, constant(past_key.shape[2], I32))
    else:  # the past is a buffer, of which that much is in use
        ops.require(not node.wants(3), "with past_sequence_length, the output qk is not supported")
        past = ops.cast(ops.reshape(past_sequence_length, ()), I32)
        end = ops.scalar("add", past, constant(key.shape[2], I32))
        key = updated_cache(past_key, key, past)
        value = updated_cache(past_value, value, past)
        used = ops.scalar("lt", positions(key.shape[2:3], 0, I32), end)
        scores = masked(_scores(node, query, key, mask, attention_bias, past), used)
    return [_attended(scores, value), key, value, ops.cast(scores, query.dtype)]
