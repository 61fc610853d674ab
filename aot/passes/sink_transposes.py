"""Makes each operation work in the order that its operands have in memory, and transposes its result instead.

Convolutions and pools are channels-last between two transposes. These travel down until they meet and cancel.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul

from aot import ops
from aot.ir import Graph, Node, Shape, Value
from aot.passes.formulas import build_map, is_plain
from aot.passes.layouts import Splits, inverse, is_copy, reshaped, source, transposed, without_repeats
from aot.passes.permutations import Placement
from aot.passes.rewrite import Uses, rewrite
from aot.passes.simplify_reshapes import compose_views


def sink_transposes(graph: Graph) -> Graph:
    return rewrite(graph, sink)


def sink(node: Node, uses: Uses) -> Value | None:
    if isinstance(node, ops.View):
        return compose_views(node, uses)
    if not any(x.made_by(ops.View) for x in node.inputs) or not (is_plain(node) or _only_rescales(node)):
        return None
    if not any(y.size for y in node.outputs) or node.inputs[0].size == 0:
        return None
    match node:
        case ops.Map():
            return _through_map(node)
        case ops.Reduce(kind="argmin" | "argmax") | ops.Concat() | ops.Pad() | ops.Softmax() | ops.Cumulate():
            return _through_whole_axes(node)
        case ops.Corner():
            return _through_whole_axes(node)
        case ops.Reduce() | ops.Normalize():
            return _through_split_axes(node)
        case ops.Gather():
            return _through_gather(node)
        case ops.MatMul():
            return _through_matmul(node)
    return None


def _only_rescales(node: Node) -> bool:
    return isinstance(node, ops.Reduce) and not node.extras


def _through_map(node: ops.Map) -> Value | None:
    shape, operands = node.output.shape, [without_repeats(x) for x in node.inputs]
    whole = sorted((x for x in operands if x.shape == shape), key=is_copy)
    splits = _common_splits(shape, whole)
    operands, fine = [_split(x, splits) for x in operands], _flat(splits)
    order = _usual_order([_split(x, splits) for x in whole], len(fine))
    if order == sorted(order) and tuple(operands) == node.inputs:
        return None
    result = build_map(node.expr, [transposed(x, order) for x in operands], _permuted(fine, order))
    return reshaped(transposed(result, inverse(order)), shape)


def _through_whole_axes(node: ops.Primitive) -> Value | None:
    """Scalar operands, such as a fill, stay as they are."""
    order = _usual_order([x for x in node.inputs if x.rank], node.output.rank)
    if order == sorted(order):
        return None
    inputs = [transposed(x, order) if x.rank else x for x in node.inputs]
    return transposed(node.rearranged(inputs, order).output, inverse(order))


def _through_split_axes(node: ops.Reduce | ops.Normalize) -> Value | None:
    """These work along any number of axes, so an axis may be split into those that it has in memory."""
    (x,) = node.inputs
    splits = Placement.of(x).splits
    sources = [axis for axis, split in enumerate(splits) for _ in split]
    fine = _split(x, splits)
    order = _usual_order([fine], fine.rank)
    if order == sorted(order) and fine is x:
        return None
    result = node.rearranged([transposed(fine, order)], [sources[axis] for axis in order]).output
    return reshaped(transposed(result, inverse(order)), node.output.shape)


def _through_gather(node: ops.Gather) -> Value | None:
    (x, indices), axis = node.inputs, node.axis
    if x.rank == 1:  # a table, which is elementwise in its indices
        order = _usual_order([indices], indices.rank)
        return None if order == sorted(order) else transposed(ops.gather(x, transposed(indices, order)), inverse(order))
    order = _usual_order([x], x.rank)
    if order == sorted(order):
        return None
    result = ops.gather(transposed(x, order), reshaped(indices, [indices.size]), order.index(axis))
    return reshaped(transposed(result, inverse(order)), node.output.shape)


def _through_matmul(node: ops.MatMul) -> Value | None:
    """With one matrix of weights, all the other axes only list rows."""
    x, weights, bias = node.inputs
    if weights.size != weights.shape[-2] * weights.shape[-1]:
        return None
    splits = (*Placement.of(x).splits[:-1], x.shape[-1:])
    fine = _split(x, splits)
    order = [*(axis for axis in _usual_order([fine], fine.rank) if axis != fine.rank - 1), fine.rank - 1]
    if fine is x and order == sorted(order):
        return None
    weights = reshaped(weights, (1,) * (fine.rank - 2) + weights.shape[-2:])
    result = ops.rebuild(node, [transposed(fine, order), weights, bias]).output
    return reshaped(transposed(result, inverse(order)), node.output.shape)


def _usual_order(operands: Sequence[Value], rank: int) -> list[int]:
    """The order of axes that leaves the fewest bytes to be read out of order. Computed operands settle a tie."""
    operands = [x for x in operands if not x.static and x.size]
    operands.sort(key=lambda x: source(x)[0].node is None)
    orders = [(_order(x), x) for x in operands]
    votes: Counter[Shape] = Counter()
    for candidate in dict.fromkeys(order for order, _ in orders):
        votes[candidate] = sum(
            x.nbytes for order, x in orders if _long_axes(order, x.shape) == _long_axes(candidate, x.shape)
        )
    return list(max(votes, key=votes.__getitem__, default=range(rank)))


def _order(x: Value) -> Shape:
    """A broadcast has no order of its own."""
    return Placement.of(x).order if without_repeats(x) is x else tuple(range(x.rank))


def _long_axes(order: Sequence[int], shape: Shape) -> list[int]:
    return [axis for axis in order if shape[axis] > 1]


def _common_splits(shape: Shape, operands: Sequence[Value]) -> Splits:
    """Splits of each axis that let as many operands as possible be read in place."""
    cuts = [{1, size} for size in shape]
    for x in operands:
        for known, split in zip(cuts, Placement.of(x).splits, strict=True):
            if len(split) > 1:
                wanted = sorted({*known, *accumulate(split, mul)})
                if all(outer % inner == 0 for inner, outer in pairwise(wanted)):
                    known.update(wanted)
    return tuple(tuple(outer // inner for inner, outer in pairwise(sorted(known))) or (1,) for known in cuts)


def _split(x: Value, splits: Splits) -> Value:
    return reshaped(
        x, _flat(tuple(split if size > 1 else (1,) * len(split) for size, split in zip(x.shape, splits, strict=True)))
    )


def _flat(splits: Splits) -> Shape:
    return tuple(size for split in splits for size in split)


def _permuted(shape: Shape, order: Sequence[int]) -> Shape:
    return tuple(shape[axis] for axis in order)
