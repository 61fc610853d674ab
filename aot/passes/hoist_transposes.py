"""Where a view is left that would be a copy, the `map`, `concat` or `pad` before it writes those elements at once.

So does the end of an epilogue that widens, such as dequantisation: what is moved is then the narrow value.
"""

from collections import Counter
from functools import partial

from aot import ops
from aot.ir import Graph, Value
from aot.ir.expr import arg
from aot.ir.strided import Strided
from aot.passes.boxes import across_parts
from aot.passes.formulas import build_map, with_epilogue
from aot.passes.goal import Goal
from aot.passes.layouts import composed_view, has_unit_stride, is_copy, is_reshape, source
from aot.passes.permutations import Transpose
from aot.passes.rewrite import Uses, in_every_region, sweep

_READ_ANY_STRIDES = (ops.Map, ops.Reduce, ops.Concat, ops.Pad)


def hoist_transposes(graph: Graph, goal: Goal) -> Graph:
    return in_every_region(graph, partial(_hoist, goal=goal))


def _hoist(graph: Graph, goal: Goal) -> Graph:
    copied = _copied_views(graph)
    parts = {x for node in graph.nodes if isinstance(node, ops.Concat) for x in node.inputs if not is_reshape(x)}
    moved = Counter(source(x)[0] for x in copied | parts if x.made_by(ops.View))

    def visit(old: ops.View, node: ops.View, uses: Uses) -> Value | None:
        producer = node.inputs[0].node
        if not 0 < node.output.size <= node.inputs[0].size:
            return None
        readers = graph.uses[old.inputs[0]]
        if isinstance(producer, ops.WithEpilogue) and readers == 1 and not goal.spends_memory:
            is_moved = old.output in copied or (old.output in parts and not has_unit_stride(node.layout))
            with ops.standing_for(producer.origin):
                widening = _widening(producer) if is_moved else None
                return _map(widening, node.layout) if widening else None
        if not isinstance(producer, ops.Map | ops.Concat | ops.Pad):
            return None
        with ops.standing_for(producer.origin):
            if isinstance(producer, ops.Concat):
                return _concat(producer, node.layout) if moved[old.inputs[0]] == readers else None
            if old.output not in copied or readers > 1:
                return None
            return _map(producer, node.layout) if isinstance(producer, ops.Map) else _pad(producer, node.output)

    return sweep(graph, visit, ops.View)


def _copied_views(graph: Graph) -> set[Value]:
    copied = {x for x in graph.outputs if not is_reshape(x)}
    for node in graph.nodes:
        if isinstance(node, ops.Product | ops.Pool):
            copied.update(x for x in node.inputs if not has_unit_stride(source(x)[1]))
        elif not isinstance(node, _READ_ANY_STRIDES) and not node.regions:
            copied.update(x for x in node.inputs if not source(x)[1].is_contiguous)
    return copied


def _widening(node: ops.WithEpilogue) -> ops.Map | None:
    """The end of the epilogue as a map of its own, from the narrowest term that all the rest depends on."""
    if node.epilogue is None:
        return None
    expr, extras = node.epilogue, node.extras
    for term in sorted(expr.terms(), key=lambda term: term.dtype.itemsize):
        if term.dtype.itemsize >= expr.dtype.itemsize:
            break
        operand = arg(len(extras) + 1, term.dtype)
        rest = expr.transform({term: operand}.get)
        if not any(each.op == "arg" and each.value == 0 for each in rest.terms()):
            narrow = with_epilogue(node, term, extras)
            return build_map(rest, [narrow, *extras, narrow], node.output.shape).made_by(ops.Map)
    return None


def _map(node: ops.Map, layout: Strided) -> Value | None:
    layouts = [Strided.dense(x.shape).broadcast(node.output.shape).then(layout) for x in node.inputs]
    operands = [composed_view(x, own) for x, own in zip(node.inputs, layouts, strict=True) if own]
    if len(operands) < len(layouts) or sum(map(is_copy, operands)) > sum(map(is_copy, node.inputs)):
        return None
    return build_map(node.expr, operands, layout.shape)


def _concat(node: ops.Concat, layout: Strided) -> Value | None:
    """Parts that their producers write in place cost nothing, and then one copy of the whole is fewer steps."""
    found = None if all(x.node and is_reshape(x) for x in node.inputs) else across_parts(node, layout)
    return found and ops.concat(*found)


def _pad(node: ops.Pad, view: Value) -> Value | None:
    seen = Transpose.of(view)
    if seen is None or node.inputs[0].size == 0:
        return None
    amounts = [(0, 0) if axis is None else node.amounts[axis] for axis in seen.axes]
    return ops.pad(seen.applied_to(node.inputs[0]), amounts, node.inputs[1])
