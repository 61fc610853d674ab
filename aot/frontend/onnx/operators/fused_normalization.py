"""onnxruntime's layer normalisations, with the embeddings and residual sums that it fuses into them."""

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.common.selection import gather
from aot.frontend.common.values import positions
from aot.frontend.onnx.contrib import contrib
from aot.frontend.onnx.operators.normalization import layer_normalized, layer_statistics
from aot.frontend.onnx.operators.quantized import dequantized
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value, constant
from aot.ir.expr import call
from aot.ir.types import F32, I32

_EPSILON = {"epsilon": 1e-12}


@contrib("SimplifiedLayerNormalization", domain="", attributes={"axis": -1, "epsilon": 1e-5, "stash_type": 1})
def _simplified(node: OnnxNode, x: Value, scale: Value) -> list[Value]:
    axes = range(node.axis(node["axis"], x.rank), x.rank)
    y = layer_normalized(x, axes, node["epsilon"], scale, None, center=False)
    _, reciprocal = layer_statistics(x, axes, node["epsilon"], center=False)
    return [ops.cast(y, scale.dtype), ops.cast(reciprocal, node.dtype("stash_type"))]


def _normalized_sum(
    node: OnnxNode, x: Value, skip: Value, gamma: Value, beta: Value | None, bias: Value | None, *, center: bool
) -> list[Value]:
    total = ops.scalar("add", widened(x), widened(skip))
    if bias:
        total = ops.scalar("add", total, widened(bias))
    ops.require(x.rank and total.shape == x.shape, f"the skip or the bias does not broadcast to {x.type}")
    axes = [x.rank - 1]
    y = layer_normalized(total, axes, node["epsilon"], gamma, beta, center=center)
    statistics = [ops.cast(each, F32) for each in layer_statistics(total, axes, node["epsilon"], center=center)]
    return [ops.cast(y, x.dtype), *statistics, ops.cast(total, x.dtype)]


@contrib("SkipLayerNormalization", attributes=_EPSILON)
def _skip(
    node: OnnxNode, x: Value, skip: Value, gamma: Value, beta: Value | None = None, bias: Value | None = None
) -> list[Value]:
    return _normalized_sum(node, x, skip, gamma, beta, bias, center=True)


@contrib("SkipSimplifiedLayerNormalization", attributes=_EPSILON)
def _skip_simplified(node: OnnxNode, x: Value, skip: Value, gamma: Value, bias: Value | None = None) -> list[Value]:
    return _normalized_sum(node, x, skip, gamma, None, bias, center=False)


def _embedding_rows(node: OnnxNode, table: Value, ids: Value) -> Value:
    ops.require(table.rank == ids.rank == 2, f"the embeddings {table.type} and the ids {ids.type} must be matrices")
    return gather(node, table, ids, 0)


def _in_order(ids: Value) -> Value:
    return ops.with_rank(positions(ids.shape[-1:], 0), 2)


def _embedded(node: OnnxNode, embeddings: list[Value], gamma: Value, beta: Value, mask: Value | None) -> list[Value]:
    """The normalised sum of the embeddings, the length of each sequence by its mask, and the plain sum."""
    words = embeddings[0]
    total = ops.compute(lambda first, *others: sum(others, first), *map(widened, embeddings))
    ops.require(total.shape == words.shape, f"the embeddings of positions or segments do not fit {words.type}")
    y = layer_normalized(total, [2], node["epsilon"], gamma, beta)
    if mask:
        ops.require(mask.shape == words.shape[:2], f"the mask {mask.type} does not fit the ids")
        lengths = ops.reduce(ops.compute(lambda flag: call("eq", flag, 1).cast(I32), mask), "add", [1])
    else:
        lengths = ops.broadcast(constant(0, I32), words.shape[:1])
    return [ops.cast(y, words.dtype), ops.reshape(lengths, words.shape[:1]), ops.cast(total, words.dtype)]


def _require_together(node: OnnxNode, *segment_inputs: Value | None) -> None:
    if any(segment_inputs) and not all(segment_inputs):
        raise node.error("it is given only some of the inputs for segments")


@contrib("EmbedLayerNormalization", attributes={**_EPSILON, "mask_index_type": int})
def _embed(
    node: OnnxNode,
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
) -> list[Value]:
    _require_together(node, segment_ids, segments)
    embeddings = [_embedding_rows(node, words, ids), _embedding_rows(node, places, position_ids or _in_order(ids))]
    if segments and segment_ids:
        embeddings.append(_embedding_rows(node, segments, segment_ids))
    return _embedded(node, embeddings, gamma, beta, mask)


@contrib("QEmbedLayerNormalization", attributes=_EPSILON)
def _quantized_embed(
    node: OnnxNode,
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None,
    word_scale: Value,
    place_scale: Value,
    segment_scale: Value | None,
    gamma_scale: Value,
    beta_scale: Value,
    word_zero_point: Value,
    place_zero_point: Value,
    segment_zero_point: Value | None,
    gamma_zero_point: Value,
    beta_zero_point: Value,
) -> list[Value]:
    """Rows are looked up first, so that the tables stay integers."""
    _require_together(node, segment_ids, segments, segment_scale)
    embeddings = [
        dequantized(node, _embedding_rows(node, words, ids), word_scale, word_zero_point, axis=-1),
        dequantized(node, _embedding_rows(node, places, _in_order(ids)), place_scale, place_zero_point, axis=-1),
    ]
    if segments and segment_ids and segment_scale:
        rows = _embedding_rows(node, segments, segment_ids)
        embeddings.append(dequantized(node, rows, segment_scale, segment_zero_point, axis=-1))
    real_gamma = dequantized(node, gamma, gamma_scale, gamma_zero_point, axis=0)
    real_beta = dequantized(node, beta, beta_scale, beta_zero_point, axis=0)
    return _embedded(node, embeddings, real_gamma, real_beta, mask)[:2]
