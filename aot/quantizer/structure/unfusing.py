"""Takes float epilogues out of their nodes, and spells out what has no integer form as a whole."""

from dataclasses import replace

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.ir.expr import call
from aot.ir.types import F32
from aot.passes.rewrite import Uses, rewrite
from aot.reference import elements


def unfuse(graph: Graph) -> Graph:
    for rule in (_without_epilogue, _plain_layer, _log_softmax, _with_epsilon):
        graph = rewrite(graph, rule)
    return graph


def _without_epilogue(node: Node, uses: Uses) -> Value | None:
    if not isinstance(node, ops.WithEpilogue) or node.epilogue is None:
        return None
    if all(term.dtype != F32 for term in node.epilogue.terms()):
        return None
    plain = replace(node, inputs=node.main, epilogue=None).output
    return ops.map_expr(node.epilogue, [plain, *node.extras])


def _plain_layer(node: Node, uses: Uses) -> Value | None:
    """With float weights and a constant bias."""
    if not isinstance(node, ops.Product) or node.inputs[0].dtype != F32:
        return None
    x, weights, bias = node.inputs
    if weights.dtype == F32 and bias.static:
        return None
    if weights.dtype != F32:
        weights = constant(elements(weights), F32) if weights.static else ops.cast(weights, F32)
    if bias.static:
        return ops.rebuild(node, [x, weights, bias]).output
    return ops.scalar("add", ops.rebuild(node, [x, weights, constant([0] * bias.size, F32)]).output, bias)


def _with_epsilon(node: Node, uses: Uses) -> Value | None:
    """The integer form needs one, to keep a row of zeros finite."""
    return replace(node, epsilon=1e-20).output if isinstance(node, ops.Normalize) and node.epsilon <= 0 else None


def _log_softmax(node: Node, uses: Uses) -> Value | None:
    if not isinstance(node, ops.Softmax) or not node.log:
        return None
    (x,), axes = node.inputs, [node.axis]
    shifted = ops.scalar("sub", x, ops.reduce(x, "max", axes))
    total = ops.reduce(ops.scalar("exp", shifted), "add", axes)
    return ops.compute(lambda own, whole: own - call("log", call("max", whole, 1)), shifted, total)
