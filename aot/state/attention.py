"""Runs attention over a cache a block of rows at a time, and skips the blocks that its mask hides.

The softmax is the online one of FlashAttention: each block rescales the sums so far to the largest score so far.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aot import ops
from aot.ir import Graph, Model, Node, Value, constant, placeholder
from aot.ir.expr import Expr, arg, call, literal, where
from aot.ir.types import BOOL, F32
from aot.passes.chunks import ChunkInputs, chunk_size, in_chunks
from aot.passes.formulas import build_map, tidied
from aot.passes.fuse_attention import attention_chain
from aot.passes.layouts import broadcast, reshaped
from aot.passes.rewrite import Uses, sweep

_FEWEST_ROWS = 16
_MOST_ROWS = 128
_BLOCKS = 16
"""A cache is cut into this many, within those limits on the rows of one."""
_HIDDEN = -1e8
"""A score this low has no weight beside one that is not masked. Masks are -1e9, the lowest float, or -infinity."""
_SCORE = arg(0, F32)
_NAN_AS_ZERO = where(call("isnan", _SCORE), 0, _SCORE)
"""What PyTorch puts after the softmax, for a query that sees nothing."""


@dataclass(frozen=True)
class _Attention:
    queries: Value
    keys: Value
    values: Value
    score: Expr
    """Of the product of a query and a key, and then the `extras`."""
    extras: Sequence[Value]


def skip_masked_rows(model: Model) -> Model:
    caches = set(model.graph.inputs[len(model.inputs) :])

    def visit(_: Node, node: ops.MatMul, uses: Uses) -> Value | None:
        chain = attention_chain(node, uses)
        attention = _attention(chain)
        if not attention or not _is_in(attention.keys, caches) or not (needed_rows := _needed_rows(attention)):
            return None
        with ops.standing_for(*(link.origin for link in chain)):
            return _finished(chain, *_in_blocks(attention, needed_rows))

    graph = sweep(model.graph, visit, ops.MatMul)
    return model if graph is model.graph else replace(model, graph=graph)


def _is_in(x: Value, caches: set[Value]) -> bool:
    while node := x.made_by(ops.View, ops.Scatter, ops.Concat):
        x = node.inputs[0]
    return x in caches


def _attention(chain: Sequence[Node]) -> _Attention | None:
    if not chain:
        return None
    first, *between, last = chain
    if ops.formula_of(between[-1]) is _NAN_AS_ZERO:
        between.pop()
    *maps, softmax = between
    assert isinstance(first, ops.MatMul)
    if not isinstance(softmax, ops.Softmax) or softmax.log or not all(isinstance(link, ops.Map) for link in maps):
        return None
    queries, keys, bias = first.main
    if {x.dtype for x in (*first.main, *last.inputs[:2])} != {F32} or bias.data is None or bias.data.any():
        return None
    if keys.shape[-1] < 4 * _FEWEST_ROWS:
        return None
    score = _SCORE if first.epilogue is None else first.epilogue
    extras = list(first.extras)
    scores = first.output
    for link in maps:
        assert isinstance(link, ops.Map)
        operands = [score if x is scores else arg(1 + len(extras) + k, x.dtype) for k, x in enumerate(link.inputs)]
        score = link.expr.substitute(operands)
        extras += link.inputs
        scores = link.output
    return _Attention(queries, keys, last.inputs[1], *tidied(score, extras, 1))


def _at_most(term: Expr, limit: float) -> Expr | None:
    """When the mask takes a score down to the limit, from the extras alone. None if it never does."""
    if _SCORE not in term.terms():
        return None if term.op == "literal" and term.value > limit else term <= limit
    match term.op, term.args:
        case "where", (condition, chosen, otherwise) if _SCORE not in condition.terms():
            sides = [_at_most(side, limit) for side in (chosen, otherwise)]
            never = literal(False, BOOL)
            return None if sides == [None, None] else where(condition, *(never if x is None else x for x in sides))
        case "add", (left, right):
            first, second = _at_most(left, limit), _at_most(right, limit)
            if first is None:
                return second
            return first if second is None else first | second
        case "mul", (left, right) if right.op == "literal" and right.value > 0:
            return _at_most(left, limit / float(right.value))
    return None


def _needed_rows(attention: _Attention) -> Value | None:
    """For each row of the cache, whether it is needed. A query from which all are hidden weighs them all."""
    rows = attention.keys.shape[-1]
    formula = _at_most(attention.score, _HIDDEN)
    if formula is None:
        return None
    formula, operands = tidied(~formula, [attention.queries, *attention.extras])
    if all(x.static for x in operands) or all(x.shape[-1] != rows for x in operands):
        return None
    visible = ops.map_expr(formula, operands)
    last = visible.rank - 1
    needed = ops.compute(lambda own, some: own | ~some, visible, ops.reduce(visible, "max", [last]))
    return reshaped(ops.reduce(needed, "max", range(last)) if needed.size > rows else needed, [rows])


def _in_blocks(attention: _Attention, needed_rows: Value) -> Sequence[Value]:
    """The sums of the weights, and of the weighted values."""
    queries, keys, values = attention.queries, attention.keys, attention.values
    rows, last = needed_rows.size, keys.rank - 1
    cut = [x for x in attention.extras if x.shape[last] > 1]
    whole = [x for x in attention.extras if x not in cut]

    def attend(*inputs: Value) -> tuple[Value, ...]:
        largest, total, weighted, own_queries, own_keys, own_values, *others = inputs
        extras = dict(zip([*cut, *whole], others, strict=True))
        product = ops.matmul(own_queries, own_keys).node
        assert isinstance(product, ops.MatMul)
        operands = (*product.inputs, *(extras[x] for x in attention.extras))
        scores = replace(product, inputs=operands, epilogue=attention.score).output
        raised = ops.scalar("max", largest, ops.reduce(scores, "max", [last]))
        decay, weights = (ops.compute(lambda x, most: call("exp", x - most), x, raised) for x in (largest, scores))
        sums = [(total, ops.reduce(weights, "add", [last])), (weighted, ops.matmul(weights, own_values))]
        return raised, *(ops.compute(lambda old, more, factor: old * factor + more, *pair, decay) for pair in sums)

    def visit_block(block: ChunkInputs, _: int) -> ChunkInputs:
        flags, *sequences = (x for x, _ in block.sequences)
        given = [*block.carried, block.captured[0], *sequences, *block.captured[1:]]
        used, unused = (tuple(placeholder(x.dtype, x.shape) for x in given) for _ in range(2))
        is_needed = reshaped(ops.reduce(flags, "max", [0]), [])
        skipped = Graph(unused, unused[: len(block.carried)])
        return ChunkInputs(ops.branch(is_needed, given, Graph(used, attend(*used)), skipped), [])

    each_query = (*ops.broadcast_shape(queries.shape[:-2], keys.shape[:-2]), queries.shape[-2])
    # The largest score, the sum of the weights, and the sum of the weighted values.
    starts = [(np.finfo(F32).min, 1), (0, 1), (0, values.shape[-1])]
    carried = [broadcast(constant(start, F32), (*each_query, width)) for start, width in starts]
    sequences = [(needed_rows, 0), (keys, last), (values, last - 1), *((x, last) for x in cut)]
    size = chunk_size(rows, _FEWEST_ROWS, min(max(rows // _BLOCKS, _FEWEST_ROWS), _MOST_ROWS))
    return in_chunks(visit_block, ChunkInputs(carried, sequences, [queries, *whole]), rows, size).carried[1:]


def _finished(chain: Sequence[Node], total: Value, weighted: Value) -> Value:
    """Divides the weighted sum by the total weight, and applies the last product's bias and epilogue."""
    last = chain[-1]
    assert isinstance(last, ops.MatMul)
    count = len(last.extras)
    bias = ops.with_rank(last.inputs[2], weighted.rank)
    divisor = arg(count + 1, F32)
    mean = arg(0, F32) / divisor
    if not isinstance(chain[-2], ops.Softmax):  # it is _NAN_AS_ZERO
        mean = where(divisor > 0, mean, 0)
    result = mean + arg(count + 2, F32)
    if last.epilogue is not None:
        result = last.epilogue.substitute([result, *(arg(k, x.dtype) for k, x in enumerate(last.extras, 1))])
    return build_map(result, [weighted, *last.extras, total, bias], weighted.shape)
