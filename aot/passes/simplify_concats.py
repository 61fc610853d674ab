"""Merges nested concats, reads a slice from the part that holds it, and rejoins slices that were neighbours."""

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.strided import Strided
from aot.passes.boxes import MOST_PARTS, across_parts
from aot.passes.layouts import composed_view, source, without_repeats
from aot.passes.permutations import Transpose
from aot.passes.rewrite import Uses, rewrite
from aot.passes.simplify_reshapes import compose_views


def simplify_concats(graph: Graph) -> Graph:
    return rewrite(graph, _simplify, ops.View, ops.Concat)


def _simplify(node: Node, uses: Uses) -> Value | None:
    if isinstance(node, ops.View) and node.output.size:
        result = compose_views(node, uses)
        while inner := _from_part(result or node.output):
            result = inner
        return result
    if not isinstance(node, ops.Concat) or not all(part.size for part in node.inputs):
        return None
    axis, parts = node.axis, list[Value]()
    for given in node.inputs:
        for part in _parts(given, axis, uses):
            if parts and (joined := _joined(parts[-1], part, axis)):
                parts[-1] = joined
            else:
                parts.append(part)
    if len(parts) == 1:
        return parts[0]
    return _as_pad(parts, axis) or (None if tuple(parts) == node.inputs else ops.concat(parts, axis))


def _parts(x: Value, axis: int, uses: Uses) -> list[Value]:
    seen = Transpose.of(x) if source(x)[0].made_by(ops.Concat) else None
    inner = seen and seen.base.made_by(ops.Concat)
    if not seen or not inner or seen.axes[axis] != inner.axis or max(uses[x], uses[seen.base]) > 1:
        return [x]
    return [seen.applied_to(part) for part in inner.inputs if part.size] if len(inner.inputs) < MOST_PARTS else [x]


def _from_part(x: Value) -> Value | None:
    base, layout = source(x)
    node = base.made_by(ops.Concat)
    found = across_parts(node, layout) if node and layout.size < base.size else None
    return found[0][0] if found and len(found[0]) == 1 else None


def _joined(first: Value, second: Value, axis: int) -> Value | None:
    """One view for both, if the second goes on where the first ends."""
    (base, head), (other, tail) = source(first), source(second)
    if base is not other:
        return None
    stride = head.strides[axis] if head.shape[axis] > 1 else tail.offset - head.offset
    shape = (*head.shape[:axis], head.shape[axis] + tail.shape[axis], *head.shape[axis + 1 :])
    both = Strided(shape, (*head.strides[:axis], stride, *head.strides[axis + 1 :]), head.offset)
    if both.sliced(axis, head.shape[axis], tail.shape[axis]).merged() != tail.merged():
        return None
    return composed_view(base, both)


def _as_pad(parts: list[Value], axis: int) -> Value | None:
    """One value between runs of one constant, which a window may then take as its own padding."""
    variables = [k for k, part in enumerate(parts) if not part.static]
    fills = [without_repeats(part).data for part in parts if part.static] if len(variables) == 1 else []
    if not fills or any(fill is None or fill.size > 1 for fill in fills):
        return None
    if len({fill.tobytes() for fill in fills if fill is not None}) > 1:
        return None
    sizes, (position,) = [part.shape[axis] for part in parts], variables
    amounts = [(0, 0)] * parts[0].rank
    amounts[axis] = (sum(sizes[:position]), sum(sizes[position + 1 :]))
    fill = without_repeats(parts[0 if position else -1])
    return ops.pad(parts[position], amounts, composed_view(fill, Strided((), ())))
