"""Names kernels for what they do, and not for the operations that fixed point does it with."""

from aot import ops
from aot.ir.expr import Expr
from aot.ir.types import is_float, type_label
from aot.lowering.tensors import Operands
from aot.ops.requantize import REQUANTIZATIONS

_TELLING = ("quantize", "lookup", "sigmoid", "tanh", "erf", "exp", "log", "sqrt", "pow", "dequantize")
"""Operations that say most about a formula, the best first."""


def map_label(expr: Expr, operands: Operands) -> str:
    return f"{_action(expr, operands)}_{type_label(expr.dtype)}"


def pool_name(node: ops.Pool) -> str:
    return f"{'sum' if node.kind == 'add' else node.kind}_pool"


def reduce_map_label(node: ops.ReduceMap) -> str:
    kinds = {statistic.kind for statistic in node.statistics}
    terms = [term for statistic in node.statistics if statistic.kind for term in statistic.term.terms()]
    if kinds >= {"max", "add"} and not node.reduces:
        return "softmax"
    if any(term.op == "mul" and term.args[0] is term.args[1] for term in terms):
        return "sum_of_squares" if node.reduces else "normalize"
    return "reduce_map"


def _action(expr: Expr, operands: Operands) -> str:
    terms = expr.terms()
    names = list(dict.fromkeys(term.op for term in terms if term.args))
    if not names:
        return "copy" if expr.op == "arg" and any(operands[f"x{expr.value}"].strides) else "fill"
    if telling := [name for name in _TELLING if name in names]:
        return "_".join(telling[:2])
    if not is_float(expr.dtype) and (REQUANTIZATIONS.intersection(names) or {"shr", "min", "max"} <= set(names)):
        return _fixed_point_action(terms, operands)
    return "_".join([name for name in names if name != "cast"][:3]) or "cast"


def _fixed_point_action(terms: list[Expr], operands: Operands) -> str:
    """A product of two tensors, a sum of several, or one that changes its scale."""
    variable = {term for term in terms if term.op == "arg" and operands[f"x{term.value}"].buffer.kind != "constant"}
    count = len(variable)
    for term in terms:
        if term.op == "mul" and variable.issuperset(term.args):
            return "mul"
        if variable.intersection(term.args):
            variable.add(term)
    return "add" if count > 1 else "rescale"
