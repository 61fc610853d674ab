"""Drops arithmetic that changes nothing, gathers constants, and multiplies where a model divides by a constant.

The last two change the rounding. So they are kept for results that only reach operations with a rounding of their
own, and never reach an output, a comparison or a `floor` but through such an operation.
"""

from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Value, constant
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.types import F32, is_float, is_integer, is_narrow
from aot.passes.formulas import build_map, is_plain
from aot.passes.layouts import source
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.reference import evaluate_expr

_ROUNDING_NODES = (ops.Product, ops.Softmax, ops.Normalize)
_MOVING_NODES = (ops.View, ops.Concat, ops.Pad)
_ROUNDING_TERMS = {"erf", "tanh", "sigmoid", "exp"}
_CONTINUOUS_TERMS = {"add", "sub", "mul", "div", "neg", "abs", "min", "max", "where"}
_NEVER_NEGATIVE_ZERO = {"abs", "exp", "sigmoid"}
_MODERATE = 2.0**16
"""Constants within this factor of 1 cannot overflow when gathered."""


def simplify_algebra(graph: Graph) -> Graph:
    return in_every_region(graph, _simplify)


def _simplify(graph: Graph) -> Graph:
    exact = _exact_terms(graph)

    def visit(old: ops.Map, node: ops.Map, uses: Uses) -> Value | None:
        if node.output.size == 0:
            return None
        terms = node.expr.terms()
        # Fixed-point formulas stay as they are, since `aot.emit.idioms` knows their shifts by their form.
        if any(term.op == "shr" or is_narrow(term.dtype) for term in terms):
            return None
        algebra, new = _Algebra(list(node.inputs)), dict[Expr, Expr]()
        for term in terms:
            rebuilt = call(term.op, *(new[x] for x in term.args), dtype=term.dtype) if term.args else term
            new[term] = algebra.simplified(rebuilt, exact=term in exact[old]) if term.args else term
        return None if new[terms[-1]] is terms[-1] else build_map(new[terms[-1]], algebra.operands, node.output.shape)

    return sweep(graph, visit, ops.Map)


def _exact_terms(graph: Graph) -> dict[Node, set[Expr]]:
    """For each map, the terms whose every bit matters."""
    values, found = set(graph.outputs), dict[Node, set[Expr]]()
    for node in reversed(graph.nodes):
        if isinstance(node, ops.Map):
            terms = found[node] = {node.expr} if node.output in values else set()
            for term in reversed(node.expr.terms()):
                if term.op == "arg" and term in terms:
                    values.add(node.inputs[term.value])
                elif term.op not in _ROUNDING_TERMS and (term in terms or term.op not in _CONTINUOUS_TERMS):
                    terms.update(term.args)
        elif isinstance(node, _ROUNDING_NODES):
            values.update(node.extras if isinstance(node, ops.WithEpilogue) else ())
        elif not isinstance(node, _MOVING_NODES) or node.output in values:
            values.update(node.inputs)
    return found


@dataclass
class _Algebra:
    operands: list[Value]

    def simplified(self, term: Expr, *, exact: bool) -> Expr:
        if all(operand.op == "literal" for operand in term.args):
            return literal(evaluate_expr(term, []), term.dtype)
        term = _without_identity(term)
        if term.op == "add" and term.args[1] is literal(0, term.dtype) and self._is_rounded(term.args[0]):
            return term.args[0]
        root = None if exact else _squared(term)
        if root is not None and root.op == "sqrt" and _is_sum_of_squares(root.args[0]):
            return root.args[0]
        if term.op == "div" and is_float(term.dtype):
            term = self._as_product(term, exact)
        return self._gathered(term) if term.op in ("add", "mul") and term.dtype == F32 and not exact else term

    def _is_rounded(self, term: Expr) -> bool:
        """Whether it comes straight from a primitive that does not promise the sign of a zero."""
        node = source(self.operands[term.value])[0].made_by(*_ROUNDING_NODES) if term.op == "arg" else None
        return node is not None and is_plain(node)

    def _as_product(self, term: Expr, exact: bool) -> Expr:
        divisor = self._data(term.args[1])
        if divisor is None or not _is_moderate(divisor):
            return term
        powers_of_two = (np.abs(np.frexp(divisor)[0]) == 0.5).all()
        return term.args[0] * self._constant(1 / divisor) if powers_of_two or not exact else term

    def _gathered(self, term: Expr) -> Expr:
        """(x * a) * b and (x + a) + b, unless a and b cancel each other, as they do in tricks that round."""
        outer = self._with_constant(term)
        inner = self._with_constant(outer[0]) if outer and outer[0].op == term.op else None
        if not outer or not inner:
            return term
        (x, a), b = inner, outer[1]
        if not (_is_moderate(a) and _is_moderate(b)) or np.broadcast(a, b).size > max(a.size, b.size):
            return term
        if term.op == "mul":
            return _without_identity(x * self._constant(a * b))
        return x + self._constant(a + b) if (a * b > 0).all() else term

    def _with_constant(self, term: Expr) -> tuple[Expr, Array] | None:
        pairs = ((other, self._data(given)) for other, given in (term.args, term.args[::-1]))
        return next(((other, data) for other, data in pairs if data is not None), None)

    def _data(self, term: Expr) -> Array | None:
        if term.op == "literal":
            return np.asarray(term.value)
        return self.operands[term.value].data if term.op == "arg" else None

    def _constant(self, data: Array) -> Expr:
        if data.size == 1:
            return literal(data, data.dtype)
        self.operands.append(constant(data))
        return arg(len(self.operands) - 1, data.dtype)


def _squared(term: Expr) -> Expr | None:
    return term.args[0] if term.op == "mul" and term.args[0] is term.args[1] else None


def _is_sum_of_squares(term: Expr) -> bool:
    return all(map(_is_sum_of_squares, term.args)) if term.op == "add" else _squared(term) is not None


def _is_moderate(data: Array) -> bool:
    return bool(((np.abs(data) >= 1 / _MODERATE) & (np.abs(data) <= _MODERATE)).all())


def _without_identity(term: Expr) -> Expr:
    first, last = term.args[0], term.args[-1]
    if term.op in ("neg", "not") and first.op == term.op:
        return first.args[0]
    if term.op == "where":
        if first.op == "literal":
            return term.args[1] if first.value else last
        if term.args[1] is last:
            return last
        return call("where", first.args[0], last, term.args[1]) if first.op == "not" else term
    if term.op in ("min", "max", "and", "or") and first is last:
        return first
    if last.op == "literal" and _is_neutral(term.op, first, last):
        return first
    if first.op == "literal" and term.op not in ("sub", "div") and _is_neutral(term.op, last, first):
        return last
    return term


def _is_neutral(op: str, x: Expr, number: Expr) -> bool:
    """Adding +0 is not, for floats, because it turns -0 into +0."""
    value = number.value
    if op in ("add", "sub") and value == 0:
        harmless = (
            not is_float(x.dtype) or x.op in _NEVER_NEGATIVE_ZERO or (x.op == "cast" and is_integer(x.args[0].dtype))
        )
        return harmless or bool(np.signbit(value)) == (op == "add")
    if op == "and":
        return bool(~value == 0)
    return bool(value == {"mul": 1, "div": 1, "or": 0, "xor": 0, "min": np.inf, "max": -np.inf}.get(op))
