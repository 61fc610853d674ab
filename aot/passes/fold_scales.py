"""Folds per-channel scales and shifts, such as batch normalisation, into the weights and bias next to them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import F32, F64
from aot.passes.formulas import is_plain
from aot.passes.layouts import compact, composed_view, sole_source
from aot.passes.producers import Producer
from aot.passes.rewrite import Uses, rewrite
from aot.passes.store_halves import half_type
from aot.passes.tie_embeddings import tied_tables
from aot.reference import known

_Line = tuple[Array, Array]
"""A scale and a shift."""
_Scaling = Callable[[Value, Array], Value | None]

_LARGEST_CANCELLED = 32
"""A shift ahead of the weights may cancel most of the input. It moves into the bias only while what it adds there
is so small that the rounding error stays near 1e-6."""
_LARGEST_SHIFT = 2**16
"""A sum that started from more would lose the fraction of each product, and adding so much may be a trick to round."""
_MODERATE = 64
"""A factor nearer to 1 than this can wait until after a sum, which is then as good as certain to stay in range."""


def fold_scales(graph: Graph) -> Graph:
    """Backwards first, because a scale after a layer always folds and one before it may not."""
    tied = tied_tables(graph)

    def scaled(weights: Value, scale: Array) -> Value | None:
        """Weights that are stored in 16 bits, or together with a table, would take twice the bytes once scaled."""
        return None if weights in tied or half_type(weights) is not None else _scaled(weights, scale)

    graph = rewrite(graph, partial(_into_producer, scaled), ops.Map)
    graph = rewrite(graph, partial(_into_reader, scaled), ops.Product)
    return rewrite(graph, _past_product, ops.MatMul)


def _into_producer(scaling: _Scaling, node: ops.Map, uses: Uses) -> Value | None:
    position = _variable(node)
    producer = None if position is None else Producer.of(node, position, uses)
    if position is None or producer is None:
        return None
    layer = producer.node
    if not isinstance(layer, ops.Product) or not _is_layer(layer):
        return None
    operands = [x if k == position else producer.aligned(x) for k, x in enumerate(node.inputs)]
    line = _per_channel(node.expr, operands, position, layer.output.shape[-1])
    if line is None or np.abs(line[1]).max() > _LARGEST_SHIFT:
        return None
    (x, weights, bias), (scale, shift) = layer.inputs, line
    scaled: Value | None = weights
    if (scale != 1).any():
        scaled = scaling(weights, layer.along_outputs(scale))
    shifted = None if bias.data is None else _rounded(bias.data * scale + shift, bias)
    if scaled is None or shifted is None:
        return None
    with ops.standing_for(layer.origin, node.origin):
        return producer.restored(ops.rebuild(layer, [x, scaled, shifted]).output)


def _into_reader(scaling: _Scaling, layer: ops.Product, uses: Uses) -> Value | None:
    found = sole_source(layer.inputs[0], uses) if _is_layer(layer) else None
    node = found and found[0].made_by(ops.Map)
    position = _variable(node) if node else None
    if found is None or node is None or position is None or node.inputs[position].type != node.output.type:
        return None
    (x, weights, bias), layout = layer.inputs, found[1]
    is_batched = isinstance(layer, ops.MatMul) and weights.size != x.shape[-1] * bias.size
    if weights.data is None or bias.data is None or is_batched:
        return None
    operands = [composed_view(ops.broadcast(operand, node.output.shape), layout) for operand in node.inputs]
    line = _per_channel(node.expr, operands, position, x.shape[-1])
    if line is None:
        return None
    scale, shift = (_along_inputs(layer, numbers) for numbers in line)
    scaled, shifted = scaling(weights, scale), _with_shift(layer, weights.data, bias.data, shift)
    if scaled is None or shifted is None or not scale.all():
        return None
    with ops.standing_for(node.origin, layer.origin):
        return ops.rebuild(layer, [operands[position], scaled, shifted]).output


def _past_product(layer: ops.MatMul, uses: Uses) -> Value | None:
    """Attention scales its queries and keys. The product can do that as it stores its result."""
    if not _is_layer(layer) or layer.inputs[2].data is None or layer.inputs[2].data.any():
        return None
    operands, factor, origins = list(layer.inputs), 1.0, []
    for position, operand in enumerate(layer.inputs[:2]):
        found = sole_source(operand, uses)
        node = found and found[0].made_by(ops.Map)
        if found and node and len(node.inputs) == 1 and node.inputs[0].type == node.output.type:
            line = _per_channel(node.expr, node.inputs, 0, 1)
            if line and not line[1].any() and 1 / _MODERATE <= abs(line[0].item()) <= _MODERATE:
                operands[position], factor = composed_view(node.inputs[0], found[1]), factor * line[0].item()
                origins.append(node.origin)
    with ops.standing_for(*origins, layer.origin):
        return ops.compute(lambda y: y * factor, ops.rebuild(layer, operands).output) if origins else None


def _is_layer(node: ops.Product) -> bool:
    return node.output.dtype in (F32, F64) and is_plain(node) and all(x.size for x in node.inputs)


def _variable(node: ops.Map) -> int | None:
    """Which operand of a map is the only one that is not constant."""
    variables = [position for position, x in enumerate(node.inputs) if x.data is None]
    return variables[0] if len(variables) == 1 else None


def _along_inputs(layer: ops.Product, numbers: Array) -> Array:
    """Lines one number per input channel up with the weights."""
    if isinstance(layer, ops.MatMul):
        return numbers[:, None]
    weights, groups = layer.inputs[1], layer.groups
    rows = numbers.reshape(groups, -1).repeat(weights.shape[0] // groups, axis=0)
    return rows.reshape(len(rows), *(1,) * (weights.rank - 2), -1)


def _with_shift(layer: ops.Product, weights: Array, bias: Array, shift: Array) -> Value | None:
    if not shift.any():
        return layer.inputs[2]
    if layer.is_padded:
        return None
    products = weights * shift
    products = products.reshape(len(bias), -1) if isinstance(layer, ops.Conv) else products.reshape(-1, len(bias)).T
    if not np.linalg.norm(products, axis=1).max() <= _LARGEST_CANCELLED:
        return None
    return _rounded(bias + products.sum(axis=1), layer.inputs[2])


def _scaled(weights: Value, scale: Array) -> Value | None:
    if weights.data is None or weights.dtype not in (F32, F64):
        return None
    data, limits = weights.data * scale, np.finfo(weights.dtype)
    underflows = 0 < np.abs(data).max() < limits.tiny / limits.eps
    return None if underflows else _rounded(data, weights)


def _rounded(data: Array, like: Value) -> Value | None:
    """None if anything is out of range, because infinity would then meet zeros that it did not meet before."""
    result = data.astype(like.dtype)
    return constant(result, name=like.name) if np.isfinite(result).all() else None


def _per_channel(expr: Expr, operands: Sequence[Value | None], position: int, channels: int) -> _Line | None:
    """The expression as a scale and a shift of one operand, for each element of the last axis."""
    lines: dict[Expr, _Line | Array] = {}
    for term in expr.terms():
        result: _Line | Array | None
        if term.dtype != expr.dtype:
            return None
        if term.op == "arg":
            result = (np.ones(1), np.zeros(1)) if term.value == position else _row(operands[term.value])
        elif term.op == "literal":
            result = np.asarray([term.value], F64)
        else:
            result = _combined(term.op, *(lines[operand] for operand in term.args))
        if result is None:
            return None
        lines[term] = result
    line = lines[expr]
    if not isinstance(line, tuple) or not all(np.isfinite(numbers).all() for numbers in line):
        return None
    return np.broadcast_to(line[0], channels), np.broadcast_to(line[1], channels)


def _row(x: Value | None) -> Array | None:
    """The last axis of a constant that changes along no other."""
    data = None if x is None or not x.static else known(x)
    row = None if data is None else compact(data)
    return row.reshape(-1).astype(F64) if row is not None and row.size == row.shape[-1] else None


def _combined(op: str, *operands: _Line | Array) -> _Line | None:
    match op, *operands:
        case "neg", tuple((scale, shift)):
            return -scale, -shift
        case ("add", tuple((scale, shift)), np.ndarray() as c) | ("add", np.ndarray() as c, tuple((scale, shift))):
            return scale, shift + c
        case ("mul", tuple((scale, shift)), np.ndarray() as c) | ("mul", np.ndarray() as c, tuple((scale, shift))):
            return scale * c, shift * c
        case "sub", tuple((scale, shift)), np.ndarray() as c:
            return scale, shift - c
        case "sub", np.ndarray() as c, tuple((scale, shift)):
            return -scale, c - shift
        case "div", tuple((scale, shift)), np.ndarray() as c:
            return scale / c, shift / c
    return None
