"""Splits each float formula into linear parts and functions of one value, which have integer forms."""

from collections import Counter
from collections.abc import Mapping

from aot import ops
from aot.ir import Graph, Value
from aot.ir.expr import Expr, arg, call, literal, where
from aot.ir.types import BOOL, F32, I8, is_float
from aot.passes.formulas import build_map
from aot.passes.rewrite import Uses, rewrite
from aot.quantizer.structure.kinds import constant_terms, is_affine_step

_CHOICES = ("min", "max", "where")


def split_formulas(graph: Graph) -> Graph:
    def rule(node: ops.Map, uses: Uses) -> Value | None:
        if node.output.static or not node.output.size or all(term.dtype != F32 for term in node.expr.terms()):
            return None
        return ops.broadcast(_Splitter(node).stored(node.expr), node.output.shape)

    return rewrite(graph, rule, ops.Map)


class _Splitter:
    def __init__(self, node: ops.Map) -> None:
        self.operands = list(node.inputs)
        self.constants = constant_terms(node)
        self.uses = Counter(operand for term in node.expr.terms() for operand in set(term.args))
        self.roots = _roots(node.expr, self.constants)
        self._stored: dict[Expr, Value] = {}

    def stored(self, term: Expr) -> Value:
        """The term as a tensor of its own."""
        if term not in self._stored:
            self._stored[term] = self._built(self._formula(term))
        return self._stored[term]

    def _built(self, expr: Expr) -> Value:
        read = [self.operands[term.value] for term in expr.terms() if term.op == "arg"]
        shape = ops.broadcast_shape((1,) * self.operands[0].rank, *(value.shape for value in read))
        return build_map(expr, self.operands, shape)

    def _operand(self, value: Value) -> Expr:
        if value not in self.operands:
            self.operands.append(value)
        return arg(self.operands.index(value), value.dtype)

    def _leaf(self, term: Expr) -> Expr:
        return term if term.op == "arg" or term in self.constants else self._operand(self.stored(term))

    def _formula(self, term: Expr) -> Expr:
        if term.op == "arg" or term in self.constants:
            return term
        if self._is_curve(term):
            root = self.roots[term]
            return _replaced(term, {root: self._leaf(root)})
        if term.dtype == F32 and term.op in _CHOICES:
            branches = [self._branch(operand) for operand in term.args[-2:]]
            return where(self._condition(term.args[0]), *branches) if term.op == "where" else call(term.op, *branches)
        if term.dtype == F32 and (is_affine_step(term, self.constants) or term.op in ("mul", "div")):
            return self._weighted_sum(term)
        if term.op == "cast" and term.args[0].dtype == BOOL:
            return self._operand(self._built(self._leaf(term.args[0]).cast(I8))).cast(term.dtype)
        if all(not is_float(part.dtype) for part in term.terms()):
            return term
        return call(term.op, *map(self._leaf, term.args), dtype=term.dtype)

    def _is_curve(self, term: Expr) -> bool:
        """Whether the term is best one table: a function of one value that is more than scales and clamps."""
        root = self.roots[term]
        if root is term or term.dtype != F32:
            return False
        varying = [operand for operand in term.args if operand not in self.constants]
        if is_affine_step(term, self.constants) and len(varying) == 1 and self.uses[varying[0]] > 1:
            return False  # as in 1 - z, where z is needed too
        inner = set(root.terms()) | self.constants
        return any(
            not is_affine_step(part, self.constants) and part.op not in ("min", "max")
            for part in term.terms()
            if part not in inner
        )

    def _is_inlined(self, term: Expr) -> bool:
        return term not in self.constants and self.uses[term] == 1 and not self._is_curve(term)

    def _branch(self, term: Expr) -> Expr:
        return self._formula(term) if term.op in _CHOICES and self._is_inlined(term) else self._summand(term)

    def _summand(self, term: Expr) -> Expr:
        is_sum = is_affine_step(term, self.constants) or term.op in ("mul", "div")
        return self._weighted_sum(term) if is_sum and self._is_inlined(term) else self._leaf(term)

    def _weighted_sum(self, term: Expr) -> Expr:
        if is_affine_step(term, self.constants):
            return call(term.op, *map(self._summand, term.args))
        left, right = map(self._leaf, term.args)
        return left * (right if term.op == "mul" else self._operand(self._built(1 / right)))

    def _condition(self, term: Expr) -> Expr:
        """A stored flag, or the sign of one stored value."""
        if term.op not in ("lt", "le") or term.args[0].dtype != F32 or term in self.constants:
            return self._leaf(term)
        left, right = term.args
        if literal(0, F32) in (left, right):
            return call(term.op, self._leaf(left), self._leaf(right))
        return call(term.op, self._operand(self._built(self._leaf(left) - self._leaf(right))), 0)


def _roots(expr: Expr, constants: set[Expr]) -> dict[Expr, Expr]:
    """For each term, the earliest float term that decides it, with nothing but literals."""
    roots: dict[Expr, Expr] = {}
    for term in expr.terms():
        sources = {roots[operand] for operand in term.args if operand.op != "literal"}
        (only, *others) = sources or [term]
        is_unary = not others and only.dtype == F32 and only not in constants and term.op != "quantize"
        roots[term] = only if is_unary else term
    return roots


def _replaced(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    new = dict(replacements)
    for term in expr.terms():
        if term not in new:
            new[term] = call(term.op, *(new[x] for x in term.args), dtype=term.dtype) if term.args else term
    return new[expr]
