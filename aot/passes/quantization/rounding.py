"""Replaces each `quantize`, and the float nodes that lead to it from integers, by integer nodes."""

from dataclasses import dataclass, field, replace

import numpy as np

from aot import ops
from aot.ir import Array, Node, Value, constant
from aot.ir.expr import Expr, call, clamp, quantize, where
from aot.ir.types import ACTIVATION_TYPES, F32, I8, I16, I32, U8, integer_range
from aot.ops.requantize import Requantize
from aot.passes.layouts import compact, is_permutation
from aot.passes.quantization.affine import affine_form, comparison
from aot.passes.quantization.chains import MapChain
from aot.passes.quantization.curves import curve
from aot.passes.quantization.fixed_point import OutputRange, rounded
from aot.passes.quantization.intermediates import Intermediates
from aot.passes.quantization.layers import rounded_layer
from aot.passes.quantization.operands import SEARCH_DEPTH, integers_behind, is_positive, selects_extreme, subexpression
from aot.passes.quantization.softmax import integer_softmax
from aot.passes.quantization.tables import every_value, gather_from_table
from aot.passes.quantization.views import before_view, dividing_view
from aot.passes.rewrite import Uses
from aot.reference import elements


def integer_quantize(node: Node, uses: Uses, *, updatable: bool = False) -> Value | None:
    if not isinstance(node, ops.Map) or node.expr.op != "quantize" or node.output.static or node.output.size == 0:
        return None
    real, scale, zero_point = (subexpression(node, term) for term in node.expr.args)
    if real.dtype != F32 or zero_point.dtype not in ACTIVATION_TYPES or not (scale.static and zero_point.static):
        return None
    if zero_point.size != 1 or not is_positive(scale):
        return None
    real = ops.broadcast(real, node.output.shape)
    return _Output(scale, zero_point, node.origin, _shares_a_sum(real, uses), updatable).of(real)


def _shares_a_sum(real: Value, uses: Uses) -> bool:
    """Whether something else reads a float that lies between an integer sum and `real`."""
    stack, seen = [(real, False)], set()
    while stack:
        value, shared = item = stack.pop()
        if value.dtype == I32 and shared and not value.static:
            return True
        if value.dtype == F32 and value.node and not isinstance(value.node, ops.Product) and item not in seen:
            seen.add(item)
            stack += [(operand, shared or uses[value] > 1) for operand in value.node.inputs]
    return False


