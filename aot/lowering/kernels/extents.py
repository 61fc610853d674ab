"""`corner`, `pack`, `unpack` and `insert`: copies and fills that end exactly where a size at run time says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from aot import ops
from aot.ir import Value, constant
from aot.ir.expr import arg
from aot.ir.types import type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.demands import Demand, Prefix, demand_of
from aot.lowering.program import Call, Tensor
from aot.lowering.statements import (
    Assign,
    Block,
    Element,
    For,
    Index,
    Invoke,
    LoopNest,
    Nest,
    Statement,
    element,
    loop_over,
    move,
)
from aot.lowering.tensors import merged_axes, regrouped

_MAKE_THEIR_OWN_RESULT = (ops.Map, ops.WithEpilogue, ops.Softmax, ops.Gather, ops.Unpack)


@kernel(ops.Corner)
def _corner(builder: Builder, node: ops.Corner) -> None:
    (x, fill, *_), demand = node.inputs, builder.demands.of(node.output)
    if not _axes_to_fill(demand, node.extents) or _is_disposable(builder, x):
        y = builder.tensors[node.output] = builder.read(x)
    else:
        y = builder.result(node.output)
        builder.copy(builder.read(x), builder.limited(y, builder.demands.of(x)))
    fill_past(builder, y, node.extents, demand, fill)


def _axes_to_fill(demand: Demand, extents: dict[int, Value]) -> list[int]:
    return [axis for axis, extent in extents.items() if axis not in demand or not demand[axis].is_within(extent)]


def _is_disposable(builder: Builder, x: Value) -> bool:
    """Whether it has a buffer to itself that nothing else reads."""
    layout = builder.read(x).layout
    while builder.graph.uses[x] == 1 and (view := x.made_by(ops.View)):
        x = view.inputs[0]
    if builder.graph.uses[x] != 1 or not x.made_by(*_MAKE_THEIR_OWN_RESULT) or x in builder.destinations:
        return False
    return layout.transposed(layout.memory_order).is_contiguous


def fill_past(builder: Builder, y: Tensor, extents: dict[int, Value], demand: Demand, fill: Value) -> None:
    """Fills what is needed of `y` outside its corner."""
    for axis in _axes_to_fill(demand, extents):
        first = builder.limit("first", Prefix.of(extents[axis]), y.shape[axis])
        limited, order = builder.limited(y, demand), y.layout.memory_order
        loops = [loop_over(f"i{k}", limited, k) for k in range(len(y.shape))]
        loops[axis] = replace(loops[axis], start=str(first))
        value = Element("fill", y.dtype, Index(), 0)
        store = Assign(element("y", y, [loop.index for loop in loops]), arg(0, y.dtype), [value])
        nest = Nest([loops[k] for k in order], [Block([store])])
        operands = {"fill": builder.read(fill), "y": limited}
        builder.add(Call(LoopNest([nest]), operands, label=f"fill_{type_label(y.dtype)}"), first)


def _copy_runs(loops: Sequence[For], y: Element, x: Element, count: str) -> Statement:
    """`count` elements from each of these places on. It reads and writes no others."""
    if x.step == y.step == 1:
        return Nest(loops, [Invoke("memmove", [y, x, f"(size_t)({count}) * sizeof *y"])])
    along = For("i", count)
    target, source = (replace(each, index=each.index + along.index * each.step) for each in (y, x))
    return Nest([*loops, along], [Block([move(target, source)])])


class _CornerRows(NamedTuple):
    """Loops over the rows of a corner, and where each row starts."""

    loops: list[For]
    strided: Element
    """In the backing tensor."""
    packed: Element
    """In the list of the corner's elements."""
    length: str


def _corner_rows(tensor: Tensor, *, strided: str, packed: str) -> _CornerRows:
    """For a backing tensor with its limits, given the C pointers to it and to the list."""
    operands = {strided: tensor}
    walked = regrouped(operands, merged_axes(operands, range(len(tensor.shape))) or [[]])[strided]
    *loops, along = (loop_over(f"i{axis}", walked, axis) for axis in range(len(walked.shape)))
    start = Index()
    if loops:
        row = str(loops[0].index)
        for loop in loops[1:]:
            row = f"({row} * {loop.stop} + {loop.index})"
        start = Index.of(f"{row} * {along.stop}")
    own = element(strided, walked, [loop.index for loop in loops])
    return _CornerRows(loops, own, Element(packed, tensor.dtype, start), str(along.stop))


@kernel(ops.Pack)
def _pack(builder: Builder, node: ops.Pack) -> None:
    x = builder.read(node.inputs[0])
    if node.is_packed:
        builder.tensors[node.output] = x
        return
    x = builder.limited(x, demand_of(node.extents))
    rows = _corner_rows(x, strided="x", packed="y")
    copy = _copy_runs(rows.loops, rows.packed, rows.strided, rows.length)
    builder.add(Call(LoopNest([copy]), {"x": x, "y": builder.result(node.output)}, label=f"pack_{type_label(x.dtype)}"))


@kernel(ops.Unpack)
def _unpack(builder: Builder, node: ops.Unpack) -> None:
    x, y = builder.dense(node.inputs[0]), builder.limited(builder.result(node.output), demand_of(node.extents))
    rows = _corner_rows(y, strided="y", packed="x")
    body = [_copy_runs(rows.loops, rows.strided, rows.packed, rows.length)]
    if fails := x.layout.size < y.layout.size:
        total = " * ".join(str(y.limit(axis) or size) for axis, size in enumerate(y.shape))
        body = [f"if ({total} > {x.layout.size}) return 1;", *body, "return 0;"]
    builder.add(Call(LoopNest(body), {"x": x, "y": y}, fails=fails, label=f"unpack_{type_label(y.dtype)}"))
    fill_past(builder, y, node.extents, builder.demands.of(node.output), constant(0, y.dtype))


@kernel(ops.Insert)
def _insert(builder: Builder, node: ops.Insert) -> None:
    (x, update, offset, count), axis = node.inputs, node.axis
    demand, y = builder.demands.of(node.output), builder.result(node.output)
    builder.copy(builder.read(x), builder.limited(y, builder.demands.of(x)))
    if not update.size:
        return
    first = builder.limit("first", Prefix.of(offset), y.shape[axis])
    source = builder.limited(builder.read(update), {**demand, axis: Prefix.of(count)})
    loops = [loop_over(f"i{k}", source, k) for k in range(update.rank)]
    loops[axis] = loops[axis].until(f"{y.shape[axis]} - {first}")
    *outer, along = loops
    at = [*(loop.index for loop in outer), Index()]
    moved = [index + Index.of(str(first)) if k == axis else index for k, index in enumerate(at)]
    copy = _copy_runs(outer, element("y", y, moved), element("x", source, at), str(along.stop))
    builder.add(Call(LoopNest([copy]), {"x": source, "y": y}, label=f"insert_{type_label(y.dtype)}"), first)
