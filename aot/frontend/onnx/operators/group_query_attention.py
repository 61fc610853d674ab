"""GroupQueryAttention and RotaryEmbedding, of which onnxruntime-genai builds its decoders."""

from dataclasses import dataclass

from aot import ops
from aot.frontend.common.attention import (
    masked,
    merge_heads,
    rotated,
    rows_from,
    scaled_scores,
    softmax_with_sink,
    split_heads,
    updated_cache,
)
from aot.frontend.common.layouts import cut_or_padded
from aot.frontend.common.precision import widened
from aot.frontend.common.regions import stack
from aot.frontend.common.selection import gather
from aot.frontend.common.values import positions
from aot.frontend.onnx.contrib import contrib, refuse_inputs
from aot.frontend.onnx.operators.slicing import split
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, dequantize, quantize, where
from aot.ir.types import I8, I32, U8
from aot.rounding import round_up

_ROTARY = {"interleaved": 0, "is_packed_batching": 0, "num_heads": 0, "rotary_embedding_dim": 0, "scale": 1.0}
_ATTENTION = {
    **{"num_heads": int, "kv_num_heads": int, "scale": 0.0, "softcap": 0.0, "smooth_softmax": 0, "qk_output": 0},
    **{"causal": 1, "local_window_size": -1, "sliding_window_cache": 0, "do_rotary": 0, "rotary_interleaved": 0},
    **{"k_quant_type": "NONE", "v_quant_type": "NONE", "kv_cache_bit_width": 0},
    **dict.fromkeys(["q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon"], float),
}


def _rotated_at(node: OnnxNode, heads: Value, cos: Value, sin: Value, places: Value, interleaved: int) -> Value:
    """`places` is [batch or 1, 1, positions], and picks the rows of the tables."""
    ops.require(cos.rank == sin.rank == 2, f"the tables {cos.type} and {sin.type} must be matrices")
    cos, sin = (widened(gather(node, table, places, 0)) for table in (cos, sin))
    return ops.cast(rotated(widened(heads), cos, sin, interleaved=bool(interleaved)), heads.dtype)


