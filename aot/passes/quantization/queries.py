"""Questions about a graph's quantisation."""

from aot import ops
from aot.ir import Graph, Node
from aot.ir.expr import Expr
from aot.ir.types import ACTIVATION_TYPES, is_float

_ARITHMETIC_FREE = (ops.View, ops.If, ops.Loop)


def _terms(node: Node) -> list[Expr]:
    formula = ops.formula_of(node)
    return [] if formula is None else list(formula.terms())


def is_quantized(graph: Graph) -> bool:
    return any(
        any(term.op in ("quantize", "dequantize") for term in _terms(node))
        or (isinstance(node, ops.Product) and node.inputs[0].dtype in ACTIVATION_TYPES)
        for node in graph.all_nodes()
    )


def float_nodes(graph: Graph) -> list[str]:
    """The ONNX nodes behind each node that runs, wholly or partly, in floating point."""
    found: list[str] = []
    for node in graph.all_nodes():
        dtypes = [*(value.dtype for value in (*node.inputs, *node.outputs)), *(term.dtype for term in _terms(node))]
        if not isinstance(node, _ARITHMETIC_FREE) and not node.outputs[0].static and any(map(is_float, dtypes)):
            found += node.origin
    return list(dict.fromkeys(found))
