"""Replaces each `quantize`, and the float nodes that lead to it from integers, by integer nodes."""

from dataclasses import dataclass, replace

import numpy as np

from aot import ops
from aot.ir import Node, Value, constant
from aot.ir.expr import Expr, call, clamp, literal, quantize, where
from aot.ir.types import F32, I8, I32, U8, integer_range
from aot.passes.quantization.affine import affine_form
from aot.passes.quantization.fixed_point import rounded
from aot.passes.quantization.frames import before_view, dividing_view
from aot.passes.quantization.layers import rounded_layer
from aot.passes.quantization.operands import STEP_TYPES, elements, selects_extreme, subexpression
from aot.passes.quantization.region import Region
from aot.passes.quantization.softmax import integer_softmax
from aot.passes.quantization.tables import every_byte, look_up
from aot.passes.rewrite import Uses


def requantize(node: Node, uses: Uses) -> Value | None:
    if node.op != "map" or node["expr"].op != "quantize" or node.output.static or node.output.size == 0:
        return None
    real, scale, zero_point = (subexpression(node, term) for term in node["expr"].args)
    if real.dtype != F32 or zero_point.dtype not in STEP_TYPES or not (scale.static and zero_point.static):
        return None
    if zero_point.size != 1 or not (np.isfinite(elements(scale)) & (elements(scale) > 0)).all():
        return None
    return _Output(scale, zero_point, node.origin).of(ops.broadcast(real, node.output.shape))


@dataclass(frozen=True)
class _Output:
    scale: Value
    zero_point: Value
    origin: tuple[str, ...]

    def of(self, real: Value) -> Value | None:
        """The quantised value, if integers alone can make it."""
        node = real.node
        if real.static:
            return constant(elements(self._in_float(real)))
        if node is None:
            return None
        with ops.standing_for(node.origin):
            if node.op == "softmax":
                return (shares := integer_softmax(node)) and self.of(shares)
            if view := dividing_view(real):
                inner = replace(self, scale=before_view(self.scale, view))
                source = inner.of(ops.broadcast(before_view(real, view), view.inputs[0].shape))
                return source and ops.view(source, view["layout"])
            if node.op == "map" or self.scale.size > 1:
                return self._of_elementwise(real)
            return self._before(node)

    def _in_float(self, real: Value) -> Value:
        parameters = (ops.reshape(x, ()) if x.size == 1 else x for x in (self.scale, self.zero_point))
        return ops.compute(quantize, real, *parameters)

    def _before(self, node: Node) -> Value | None:
        """Quantising commutes with whatever only moves or selects elements."""
        if node.op in ("concat", "pad"):
            parts = [self.of(part) for part in node.inputs]
            if not any(part and not part.static for part in parts):
                return None
            inputs = [part or self._in_float(real) for part, real in zip(parts, node.inputs, strict=True)]
            return ops.rebuild(node, inputs).output
        moves = node.op in ("view", "gather")
        if moves and node.output.size < node.inputs[0].size and (fewer := self._of_elementwise(node.output)):
            return fewer
        if moves or selects_extreme(node):
            source = self.of(node.inputs[0])
            return source and ops.rebuild(node, [source, *node.inputs[1:]]).output
        return None

    def _of_elementwise(self, real: Value) -> Value | None:
        region = Region(real.rank)
        expr = region.inline(real)
        exact = quantize(expr, region.operand(self.scale), region.operand(self.zero_point))
        reads = region.reads(exact)
        table = None
        if len(reads) == 1 and reads[0].dtype in (I8, U8) and not reads[0].static:
            table = region.evaluate(exact, {reads[0]: every_byte(reads[0].dtype)})
            if table.dtype == reads[0].dtype and (table == every_byte(table.dtype)).all():
                return ops.broadcast(reads[0], real.shape)
        with ops.standing_for(region.origin, self.origin):
            steps = self._steps(region, expr, *integer_range(self.zero_point.dtype))
            if steps is not None:
                return ops.broadcast(region.build(steps), real.shape)
            return None if table is None else ops.broadcast(look_up(table, reads[0]), real.shape)

    def _steps(self, region: Region, expr: Expr, low: int, high: int) -> Expr | None:
        """An integer expression for the quantised `expr`, saturated to [low, high]."""
        if expr.op in ("min", "max") and region.known(expr) is None:
            return self._extreme(region, expr, low, high)
        if expr.op == "where" and len(region.reads(expr)) + (region.reads(expr)[0].dtype.itemsize > 1) > 1:
            condition = _comparison(region, expr.args[0])
            chosen, otherwise = (self._steps(region, branch, low, high) for branch in expr.args[1:])
            if condition is None or chosen is None or otherwise is None:
                return None
            return where(condition, chosen, otherwise)
        if (data := region.known(expr)) is not None:
            return region.constant(np.clip(elements(self._in_float(constant(data))), low, high), self.zero_point.dtype)
        form = affine_form(region, expr)
        if form is None:
            return None
        scale, zero_point = elements(self.scale).astype(np.float64), int(elements(self.zero_point).item())
        form = form * (1 / (scale.reshape(()) if scale.size == 1 else scale))
        result = rounded_layer(region, form, zero_point, low, high)
        result = rounded(region, form, zero_point) if result is None else result
        return None if result is None else clamp(result, low, high).cast(self.zero_point.dtype)

    def _extreme(self, region: Region, expr: Expr, low: int, high: int) -> Expr | None:
        """Quantising keeps order, so a constant limit joins the saturation."""
        for other, limit in (expr.args, expr.args[::-1]):
            data = region.known(limit)
            if data is not None and np.isnan(data).any():
                return None
            if data is not None and data.size == self.scale.size == 1:
                level = int(np.clip(elements(self._in_float(constant(data))).item(), low, high))
                return self._steps(region, other, *((level, high) if expr.op == "max" else (low, level)))
        left, right = (self._steps(region, operand, low, high) for operand in expr.args)
        return None if left is None or right is None else call(expr.op, left, right)


def _comparison(region: Region, condition: Expr) -> Expr | None:
    """A condition without floats: one that has none, or the sign of a dequantised value."""
    if all(term.dtype.kind != "f" for term in condition.terms()):
        return condition
    if condition.op not in ("lt", "le"):
        return None
    sides = []
    for side in condition.args:
        zero = region.known(side)
        scale = region.known(side.args[1]) if side.op == "dequantize" else None
        if zero is not None and not zero.any():
            sides.append(literal(0, I32))
        elif scale is not None and ((scale > 0) & np.isfinite(scale)).all() and side.args[0].dtype in STEP_TYPES:
            sides.append(side.args[0].cast(I32) - side.args[2].cast(I32))
        else:
            return None
    return call(condition.op, *sides)
