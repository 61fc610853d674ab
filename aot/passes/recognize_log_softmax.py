"""Makes one primitive of a spelled-out log-softmax, whose sum would round away the smallest probabilities."""

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import arg, call
from aot.passes.rewrite import Uses, rewrite


def recognize_log_softmax(graph: Graph) -> Graph:
    return rewrite(graph, _recognize)


def _recognize(node: Node, uses: Uses) -> Value | None:
    """d - log(sum(exp(d))), where d = x - max(x)."""
    outer = _operands(node.outputs[0], "sub") if isinstance(node, ops.Map) else ()
    inner, logged = (_operands(outer[0], "sub"), _operands(outer[1], "log")) if outer else ((), ())
    if not inner or not logged:
        return None
    x, top, total = inner[0], _reduction(inner[1], "max"), _reduction(logged[0], "add")
    if not top or not total or top.axes != total.axes or len(top.axes) != 1:
        return None
    if top.inputs[0] is not x or _operands(total.inputs[0], "exp") != outer[:1]:
        return None
    return ops.softmax(x, *top.axes, log=True)


def _operands(value: Value, op: str) -> tuple[Value, ...]:
    """The operands of a map that is this one scalar operation."""
    node = value.made_by(ops.Map)
    plain = node and node.expr is call(op, *(arg(k, operand.dtype) for k, operand in enumerate(node.inputs)))
    return node.inputs if node and plain else ()


def _reduction(value: Value, kind: str) -> ops.Reduce | None:
    node = value.made_by(ops.Reduce)
    return node if node and node.kind == kind and node.epilogue is None else None
