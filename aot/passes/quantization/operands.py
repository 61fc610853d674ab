"""Finds the integers behind a float value."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from aot import ops
from aot.ir import Array, DType, Node, Value, constant
from aot.ir.expr import Expr, arg, dequantize
from aot.ir.types import F32, I8, I16, U8, is_integer
from aot.passes.layouts import compact
from aot.reference import elements, evaluate_expr

SEARCH_DEPTH = 32
"""How many nodes upstream a search for integers goes. Whatever lies beyond is read as float."""


def subexpression(node: Node, term: Expr) -> Value:
    """What one term of a `map` computes, in the node's rank, and compacted if it is constant."""
    used = [part.value for part in term.terms() if part.op == "arg"]
    if all(node.inputs[position].static for position in used):
        data = evaluate_expr(term, [elements(x) if k in used else np.empty(0) for k, x in enumerate(node.inputs)])
        return ops.with_rank(constant(compact(data)), node.output.rank)
    return node.inputs[term.value] if term.op == "arg" else ops.map_expr(term, node.inputs)


@dataclass(frozen=True)
class Quantized:
    """Stands for (integers - zero_point) * scale. The last two broadcast to the first."""

    integers: Value
    scale: Value
    zero_point: Value

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.size == self.zero_point.size == 1

    @property
    def is_known(self) -> bool:
        """Whether the scale and zero point are."""
        return self.scale.static and self.zero_point.static

    @property
    def keeps_order(self) -> bool:
        return self.is_per_tensor and self.is_known and is_positive(self.scale)

    def has_one_grid_in_each(self, node: Node) -> bool:
        """Whether all that a `pool` or `reduce` combines into one result has one known scale and zero point."""
        axes = node.axes if isinstance(node, ops.Reduce) else range(1, self.integers.rank - 1)
        shape = ops.with_rank(self.scale, self.integers.rank).shape
        return self.is_known and self.zero_point.size == 1 and all(shape[axis] == 1 for axis in axes)

    def real(self) -> Value:
        return ops.compute(dequantize, self.integers, self.scale, self.zero_point)

    def holding(self, integers: Value) -> Quantized:
        """Other integers with the same scale and zero point, which are per tensor."""
        ones = (1,) * integers.rank
        return Quantized(integers, ops.reshape(self.scale, ones), ops.reshape(self.zero_point, ones))


def integers_behind(value: Value, depth: int = 0) -> Quantized | None:
    """Looks through whatever only moves or selects elements. A difference in int16 counts as having a scale of 1."""
    node = value.node
    if node is None or value.dtype not in (F32, I16) or value.size == 0 or depth == SEARCH_DEPTH:
        return None
    if centering(node):
        integers, zero_point = node.inputs
        one = constant(np.ones((1,) * value.rank, F32))
        return Quantized(ops.broadcast(integers, value.shape), one, subexpression(node, arg(1, zero_point.dtype)))
    if isinstance(node, ops.Map):
        return _of_map(node) if node.expr.op == "dequantize" else None
    if not isinstance(node, ops.View | ops.Gather | ops.Pad) and not selects_extreme(node):
        return None
    source = integers_behind(node.inputs[0], depth + 1)
    if source is None:
        return None
    if isinstance(node, ops.Pad):
        return _padded(node, source)
    if isinstance(node, ops.View | ops.Gather):
        return _moved(node, source)
    if not source.has_one_grid_in_each(node) or not is_positive(source.scale):
        return None
    return replace(source, integers=ops.rebuild(node, [source.integers]).output)


def is_positive(scale: Value) -> bool:
    """Whether a static scale is above zero and finite throughout."""
    data = elements(scale)
    return bool(((data > 0) & (data < np.inf)).all())


def centering(node: Node) -> DType | None:
    """The type of the bytes whose zero point this node subtracts, as ConvInteger and MatMulInteger do."""
    if not isinstance(node, ops.Map) or len(node.inputs) != 2 or (dtype := node.inputs[0].dtype) not in (I8, U8):
        return None
    return dtype if node.expr is arg(0, dtype).cast(I16) - arg(1, dtype).cast(I16) else None


def selects_extreme(node: Node) -> bool:
    """Whether each result is the largest or smallest of some elements, of which there is at least one."""
    if not isinstance(node, ops.Pool | ops.Reduce) or node.kind not in ("max", "min") or node.epilogue is not None:
        return False
    return node.inputs[0].size > 0 and (isinstance(node, ops.Reduce) or bool(window_counts(node).all()))


def window_counts(pool: ops.Pool) -> Array:
    """How many elements, padding aside, each window of a `pool` holds."""
    ones = constant(np.ones((1, *pool.inputs[0].shape[1:-1], 1), np.int32))
    return compact(elements(ops.pool(ones, "add", pool.windows)))


def _of_map(node: ops.Map) -> Quantized | None:
    term, *parameters = node.expr.args
    if term.op != "arg" or not is_integer(term.dtype):
        return None
    integers = ops.broadcast(node.inputs[term.value], node.output.shape)
    return Quantized(integers, *(subexpression(node, parameter) for parameter in parameters))


def _moved(node: ops.View | ops.Gather, source: Quantized) -> Quantized | None:
    def move(value: Value) -> Value:
        return ops.rebuild(node, [value, *node.inputs[1:]]).output

    def follow(parameter: Value) -> Value:
        if parameter.size == 1:
            return ops.reshape(parameter, (1,) * node.output.rank)
        if isinstance(node, ops.View):
            spread = np.broadcast_to(elements(parameter), source.integers.shape)
            return constant(compact(elements(move(constant(spread)))))
        axis, shape = node.axis, parameter.shape
        if shape[axis] > 1:
            return move(parameter)
        return ops.reshape(parameter, (*shape[:axis], *(1,) * node.inputs[1].rank, *shape[axis + 1 :]))

    if isinstance(node, ops.View) and not (source.is_per_tensor or source.is_known):
        return None
    return Quantized(move(source.integers), follow(source.scale), follow(source.zero_point))


def _padded(node: ops.Pad, source: Quantized) -> Quantized | None:
    fill, amounts = node.inputs[1], node.amounts
    if not source.is_known or not fill.static or any(elements(fill).tobytes()):
        return None
    if source.keeps_order:
        return replace(source, integers=ops.pad(source.integers, amounts, source.zero_point))
    shapes = zip(amounts, source.scale.shape, source.zero_point.shape, strict=True)
    if not source.integers.static or any(any(amount) and max(sizes) > 1 for amount, *sizes in shapes):
        return None
    inside = np.pad(np.ones(source.integers.shape, bool), amounts)
    padded = np.where(inside, elements(ops.pad(source.integers, amounts)), elements(source.zero_point))
    return replace(source, integers=constant(padded, source.integers.dtype))
