"""Makes one `map` of each group of maps whose values nothing else reads, through any views, computing nothing twice."""

from collections import defaultdict
from dataclasses import dataclass, field

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import Expr, arg
from aot.ir.strided import Strided
from aot.passes.formulas import MOST_OPERANDS, MOST_TERMS, build_map
from aot.passes.layouts import composed_view
from aot.passes.rewrite import Uses, in_every_region, sweep

_Read = tuple[Value, Strided]
"""A value, and which of its elements each element of the group's result needs."""


@dataclass(eq=False)
class _Group:
    most_terms: int
    members: dict[_Read, list[_Read]] = field(default_factory=dict)
    """The maps and views inside, from the last to the first, each with what it reads."""
    leaves: dict[_Read, None] = field(default_factory=dict)
    terms: int = 0


def fuse_maps(graph: Graph, most_terms: int = MOST_TERMS) -> Graph:
    return in_every_region(graph, lambda region: _fuse(region, most_terms))


def _fuse(graph: Graph, most_terms: int) -> Graph:
    groups = _groups(graph, most_terms)
    new: dict[Value, Value] = {}

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        group = groups.get(old)
        result = _build(old, group, new) if group else None
        new.update(zip(old.outputs, [result] if result else node.outputs, strict=True))
        return result

    return sweep(graph, visit)


def _groups(graph: Graph, most_terms: int) -> dict[Node, _Group]:
    """By their last map. Groups grow upstream, so that all the readers of a value are settled before it is."""
    groups: dict[Node, _Group] = {}
    stored = set(graph.outputs)
    readers: dict[Value, dict[_Group, dict[Strided, None]]] = defaultdict(lambda: defaultdict(dict))

    def join(group: _Group, node: Node, reads: dict[Strided, list[_Read]]) -> None:
        for layout, operands in reads.items():
            group.members[node.output, layout] = operands
            group.leaves.pop((node.output, layout), None)
            group.leaves.update(dict.fromkeys(operands))
            group.terms += _term_count(node)
            for value, needed in operands:
                readers[value][group][needed] = None

    for node in reversed(graph.nodes):
        if not isinstance(node, ops.Map | ops.View) or node.output.size == 0:
            stored.update(node.inputs)
            continue
        wanted = {group: _reads(node, list(layouts)) for group, layouts in readers[node.output].items()}
        only = next(iter(wanted)) if len(wanted) == 1 and node.output not in stored else None
        if isinstance(node, ops.View):
            if node.output in stored or not all(wanted.values()):
                stored.update(node.inputs)
            for group, reads in wanted.items():
                join(group, node, reads)
        elif only and _fits(node, only, wanted[only]):
            join(only, node, wanted[only])
        else:
            groups[node] = _Group(most_terms)
            join(groups[node], node, _reads(node, [_plain(Strided.dense(node.output.shape))]))
    return {
        node: group for node, group in groups.items() if sum(bool(x.made_by(ops.Map)) for x, _ in group.members) > 1
    }


def _reads(node: Node, layouts: list[Strided]) -> dict[Strided, list[_Read]]:
    """What the node reads to give each of these selections of its result. Nothing, if strides cannot say."""
    shape, reads = node.output.shape, dict[Strided, list[_Read]]()
    if isinstance(node, ops.View):
        own = [node.layout]
    else:
        own = [Strided.dense(x.shape).broadcast(shape) for x in node.inputs]
    for layout in layouts:
        reads[layout] = []
        for x, inner in zip(node.inputs, own, strict=True):
            composed = inner if layout.shape == shape and layout.is_contiguous else inner.then(layout)
            if composed is None:
                return {}
            reads[layout].append((x, _plain(composed)))
    return reads


def _plain(layout: Strided) -> Strided:
    """So that layouts that select the same are equal."""
    strides = tuple(stride if size > 1 else 0 for size, stride in zip(layout.shape, layout.strides, strict=True))
    return Strided(layout.shape, strides, layout.offset)


def _term_count(node: Node) -> int:
    return sum(term.op != "arg" for term in node.expr.terms()) if isinstance(node, ops.Map) else 0


def _fits(node: Node, group: _Group, reads: dict[Strided, list[_Read]]) -> bool:
    leaves = {*group.leaves, *(read for operands in reads.values() for read in operands)}
    return (
        0 < sum(layout.size for layout in reads) <= node.output.size
        and group.terms + len(reads) * _term_count(node) <= group.most_terms - MOST_OPERANDS
        and len(leaves) - len(reads) <= MOST_OPERANDS
    )


def _build(last: Node, group: _Group, new: dict[Value, Value]) -> Value:
    exprs: dict[_Read, Expr] = {read: arg(k, read[0].dtype) for k, read in enumerate(group.leaves)}
    origins = []
    for (value, layout), operands in reversed(group.members.items()):
        arguments = [exprs[read] for read in operands]
        node = value.made_by(ops.Map)
        exprs[value, layout] = node.expr.substitute(arguments) if node else arguments[0]
        if node:
            origins.append(node.origin)
    with ops.standing_for(*origins):
        leaves = [composed_view(new.get(value, value), _unrepeated(layout)) for value, layout in group.leaves]
        return build_map(exprs[next(iter(group.members))], leaves, last.output.shape)


def _unrepeated(layout: Strided) -> Strided:
    """With size 1 where the stride is 0, and there with a stride that keeps `memory_order` as it is."""
    axes, inner = [], 1
    for size, stride in zip(reversed(layout.shape), reversed(layout.strides), strict=True):
        axes.append((size, stride) if stride else (1, inner))
        inner = max(inner, abs(stride) * size)
    return Strided(tuple(size for size, _ in axes[::-1]), tuple(stride for _, stride in axes[::-1]), layout.offset)
