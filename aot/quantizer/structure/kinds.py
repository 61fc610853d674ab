"""The kinds of node that have an integer form."""

from aot import ops
from aot.ir import Node, Value
from aot.ir.expr import Expr
from aot.ir.types import ACTIVATION_TYPES, BOOL, F32, I32
from aot.passes.quantization.operands import selects_extreme
from aot.reference import elements


def is_real(value: Value) -> bool:
    """Whether it is a float tensor that could be integers."""
    return value.dtype == F32 and value.size > 0


def only_selects(node: Node) -> bool:
    """Whether the result is elements of the first operand, or zeros, so that it keeps that operand's grid."""
    if isinstance(node, ops.Pad):
        return node.inputs[1].static and not any(elements(node.inputs[1]).tobytes())
    return isinstance(node, ops.View | ops.Gather) or selects_extreme(node)


def joins(node: Node) -> bool:
    """Whether the result is elements of several operands."""
    if isinstance(node, ops.Scatter):
        return node.combine is None
    return isinstance(node, ops.Concat | ops.Pad) and not only_selects(node)


def is_sum(node: Node) -> bool:
    return isinstance(node, ops.Pool | ops.Reduce) and node.kind == "add"


def variables(node: Node) -> list[Value]:
    return [value for value in node.inputs if not value.static]


def is_conversion(node: Node) -> bool:
    """Whether it makes floats of narrow integers, or of a layer's sums."""
    if not isinstance(node, ops.Map) or node.expr.op not in ("cast", "dequantize") or len(variables(node)) != 1:
        return False
    source = node.expr.args[0]
    return source.op == "arg" and source.dtype in (*ACTIVATION_TYPES, I32) and not node.inputs[source.value].static


def is_quantize(node: Node) -> bool:
    """Whether it is the model's own rounding to a constant grid."""
    if not isinstance(node, ops.Map) or node.expr.op != "quantize" or node.expr.args[0].op != "arg":
        return False
    return variables(node) == [node.inputs[node.expr.args[0].value]]


def is_linear(node: Node) -> bool:
    """Whether it is a weighted sum of operands and of products of two, or a choice among such sums."""
    if not isinstance(node, ops.Map) or node.output.dtype != F32:
        return False
    constants = constant_terms(node)
    sums: set[Expr] = set()
    choices: set[Expr] = set()
    for term in node.expr.terms():
        varying = [operand for operand in term.args if operand not in constants]
        is_summand = term in constants or (term.op == "arg" and term.dtype == F32) or _is_product(term)
        chooses = term.op in ("min", "max") or (term.op == "where" and _is_simple_condition(term.args[0], constants))
        if is_summand or (is_affine_step(term, constants) and sums.issuperset(varying)):
            sums.add(term)
        elif chooses and (sums | choices).issuperset(term.args[-2:]):
            choices.add(term)
    return node.expr in sums | choices


def _is_product(term: Expr) -> bool:
    return term.op == "mul" and all(operand.op == "arg" for operand in term.args)


def _is_simple_condition(term: Expr, constants: set[Expr]) -> bool:
    if term in constants or (term.op == "arg" and term.dtype == BOOL):
        return True
    others = [side for side in term.args if not (side.op == "literal" and side.value == 0)]
    return term.op in ("lt", "le") and [side.op for side in others] == ["arg"]


def is_affine_step(term: Expr, constants: set[Expr]) -> bool:
    if term.op == "mul":
        return any(operand in constants for operand in term.args)
    return term.op in ("add", "sub", "neg") or (term.op == "div" and term.args[1] in constants)


def constant_terms(node: ops.Map) -> set[Expr]:
    found: set[Expr] = set()
    for term in node.expr.terms():
        if node.inputs[term.value].static if term.op == "arg" else found.issuperset(term.args):
            found.add(term)
    return found


def has_product(node: Node) -> bool:
    """Whether a map multiplies two variables."""
    if not isinstance(node, ops.Map):
        return False
    constants = constant_terms(node)
    return any(term.op == "mul" and constants.isdisjoint(term.args) for term in node.expr.terms())


def is_output_stage(node: Node) -> bool:
    """Whether it only scales, shifts and clamps one operand, which rounding can do on the way."""
    if not isinstance(node, ops.Map) or not is_linear(node) or len(variables(node)) > 1 or has_product(node):
        return False
    return all(term.op != "where" for term in node.expr.terms())


def is_function(node: Node) -> bool:
    """Whether it is a curve of one float operand, which becomes a table."""
    if not isinstance(node, ops.Map) or len(node.inputs) != 1:
        return False
    return node.inputs[0].dtype == node.output.dtype == F32 and not is_linear(node)


def is_gate(node: Node) -> bool:
    if not isinstance(node, ops.Map) or not is_function(node):
        return False
    return node.expr.op in ("sigmoid", "tanh") and node.expr.args[0].op == "arg"


def has_integer_form(node: Node) -> bool:
    if isinstance(node, ops.Map):
        return is_linear(node) or is_function(node) or is_conversion(node) or is_quantize(node)
    if isinstance(node, ops.Reduce):
        return node.kind != "mul"
    if isinstance(node, ops.Product):
        return node.inputs[2].static
    if isinstance(node, ops.Softmax):
        return not node.log
    return isinstance(node, ops.Pool | ops.Normalize | ops.Loop | ops.If) or only_selects(node) or joins(node)
