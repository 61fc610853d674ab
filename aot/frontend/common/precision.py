"""float16 and bfloat16 are types to store in. Arithmetic is in float32, and rounds only at a Cast and at an output.

Builders give their results ONNX's types. `in_float32` then takes out each rounding that `pinned` has not marked.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import DType, Graph, Node, Value, placeholder
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.types import F32, F64, HALVES, is_float, is_narrow
from aot.ops.core import translated


def widened(x: Value) -> Value:
    return ops.cast(x, F32) if is_float(x.dtype) and is_narrow(x.dtype) else x


def pinned(x: Expr) -> Expr:
    """The same number by way of its bits, which only a rounded one has."""
    return call("bitcast", call("bitcast", x, dtype=np.uint16), dtype=x.dtype) if x.dtype in HALVES else x


def in_float32(graph: Graph) -> Graph:
    """A graph with the same inputs and types of outputs."""
    if not any(_touches_halves(node) for node in graph.all_nodes()):
        return graph
    results = translated(graph, graph.inputs, _Widener().build)
    return Graph(graph.inputs, tuple(map(_rounded, results, graph.outputs)))


def _touches_halves(node: Node) -> bool:
    formula = ops.formula_of(node)
    parts = (*node.inputs, *node.outputs, *(() if formula is None else formula.terms()))
    return any(part.dtype in HALVES for part in parts)


def _rounded(value: Value, like: Value) -> Value:
    with ops.standing_for(like.node.origin if like.node else ()):
        if (pack := value.made_by(ops.Pack)) and value.dtype != like.dtype:  # what follows its elements is unspecified
            return ops.pack(ops.cast(pack.inputs[0], like.dtype), pack.extents)
        return ops.cast(value, like.dtype)


def _wide_type(dtype: DType) -> DType:
    return F32 if dtype in HALVES else dtype


class _Widener:
    """Builds nodes again. What is already rounded, such as a weight, stays narrow for as long as it is only moved."""

    def __init__(self) -> None:
        self._wide: dict[Value, Value] = {}

    def _widened(self, x: Value) -> Value:
        if x not in self._wide:
            self._wide[x] = ops.cast(x, _wide_type(x.dtype))
        return self._wide[x]

    def build(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if isinstance(node, ops.Loop):
            carried, scanned, captured = node.split(inputs[1:])
            return _with_regions(node, [inputs[0], *map(self._widened, carried), *scanned, *captured])
        if isinstance(node, ops.If):
            return _with_regions(node, inputs)
        if isinstance(node, ops.Custom):
            return ops.rebuild(node, list(map(_rounded, inputs, node.inputs))).outputs
        if _only_moves(node) and all(new.dtype == old.dtype for new, old in zip(inputs, node.inputs, strict=True)):
            return ops.rebuild(node, inputs).outputs
        if isinstance(node, ops.Map):
            return [self._map(node.expr, inputs)]
        return ops.rebuild(node, list(map(self._widened, inputs))).outputs

    def _map(self, expr: Expr, inputs: Sequence[Value]) -> Value:
        if expr.op == "bitcast" and expr.args[0].op == "arg" and inputs[0].dtype == expr.args[0].dtype:
            return ops.map_expr(expr, inputs)  # a NaN keeps its payload
        operands = list(map(self._widened, inputs))
        wide = _wide_expr(expr)
        if wide.op == "arg" and len(operands) == 1:
            return operands[0]
        is_rounded = expr.op == "bitcast" and expr.dtype in HALVES
        return ops.map_expr(wide.args[0] if is_rounded else wide, operands)


def _only_moves(node: Node) -> bool:
    is_overwrite = isinstance(node, ops.Scatter) and node.combine is None
    return is_overwrite or isinstance(node, (ops.View, ops.Gather, ops.Concat, ops.Pad, *ops.EXTENT_MOVEMENTS))


def _with_regions(node: ops.If | ops.Loop, inputs: Sequence[Value]) -> Sequence[Value]:
    """Its results are wide, and so a loop does not round between its trips."""
    regions = []
    for region in node.regions:
        pairs = zip(inputs[1:], region.inputs, strict=True)
        arguments = [placeholder(x.dtype, old.shape, old.name) for x, old in pairs]
        results = translated(region, arguments, _Widener().build)
        regions.append(Graph(tuple(arguments), tuple(ops.cast(x, _wide_type(x.dtype)) for x in results)))
    return replace(node, inputs=tuple(inputs), regions=tuple(regions)).outputs


def _wide_expr(expr: Expr) -> Expr:
    new: dict[Expr, Expr] = {}
    for term in expr.terms():
        new[term] = _wide_term(term, [new[operand] for operand in term.args])
    return new[expr]


def _wide_term(term: Expr, operands: Sequence[Expr]) -> Expr:
    dtype = _wide_type(term.dtype)
    if term.op == "arg":
        return arg(term.value, dtype)
    if term.op == "literal":
        return literal(term.value, dtype) if term.dtype in HALVES else term
    if term.op == "cast":
        return operands[0].cast(dtype)
    if term.op == "bitcast":
        return _bitcast(operands[0], term.args[0].dtype, term.dtype).cast(dtype)
    return call(term.op, *operands, dtype=dtype)


def _bitcast(x: Expr, source: DType, dtype: DType) -> Expr:
    if x.op == "bitcast" and x.args[0].dtype == dtype:
        return x.args[0]
    if source in HALVES and x.op == "cast" and x.args[0].dtype == F64:
        x = x.args[0]  # rounding twice could miss the nearest
    return call("bitcast", x.cast(source), dtype=dtype)