@contrib("RotaryEmbedding", attributes=_ROTARY)
def _rotary_embedding(node: OnnxNode, x: Value, position_ids: Value, cos: Value, sin: Value) -> Value:
    """onnxruntime makes no use of `scale`."""
    ops.require(x.rank in (3, 4) and cos.rank == 2 and cos.size, f"{x.type} and a table of {cos.type} do not fit")
    heads = x if x.rank == 4 else split_heads(x, node["num_heads"] or x.shape[2] // (2 * cos.shape[1]))
    batch, _, length, features = heads.shape
    angles = (node["rotary_embedding_dim"] or features) // 2
    ops.require(0 < angles <= cos.shape[1], f"the table {cos.type} does not hold {angles} angles for each position")
    # onnxruntime reads a table that is too wide as if its rows were no longer than needed.
    rows = cos.shape[0]
    cos, sin = (ops.reshape(cut_or_padded(ops.reshape(t, (-1,)), 0, rows * angles), (rows, angles)) for t in (cos, sin))
    if position_ids.rank < 2:  # only the first position
        places = ops.scalar("add", ops.reshape(position_ids, (1, 1, 1)), positions([length], 0, position_ids.dtype))
    else:
        places = ops.reshape(ops.broadcast(position_ids, (batch, length)), (batch, 1, length))
    y = _rotated_at(node, heads, cos, sin, places, node["interleaved"])
    return y if x.rank == 4 else merge_heads(y)


@dataclass(frozen=True)
class _Chunk:
    """The tokens of one call, in each sequence of the batch. `start` and `end` are int32 [batch, 1, 1]."""

    start: Value
    """The position of the first query."""
    end: Value
    """The number of tokens once the call is over."""
    is_prompt: Value
    """A bool scalar: whether the call has all the tokens so far."""
    padded: bool
    """Whether `query_seqlens` tells which of the queries are padding."""

    def places(self, length: int) -> Value:
        return ops.scalar("add", self.start, positions([length], 0, I32))

    def clamped_places(self, length: int) -> Value:
        """Queries that are padding stand where the last token does."""
        return ops.compute(lambda place, end: call("min", place, end - 1), self.places(length), self.end)


def _chunk(query: Value, seqlens: Value, total: Value, query_seqlens: Value | None) -> _Chunk:
    batch, _, length, _ = query.shape
    end = ops.compute(lambda last: last.cast(I32) + 1, ops.reshape(seqlens, (batch, 1, 1)))
    if query_seqlens:
        start = ops.scalar("sub", end, ops.cast(ops.reshape(query_seqlens, end.shape), I32))
        return _Chunk(start, end, constant(False), padded=True)
    is_prompt = ops.compute(lambda tokens: call("eq", tokens, length), ops.reshape(total, ()))
    start = ops.compute(lambda prompt, tokens: where(prompt, 0, tokens - length), is_prompt, end)
    return _Chunk(start, end, is_prompt, padded=False)


def _rotary_places(chunk: _Chunk, length: int, position_ids: Value | None) -> Value:
    if not position_ids:
        return chunk.clamped_places(length) if chunk.padded else chunk.places(length)

    def place(prompt: Expr, first: Expr, offset: Expr, own: Expr) -> Expr:
        return where(prompt, first + offset, own)  # of a prompt's ids, onnxruntime reads only the first

    ops.require(position_ids.rank == 2, f"position_ids is {position_ids.type}, and must be [batch, sequence]")
    given = ops.reshape(ops.slice_axis(position_ids, 1, 0, length), (position_ids.shape[0], 1, length))
    first = ops.slice_axis(ops.reshape(given, (-1,)), 0, 0, 1)
    return ops.compute(place, chunk.is_prompt, first, positions([length], 0, given.dtype), given)


@dataclass(frozen=True)
class _Format:
    """How a cache holds its features: as they are, as int8, or as two of four bits to a byte, each raised by 8."""

    bits: int
    scale: Value | None

    def encoded(self, x: Value) -> Value:
        if not self.scale:
            return x
        levels = ops.compute(quantize, widened(x), self.scale, constant(0, I8))
        if self.bits == 8:
            return levels
        fields = ops.compute(lambda n: (clamp(n, -8, 7) + 8).cast(U8), levels)
        return ops.compute(lambda low, high: low | high << 4, *(ops.slice_axis(fields, 3, k, None, 2) for k in (0, 1)))

    def decoded(self, x: Value) -> Value:
        if not self.scale:
            return widened(x)
        if self.bits == 8:
            return ops.compute(dequantize, x, self.scale, constant(0, I8))
        fields = stack([ops.compute(lambda byte: byte & 15, x), ops.compute(lambda byte: byte >> 4, x)], 4)
        return ops.compute(dequantize, ops.reshape(fields, (*x.shape[:3], -1)), self.scale, constant(8, U8))


def _format(node: OnnxNode, side: str, scale: Value | None, heads: Value) -> _Format:
    kind = node.choice(f"{side}_quant_type", ("NONE", "PER_TENSOR", "PER_CHANNEL"))
    bits = node["kv_cache_bit_width"]
    if kind == "NONE":
        return _Format(0, None)
    if not scale or bits not in (4, 8):
        raise node.error(f"a quantised cache needs {side}_scale, and a kv_cache_bit_width of 4 or 8")
    return _Format(bits, ops.reshape(scale, () if kind == "PER_TENSOR" else (heads.shape[1], 1, heads.shape[3])))


@dataclass(frozen=True)
class _Cache:
    seen: Value
    """The rows that the queries look at."""
    first: Value
    """The position that the first of them stands for."""
    present: Value
    """The cache after the call."""


def _cleared(cache: Value, used: Value) -> Value:
    """What lies past the rows in use may be anything, and even a weight of zero would pass a NaN on."""
    operands = cache, positions(cache.shape, 2, I32), ops.reshape(used, (*used.shape, 1))
    return ops.compute(lambda element, row, count: where(row < count, element, 0), *operands)


def _whole_cache(past: Value, rows: Value, chunk: _Chunk, capacity: int) -> _Cache:
    cache = cut_or_padded(past, 2, max(capacity, past.shape[2]))
    if not rows.shape[2]:  # another layer has written them
        present = _cleared(cache, chunk.end)
    elif chunk.padded:
        present = _cleared(updated_cache(cache, rows, chunk.start), chunk.end)
    else:
        present = updated_cache(_cleared(cache, chunk.start), rows, chunk.start)
    return _Cache(present, constant(0, I32), present)


def _sliding_cache(past: Value, rows: Value, chunk: _Chunk, window: int) -> _Cache:
    """A full cache drops all the rows that the next token's window does not reach."""
    capacity = past.shape[2]
    ops.require(0 < window <= capacity, f"a cache of {capacity} rows cannot slide with a local_window_size of {window}")
    stride = capacity - window + 1

    def dropped(tokens: Expr) -> Expr:
        return (call("max", tokens - capacity, 0) + (stride - 1)) / stride * stride

    first = ops.compute(dropped, chunk.start)
    kept = ops.scalar("sub", chunk.start, first)
    longer = cut_or_padded(past, 2, capacity + round_up(rows.shape[2], stride))
    staged = updated_cache(_cleared(longer, kept), rows, kept)
    shift = ops.compute(lambda end, before: dropped(end) - before, chunk.end, first)
    return _Cache(staged, first, rows_from(staged, shift, capacity))


def _cache(node: OnnxNode, past: Value | None, rows: Value, chunk: _Chunk, total: Value) -> _Cache:
    past = past or ops.slice_axis(rows, 2, 0, 0)
    fits = past.rank == 4 and (past.dtype, past.shape[:2], past.shape[3]) == (rows.dtype, rows.shape[:2], rows.shape[3])
    ops.require(fits, f"the cache {past.type} cannot take rows of {rows.type}")
    if node["sliding_window_cache"]:
        return _sliding_cache(past, rows, chunk, node["local_window_size"])
    capacity = node.integer(total, "total_sequence_length")
    ops.require(max(capacity, past.shape[2]) >= max(rows.shape[2], 1), f"total_sequence_length is only {capacity}")
    return _whole_cache(past, rows, chunk, capacity)


def _visible(node: OnnxNode, chunk: _Chunk, length: int, cache: _Cache) -> Value:
    """[batch, 1, 1, queries, keys]"""
    window = node["local_window_size"]
    ops.require(window > 0 or window == -1, f"local_window_size is {window}, and must be positive or -1")
    keys = ops.scalar("add", ops.broadcast(cache.first, chunk.end.shape), positions(cache.seen.shape[2:3], 0, I32))
    keys = ops.reshape(keys, (*chunk.end.shape, 1, -1))
    if not node["causal"]:
        return ops.scalar("lt", keys, ops.reshape(chunk.end, (*chunk.end.shape, 1, 1)))
    queries = ops.reshape(chunk.clamped_places(length), (*chunk.end.shape, length, 1))
    if window < 0:
        return ops.scalar("le", keys, queries)
    return ops.compute(lambda key, query: (key <= query) & (query - key < min(window, 2**31 - 1)), keys, queries)


def _grouped(x: Value, groups: int) -> Value:
    """Splits the axis of the heads, so that a group's one key and value broadcast to its queries."""
    ops.require(x.rank == 4, f"{x.type} must have four axes")
    batch, heads, *rest = x.shape
    return ops.reshape(x, (batch, *((1, 1) if heads == 1 else (groups, heads // groups)), *rest))


def _heads(node: OnnxNode, query: Value, key: Value | None, value: Value | None) -> list[Value]:
    heads = node["num_heads"]
    groups = node["kv_num_heads"]
    ops.require(0 < groups <= heads and heads % groups == 0, f"{heads} heads do not make {groups} groups")
    if key and value:
        return [split_heads(query, heads), split_heads(key, groups), split_heads(value, groups)]
    ops.require(not key and not value, "the key and the value must both be given, or both be packed in the query")
    return split(split_heads(query, heads + 2 * groups), 1, [heads, groups, groups])


def _weights(node: OnnxNode, scores: Value, head_sink: Value | None) -> Value:
    if head_sink:
        return softmax_with_sink(scores, ops.reshape(widened(head_sink), (*scores.shape[1:3], 1, 1)))
    if node["smooth_softmax"] == 1:
        return softmax_with_sink(scores, constant(0, scores.dtype))
    return ops.softmax(scores, 4)


def _output_qk(node: OnnxNode, scores: Value, weights: Value, visible: Value, total: Value) -> Value:
    ops.require(node["qk_output"] in (1, 2), "the output output_qk needs a qk_output of 1 or 2")
    shown = weights if node["qk_output"] == 2 else ops.compute(lambda s, seen: where(seen, s, 0), scores, visible)
    batch, groups, members, queries, keys = shown.shape
    tokens = node.integer(total, "total_sequence_length")
    return ops.slice_axis(ops.reshape(shown, (batch, groups * members, queries, keys)), 3, 0, tokens)


@contrib(
    "GroupQueryAttention",
    attributes=_ATTENTION,
    limits="total_sequence_length must be constant, unless the cache slides; a sliding cache takes no attention_bias; "
    "no q_norm_weight or k_norm_weight",
)
def _group_query_attention(
    node: OnnxNode,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    seqlens_k: Value,
    total_sequence_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    attention_bias: Value | None = None,
    head_sink: Value | None = None,
    k_scale: Value | None = None,
    v_scale: Value | None = None,
    q_norm_weight: Value | None = None,
    k_norm_weight: Value | None = None,
    query_seqlens: Value | None = None,
) -> list[Value]:
    refuse_inputs(node, q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight)
    if node["sliding_window_cache"] and (attention_bias or node.wants(3)):
        raise node.error("with sliding_window_cache, attention_bias and output_qk are not supported")
    ops.require(bool(past_key) == bool(past_value), "past_key and past_value are both needed")
    query, key, value = _heads(node, query, key, value)
    batch, _, length, features = query.shape
    groups = key.shape[1]
    fits = key.shape == value.shape and key.shape in [(batch, groups, rows, features) for rows in (length, 0)]
    ops.require(fits, f"the keys {key.type} and the values {value.type} do not fit the queries {query.type}")
    chunk = _chunk(query, seqlens_k, total_sequence_length, query_seqlens)

    if node["do_rotary"]:
        if not cos or not sin:
            raise node.error("do_rotary needs cos_cache and sin_cache")
        places = _rotary_places(chunk, length, position_ids)
        query = _rotated_at(node, query, cos, sin, places, node["rotary_interleaved"])
        if key.size:
            key = _rotated_at(node, key, cos, sin, places, node["rotary_interleaved"])

    key_format = _format(node, "k", k_scale, key)
    value_format = _format(node, "v", v_scale, value)
    keys = _cache(node, past_key, key_format.encoded(key), chunk, total_sequence_length)
    values = _cache(node, past_value, value_format.encoded(value), chunk, total_sequence_length)

    scores = scaled_scores(
        _grouped(widened(query), groups), _grouped(key_format.decoded(keys.seen), groups), node["scale"]
    )
    if (cap := node["softcap"]) > 0:
        scores = ops.compute(lambda score: call("tanh", score / cap) * cap, scores)
    if attention_bias:
        bias = cut_or_padded(_grouped(widened(attention_bias), groups), 4, scores.shape[4])
        scores = ops.scalar("add", scores, ops.broadcast(bias, scores.shape))
    visible = _visible(node, chunk, length, keys)
    weights = _weights(node, masked(scores, visible), head_sink)
    y = merge_heads(ops.matmul(weights, _grouped(value_format.decoded(values.seen), groups)))

    results = [ops.cast(y, query.dtype), keys.present, values.present]
    if node.wants(3):
        results.append(ops.cast(_output_qk(node, scores, weights, visible, total_sequence_length), query.dtype))
    return results
