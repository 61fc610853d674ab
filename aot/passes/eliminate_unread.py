"""Shrinks each value to the box of elements that is read, as when only the last time step of a sequence is."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from aot import ops
from aot.ir import Graph, Node, Shape, Value
from aot.ir.strided import Strided
from aot.passes.boxes import Box, all_of, bounding_box, restricted, within
from aot.passes.layouts import select
from aot.passes.rewrite import in_every_region

_SHRINKABLE = (ops.View, ops.Map, ops.Concat, ops.Pad, ops.Softmax, ops.Cumulate, ops.WithEpilogue)


@dataclass
class _Part:
    """How a node makes a box of its result: from which elements of its operands, and how it is built on those."""

    box: Box
    reads: list[tuple[Value, Strided]]
    build: Callable[[tuple[Value, ...]], Node] | None = None
    """Given only where attributes change too."""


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
        return select(new.get(x, x), inside)

    for node in (node for node in graph.nodes if node not in unread):
        with ops.standing_for(node.origin):
            part = parts.get(node)
            if isinstance(node, ops.View):
                results: Sequence[Value] = [read(*part.reads[0]) if part else read(node.inputs[0], node.layout)]
            elif part:
                inputs = tuple(read(*operand) for operand in part.reads)
                results = (part.build(inputs) if part.build else ops.rebuild(node, inputs)).outputs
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
        y = node.outputs[0]
        shrinks = isinstance(node, _SHRINKABLE) and y not in whole and y.size and all(x.size for x in node.inputs)
        part = _smaller(node, wanted[y]) if shrinks else None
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
    shape = node.output.shape
    box = bounding_box(shape, layouts)
    part = _part(node, box) if box != all_of(shape) else None
    if part is None or part.box == all_of(shape) or not all(within(part.box, shape, layout) for layout in layouts):
        return None
    if isinstance(node, ops.WithEpilogue):
        part.reads += [_broadcast_read(x, part.box) for x in node.inputs[len(part.reads) :]]
    return part


def _part(node: Node, box: Box) -> _Part | None:
    match node:
        case ops.View():
            return _view(node, box)
        case ops.Map():
            return _map(node, box)
        case ops.Reduce() | ops.Normalize():
            return _along_axes(node, box, node.axes)
        case ops.Softmax() | ops.Cumulate():
            return _along_axes(node, box, [node.axis])
        case ops.Concat():
            return _concat(node, box)
        case ops.Pad():
            return _pad(node, box)
        case ops.MatMul():
            return _matmul(node, box)
        case ops.Conv() | ops.Pool():
            return _windowed(node, box)
    return None


def _boxed(layout: Strided, box: Sequence[range]) -> Strided:
    for axis, part in enumerate(box):
        layout = layout.sliced(axis, part.start, len(part))
    return layout


def _read(x: Value, box: Sequence[range]) -> tuple[Value, Strided]:
    return x, _boxed(Strided.dense(x.shape), box)


def _broadcast_read(x: Value, box: Sequence[range]) -> tuple[Value, Strided]:
    return _read(x, [part if size > 1 else range(1) for part, size in zip(box, x.shape, strict=False)])


def _view(node: ops.View, box: Box) -> _Part:
    return _Part(box, [(node.inputs[0], _boxed(node.layout, box))])


def _map(node: ops.Map, box: Box) -> _Part:
    return _Part(box, [_broadcast_read(x, box) for x in node.inputs])


def _along_axes(node: Node, box: Box, axes: Sequence[int]) -> _Part:
    x = node.inputs[0]

    def widened(shape: Shape) -> Box:
        return tuple(range(shape[axis]) if axis in axes else part for axis, part in enumerate(box))

    return _Part(widened(node.output.shape), [_read(x, widened(x.shape))])


def _concat(node: ops.Concat, box: Box) -> _Part:
    axis, reads = node.axis, []
    for x, start in zip(node.inputs, accumulate((x.shape[axis] for x in node.inputs), initial=0), strict=False):
        if part := _overlap(box[axis], start, x.shape[axis]):
            reads.append(_read(x, (*box[:axis], part, *box[axis + 1 :])))
    return _Part(box, reads)


def _pad(node: ops.Pad, box: Box) -> _Part | None:
    (x, fill), starts = node.inputs, [before for before, _ in node.amounts]
    inner = [_overlap(*axis) for axis in zip(box, starts, x.shape, strict=True)]
    amounts = tuple(
        (part.start + start - outer.start, outer.stop - part.stop - start)
        for outer, part, start in zip(box, inner, starts, strict=True)
    )
    if not all(inner):
        return None
    return _Part(box, [_read(x, inner), _read(fill, ())], lambda inputs: ops.Pad(inputs, amounts))


def _overlap(wanted: range, start: int, size: int) -> range:
    """Counted from `start`."""
    return range(max(wanted.start - start, 0), min(wanted.stop - start, size))


def _matmul(node: ops.MatMul, box: Box) -> _Part:
    (x, weights, bias), (*batch, rows, columns) = node.inputs[:3], box
    depth = range(x.shape[-1])
    operands = [_broadcast_read(x, (*batch, rows, depth)), _broadcast_read(weights, (*batch, depth, columns))]
    return _Part(box, [*operands, _read(bias, [columns])])


def _windowed(node: ops.Conv | ops.Pool, box: Box) -> _Part | None:
    x, (batch, *space, channels) = node.inputs[0], box
    axes = zip(node.windows, x.shape[1:], space, strict=False)
    inputs, windows = zip(
        *(restricted(window, size, part, range(window.size)) for window, size, part in axes), strict=True
    )
    if not all(inputs):
        return None

    def build(operands: tuple[Value, ...]) -> Node:
        return replace(node, inputs=operands, windows=windows)

    if isinstance(node, ops.Pool):
        return _Part(box, [_read(x, (batch, *inputs, channels))], build)
    channels = channels if node.groups == 1 else range(node.output.shape[-1])
    reads = [_read(x, (batch, *inputs)), *(_read(operand, [channels]) for operand in node.inputs[1:3])]
    return _Part((batch, *space, channels), reads, build)
