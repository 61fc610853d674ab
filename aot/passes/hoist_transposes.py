"""Where a view is left that would be a copy, the `map`, `concat` or `pad` before it writes those elements at once."""

from collections import Counter

from aot import ops
from aot.ir import Graph, Value
from aot.ir.strided import Strided
from aot.passes.boxes import across_parts
from aot.passes.formulas import build_map
from aot.passes.layouts import Transpose, has_unit_stride, is_copy, is_reshape, select, source
from aot.passes.rewrite import Uses, in_every_region, sweep

_READ_ANY_STRIDES = (ops.Map, ops.Reduce, ops.Concat, ops.Pad)


def hoist_transposes(graph: Graph) -> Graph:
    return in_every_region(graph, _hoist)


def _hoist(graph: Graph) -> Graph:
    copied = _copied_views(graph)
    parts = {x for node in graph.nodes if isinstance(node, ops.Concat) for x in node.inputs if not is_reshape(x)}
    moved = Counter(source(x)[0] for x in copied | parts if x.made_by(ops.View))

    def visit(old: ops.View, node: ops.View, uses: Uses) -> Value | None:
        producer = node.inputs[0].node
        if not isinstance(producer, ops.Map | ops.Concat | ops.Pad) or not 0 < node.output.size <= producer.output.size:
            return None
        readers = graph.uses[old.inputs[0]]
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


def _map(node: ops.Map, layout: Strided) -> Value | None:
    layouts = [Strided.dense(x.shape).broadcast(node.output.shape).then(layout) for x in node.inputs]
    operands = [select(x, own) for x, own in zip(node.inputs, layouts, strict=True) if own]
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
