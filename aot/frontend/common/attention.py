"""The pieces of attention, whatever the model's format. Heads are [batch, ..., positions, features]."""

import math

from aot import ops
from aot.frontend.common.values import positions
from aot.ir import Value
from aot.ir.expr import Expr, where
from aot.ir.types import I32


def split_heads(x: Value, heads: int) -> Value:
    """From [batch, positions, heads * features] to [batch, heads, positions, features]."""
    ops.require(x.rank == 3 and heads > 0 and x.shape[2] % heads == 0, f"{x.type} does not make {heads} heads")
    return ops.transpose(ops.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))


def merge_heads(x: Value) -> Value:
    batch, *heads, length, features = x.shape
    return ops.reshape(ops.move_axis(x, -2, 1), (batch, length, math.prod(heads) * features))


def scaled_scores(query: Value, key: Value, scale: float) -> Value:
    """[..., queries, keys]. A scale of 0 stands for one over the root of the number of features."""
    factor = scale or 1 / math.sqrt(query.shape[-1] or 1)
    return ops.compute(lambda score: score * factor, ops.matmul(query, ops.move_axis(key, -1, -2)))


def masked(scores: Value, visible: Value) -> Value:
    return ops.compute(lambda score, seen: where(seen, score, -math.inf), scores, visible)


def softmax_with_sink(scores: Value, sink: Value) -> Value:
    """The sink is one more score in each row, whose share goes to no key."""
    last = scores.rank - 1
    extended = ops.concat([scores, ops.broadcast(sink, (*scores.shape[:-1], 1))], last)
    return ops.slice_axis(ops.softmax(extended, last), last, 0, -1)


def rotated(x: Value, cos: Value, sin: Value, *, interleaved: bool) -> Value:
    """The rotary embedding: turns a pair of features by each angle, and leaves the features after those alone.

    A pair is two neighbours if `interleaved`, and else has a member in each half.
    """
    last = x.rank - 1
    angles = cos.shape[-1]
    ops.require(cos.shape == sin.shape and 2 * angles <= x.shape[-1], f"{angles} angles do not fit heads of {x.type}")
    axis = last + 1 if interleaved else last
    layout = (angles, 2) if interleaved else (2, angles)
    pairs = ops.reshape(ops.slice_axis(x, last, 0, 2 * angles), (*x.shape[:-1], *layout))
    first = ops.slice_axis(pairs, axis, 0, 1)
    second = ops.slice_axis(pairs, axis, 1, 2)
    cos, sin = (ops.reshape(table, (*table.shape[:-1], *first.shape[-2:])) for table in (cos, sin))
    real = ops.compute(lambda a, b, c, s: a * c - b * s, first, second, cos, sin)
    imaginary = ops.compute(lambda a, b, c, s: b * c + a * s, first, second, cos, sin)
    turned = ops.reshape(ops.concat([real, imaginary], axis), (*x.shape[:-1], 2 * angles))
    if turned.shape == x.shape:
        return turned
    return ops.concat([turned, ops.slice_axis(x, last, 2 * angles, None)], last)


def _row_numbers(cache: Value, start: Value, count: int) -> Value:
    """Of `count` rows of each head, among all the rows of the cache. They are out of range if they do not fit."""
    batch, heads, capacity, _ = cache.shape

    def number(head: Expr, first: Expr, row: Expr) -> Expr:
        fits = (first >= 0) & (first <= capacity - count)
        return where(fits, head * capacity + first + row, batch * heads * capacity)

    head_numbers = ops.reshape(positions([batch * heads], 0, I32), (batch, heads, 1))
    return ops.compute(number, head_numbers, start, positions([count], 0, I32))


def _as_rows(x: Value) -> Value:
    return ops.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def updated_cache(cache: Value, rows: Value, start: Value) -> Value:
    """A cache of [batch, heads, capacity, features], with `rows` from position `start` on.

    `start` is int32 and broadcasts to [batch, heads, 1]. The run fails if the rows do not fit.
    """
    fits = cache.rank == rows.rank == 4 and rows.shape[:2] == cache.shape[:2]
    ops.require(fits, f"the cache {cache.type} cannot take rows of {rows.type}")
    numbers = _row_numbers(cache, start, rows.shape[2])
    updated = ops.scatter(_as_rows(cache), ops.reshape(numbers, (numbers.size,)), _as_rows(rows))
    return ops.reshape(updated, cache.shape)


def rows_from(cache: Value, start: Value, count: int) -> Value:
    """What `updated_cache` would replace."""
    return ops.gather(_as_rows(cache), _row_numbers(cache, start, count))
