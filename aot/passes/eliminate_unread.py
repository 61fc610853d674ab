"""Shrinks each value to the box of elements that is read, as when only the last time step of a sequence is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.strided import Strided
from aot.ir.window import Window
from aot.passes.boxes import Box, all_of, bounding_box, boxed, needs, within
from aot.passes.layouts import composed_view
from aot.passes.rewrite import in_every_region


@dataclass
class _Part:
    """How a node makes a box of its result: from which elements of its operands, and with which windows over those."""

    box: Box
    reads: list[tuple[Value, Strided]]
    windows: dict[int, Window]


def eliminate_unread(graph: Graph) -> Graph:
    return in_every_region(graph, _shrink)


def _shrink(graph: Graph) -> Graph:
    parts, unread = _parts(graph)
    if not parts:
        return graph
    new: dict[Value, Value] = {}

    def read(x: Value, layout: Strided) -> Value:
        inside = within(parts[x.node].box, x.shape, layout) if x.node in parts else layout
        assert inside is not None
        return composed_view(new.get(x, x), inside)

    for node in (node for node in graph.nodes if node not in unread):
        with ops.standing_for(node.origin):
            part = parts.get(node)
            if isinstance(node, ops.View):
                results: Sequence[Value] = [read(*part.reads[0]) if part else read(node.inputs[0], node.layout)]
            elif part and isinstance(node, ops.Primitive):
                results = node.resized([read(*operand) for operand in part.reads], part.windows).outputs
            else:
                results = ops.rebuild(node, [new.get(x, x) for x in node.inputs]).outputs
        for old, result in zip(node.outputs, results, strict=True):
            new[old] = result
            result.name = result.name or (old.name if result.node and not part else "")
    return Graph(graph.inputs, tuple(new.get(x, x) for x in graph.outputs))


def _parts(graph: Graph) -> tuple[dict[Node, _Part], set[Node]]:
    """The nodes that can do less, and those that are then not needed at all. Readers are settled first."""
    parts, unread = dict[Node, _Part](), set[Node]()
    whole, wanted = set(graph.outputs), defaultdict[Value, list[Strided]](list)
    for node in reversed(graph.nodes):
        if not any(y in whole or y in wanted for y in node.outputs):
            unread.add(node)
            continue
        shrinks = len(node.outputs) == 1 and node.output not in whole
        part = _smaller(node, wanted[node.output]) if shrinks else None
        if part:
            parts[node] = part
            reads = part.reads
        elif isinstance(node, ops.View):
            reads = [(node.inputs[0], node.layout)]
        else:
            whole.update(node.inputs)
            continue
        for x, layout in reads:
            wanted[x].append(layout)
            if layout.size == 0 or layout.size >= x.size:
                whole.add(x)
    return parts, unread


def _smaller(node: Node, layouts: list[Strided]) -> _Part | None:
    """A node that checks indices keeps them all, so that a wrong one still fails the run."""
    if not isinstance(node, ops.Primitive) or node.checks_indices:
        return None
    if not all(x.size for x in (*node.inputs, node.output)):
        return None
    shape = node.output.shape
    box = bounding_box(shape, layouts)
    part = _part(node, box) if box != all_of(shape) else None
    if part is None or part.box == all_of(shape) or not all(within(part.box, shape, layout) for layout in layouts):
        return None
    return part


def _part(node: ops.Primitive, box: Box) -> _Part | None:
    if isinstance(node, ops.View):  # its strides say exactly which elements it takes
        return _Part(box, [(node.inputs[0], boxed(node.layout, box))], {})
    needed = needs(node, box)
    operands = zip(node.inputs, needed.inputs, strict=True)
    reads = [(x, boxed(Strided.dense(x.shape), part)) for x, part in operands if all(part)]
    if len(reads) < len(node.inputs) and not isinstance(node, ops.Concat):
        return None  # the box holds padding alone
    return _Part(needed.result, reads, needed.windows)