@dataclass(frozen=True)
class _Output:
    scale: Value
    zero_point: Value
    origin: tuple[str, ...]
    shared: bool
    """Whether the sums upstream have other readers, so that a copy with an epilogue would compute them twice."""
    updatable: bool = False
    joined: bool = False
    """Whether this is a part of a concat, whose grid is that of a part only by chance."""
    # What many paths lead to is worked out once.
    _values: dict[Value, Value | None] = field(default_factory=dict, init=False)
    _exprs: dict[tuple[MapChain, Expr, OutputRange, bool], Expr | None] = field(default_factory=dict, init=False)

    def of(self, real: Value, depth: int = 0) -> Value | None:
        """The quantised value, if integers alone can make it."""
        if real not in self._values:
            self._values[real] = self._new_value(real, depth + 1)
        return self._values[real]

    def _new_value(self, real: Value, depth: int) -> Value | None:
        node = real.node
        if real.static:
            return constant(elements(self._in_float(real)))
        if node is None or depth > SEARCH_DEPTH:
            return None
        with ops.standing_for(node.origin):
            if isinstance(node, ops.Softmax):
                shares = integer_softmax(node, elements(self.scale).min())
                return shares and self.of(shares, depth)
            if view := dividing_view(real):
                inner = replace(self, scale=before_view(self.scale, view))
                source = inner.of(ops.broadcast(before_view(real, view), view.inputs[0].shape), depth)
                return source and ops.view(source, view.layout)
            if self.scale.size > 1 and (moved := self._before_with_scales(node, depth)):
                return moved
            if isinstance(node, ops.Map | ops.Normalize) or self.scale.size > 1:
                return self._of_elementwise(real)
            return self._before(node, depth)

    def _in_float(self, real: Value) -> Value:
        parameters = (ops.reshape(x, ()) if x.size == 1 else x for x in (self.scale, self.zero_point))
        return ops.compute(quantize, real, *parameters)

    def _before(self, node: Node, depth: int) -> Value | None:
        """Quantising commutes with whatever only moves or selects elements."""
        if isinstance(node, ops.Concat | ops.Pad):
            inner = replace(self, joined=True) if self.updatable and isinstance(node, ops.Concat) else self
            parts = [inner.of(part, depth) for part in node.inputs]
            if not any(part and not part.static for part in parts):
                return None
            inputs = [part or self._in_float(real) for part, real in zip(parts, node.inputs, strict=True)]
            return ops.rebuild(node, inputs).output
        if isinstance(node, ops.Scatter) and node.combine is None:
            whole, rows = (self.of(node.inputs[k], depth) for k in (0, 2))
            return whole and ops.rebuild(node, [whole, node.inputs[1], rows or self._in_float(node.inputs[2])]).output
        if not isinstance(node, ops.View | ops.Gather) and not selects_extreme(node):
            return None
        stored = integers_behind(node.output)
        if stored and stored.integers.dtype in ACTIVATION_TYPES and node.output.size < node.inputs[0].size:
            return self._of_elementwise(node.output)  # there is less to rescale afterwards
        source = self.of(node.inputs[0], depth)
        return source and ops.rebuild(node, [source, *node.inputs[1:]]).output

    def _before_with_scales(self, node: Node, depth: int) -> Value | None:
        """Like `_before`, for concats and permutations. Each element takes its own scale along."""
        if isinstance(node, ops.View) and is_permutation(node.layout, node.inputs[0].size):
            source = replace(self, scale=before_view(self.scale, node)).of(node.inputs[0], depth)
            return source and ops.view(source, node.layout)
        if not isinstance(node, ops.Concat):
            return None
        ends = np.cumsum([part.shape[node.axis] for part in node.inputs])
        scales = np.split(np.broadcast_to(elements(self.scale), node.output.shape), ends[:-1], node.axis)
        outputs = [replace(self, scale=constant(compact(scale))) for scale in scales]
        pairs = zip(outputs, node.inputs, strict=True)
        return ops.concat([own.of(part, depth) or own._in_float(part) for own, part in pairs], node.axis)

    def _of_elementwise(self, real: Value) -> Value | None:
        intermediates = Intermediates()
        chain = MapChain(real.rank, intermediates.behind, updatable=self.updatable)
        expr = chain.inline(real)
        exact = quantize(expr, chain.operand(self.scale), chain.operand(self.zero_point))
        x, *others = chain.reads(exact) or [real]
        unary = not others and x.dtype in (I8, U8, I16) and not x.static
        table = chain.evaluate(exact, {x: every_value(x.dtype)}) if unary else None
        may_vanish = not self.updatable or (expr.op == "dequantize" and not self.joined)
        if may_vanish and table is not None and table.dtype == x.dtype and (table == every_value(x.dtype)).all():
            return ops.broadcast(x, real.shape)
        levels = OutputRange(int(elements(self.zero_point).item()), *integer_range(self.zero_point.dtype))
        levels = replace(levels, ties_to_even=intermediates.interpolates)
        with ops.standing_for(chain.origin, self.origin):
            steps = self._steps(chain, expr, levels, alone=not self.shared)
            if table is not None and x.dtype != I16 and (steps is None or _is_branching(steps)):
                return ops.broadcast(gather_from_table(table, x), real.shape)
            if steps is None and unary and not self.updatable:  # a curve has as many pieces as its scales need
                wanted = chain.evaluate(expr, {x: every_value(I16)}).astype(np.float64) / elements(self.scale).item()
                steps = self._saturated(curve(wanted, chain.operand(x), levels), levels)
            return None if steps is None else ops.broadcast(chain.build(steps, fuse=not self.shared), real.shape)

    def _saturated(self, steps: Expr | None, levels: OutputRange) -> Expr | None:
        if steps is None:
            return None
        saturated = steps if Requantize.of(steps) else clamp(steps, levels.low, levels.high)
        return saturated.cast(self.zero_point.dtype)

    def _level(self, data: Array, levels: OutputRange) -> Array:
        return np.asarray(np.clip(elements(self._in_float(constant(data))), levels.low, levels.high))

    def _steps(self, chain: MapChain, expr: Expr, levels: OutputRange, *, alone: bool = False) -> Expr | None:
        """An integer expression for the quantised `expr`. Only one that is `alone` in reading a sum may change it."""
        key = (chain, expr, levels, alone)
        if key not in self._exprs:
            self._exprs[key] = self._new_steps(chain, expr, levels, alone=alone)
        return self._exprs[key]

    def _new_steps(self, chain: MapChain, expr: Expr, levels: OutputRange, *, alone: bool) -> Expr | None:
        if (data := chain.known(expr)) is not None:
            return chain.constant(self._level(data, levels), self.zero_point.dtype)
        if expr.op in ("min", "max"):
            return self._extreme(chain, expr, levels, alone=alone)
        if expr.op == "where":
            condition = comparison(chain, expr.args[0])
            chosen, otherwise = (self._steps(chain, branch, levels) for branch in expr.args[1:])
            if condition is None or chosen is None or otherwise is None:
                return None
            return where(condition, chosen, otherwise)
        form = affine_form(chain, expr)
        if form is None:
            return None
        scale = elements(self.scale).astype(np.float64)
        form = form * (1 / (scale.reshape(()) if scale.size == 1 else scale))
        steps = rounded_layer(chain, form, levels) if alone else None
        return self._saturated(rounded(chain, form, levels) if steps is None else steps, levels)

    def _extreme(self, chain: MapChain, expr: Expr, levels: OutputRange, *, alone: bool) -> Expr | None:
        """Quantising keeps order, so a constant limit joins the saturation."""
        for other, limit in (expr.args, expr.args[::-1]):
            data = chain.known(limit)
            if data is not None and np.isnan(data).any():
                return None
            if data is not None and (found := np.unique(self._level(data, levels))).size == 1:
                level = int(found.item())
                narrower = replace(levels, low=level) if expr.op == "max" else replace(levels, high=level)
                return self._steps(chain, other, narrower, alone=alone)
        left, right = (self._steps(chain, operand, levels) for operand in expr.args)
        return None if left is None or right is None else call(expr.op, left, right)


def _is_branching(steps: Expr) -> bool:
    return any(term.op == "where" for term in steps.terms())
