"""Makes one `reduce_map` of integer reductions along the same axes and the maps round them, as in a softmax."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aot import ops
from aot.ir import Graph, Node, Shape, Value
from aot.ir.expr import Expr, arg
from aot.ir.types import is_float, is_integer, is_narrow
from aot.ops.reductions import accumulator_type
from aot.passes.rewrite import Uses, in_every_region, sweep

_MOST_NODES = 24


@dataclass(frozen=True)
class _Rows:
    shape: Shape
    reduced: Shape

    def admits(self, node: Node) -> bool:
        if not isinstance(node, ops.Map | ops.Reduce):
            return False
        if not all(is_integer(x.dtype) and not is_narrow(x.dtype) for x in node.inputs):
            return False
        formula = ops.formula_of(node)
        inner = [term for term in formula.terms() if term.op != "literal"][:-1] if formula is not None else []
        if any(is_float(term.dtype) for term in inner):  # only the last conversion leaves nothing to round
            return False
        if isinstance(node, ops.Map):
            return node.output.shape in (self.shape, self.reduced)
        return node.kind in ("add", "min", "max") and _Rows(node.inputs[0].shape, node.output.shape) == self


def fuse_reductions(graph: Graph) -> Graph:
    return in_every_region(graph, _fuse)


def _fuse(graph: Graph) -> Graph:
    positions = {node: position for position, node in enumerate(graph.nodes)}
    groups: dict[Node, tuple[_Rows, list[Node]]] = {}
    taken: set[Node] = set()
    for last in reversed(graph.nodes):
        for rows in _candidate_rows(last) if last not in taken else ():
            members = _members(last, rows, graph.uses, positions)
            if len(members) > 1 and any(isinstance(member, ops.Reduce) for member in members):
                groups[last] = rows, members
                taken.update(members)
                break
    new: dict[Value, Value] = {}

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        result = _build(*groups[old], new) if old in groups else None
        new.update(zip(old.outputs, [result] if result else node.outputs, strict=True))
        return result

    return sweep(graph, visit) if groups else graph


def _candidate_rows(last: Node) -> list[_Rows]:
    if isinstance(last, ops.Reduce):
        candidates = [_Rows(last.inputs[0].shape, last.output.shape)]
    elif isinstance(last, ops.Map):
        candidates = [_Rows(last.output.shape, x.shape) for x in last.inputs if x.made_by(ops.Map, ops.Reduce)]
    else:
        return []
    return [rows for rows in candidates if rows.shape != rows.reduced and all(rows.shape) and rows.admits(last)]


def _members(last: Node, rows: _Rows, uses: Uses, positions: Mapping[Node, int]) -> list[Node]:
    """`last`, after the nodes that only it depends on."""
    members: list[Node] = []
    readers: Counter[Value] = Counter()
    waiting = [(-positions[last], last)]
    while waiting and len(members) < _MOST_NODES:
        _, node = heapq.heappop(waiting)
        members.append(node)
        for x in dict.fromkeys(node.inputs):
            readers[x] += 1
            if x.node and readers[x] == uses[x] and rows.admits(x.node) and not _is_the_input(x, rows, uses):
                heapq.heappush(waiting, (-positions[x.node], x.node))
    return members[::-1]


def _is_the_input(x: Value, rows: _Rows, uses: Uses) -> bool:
    """Whether several passes would each compute what needs no statistic, and may as well be stored beforehand."""
    operands = x.node.inputs if x.node else ()
    return x.shape == rows.shape and uses[x] > 1 and not any(y.shape == rows.reduced and y.node for y in operands)


def _build(rows: _Rows, members: Sequence[Node], new: Mapping[Value, Value]) -> Value:
    made = {member.output for member in members}
    inputs = list(dict.fromkeys(x for member in members for x in member.inputs if x not in made))
    exprs = {x: arg(position, x.dtype) for position, x in enumerate(inputs)}
    statistics: list[ops.Statistic] = []

    def statistic(term: Expr, kind: str | None = None) -> Expr:
        statistics.append(ops.Statistic(term, kind))
        return arg(len(inputs) + len(statistics) - 1, term.dtype)

    for member in members:
        arguments = [exprs[x] for x in member.inputs]
        if isinstance(member, ops.Reduce):
            arguments[0] = statistic(arguments[0].cast(accumulator_type(member.kind, arguments[0].dtype)), member.kind)
        formula = ops.formula_of(member)
        expr = arguments[0] if formula is None else formula.substitute(arguments)
        per_row = member.output.shape == rows.reduced and formula is not None and member is not members[-1]
        exprs[member.output] = statistic(expr) if per_row else expr

    result = members[-1].output
    axes = tuple(axis for axis, size in enumerate(rows.shape) if size != rows.reduced[axis])
    with ops.standing_for(*(member.origin for member in members)):
        operands = tuple(new.get(x, x) for x in inputs)
        return ops.ReduceMap(operands, axes, tuple(statistics), exprs[result], result.shape == rows.reduced).output
