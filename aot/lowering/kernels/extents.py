"""`corner`, `pack`, `unpack` and `insert`: copies and fills that end exactly where a size at run time says."""

from collections.abc import Sequence
from dataclasses import replace

from aot import ops
from aot.ir import Value, constant
from aot.ir.expr import arg
from aot.ir.types import type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.demands import Demand, Reach, demand_of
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
        first = builder.limit("first", Reach.of(extents[axis]), y.shape[axis])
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


def _corner_in_order(name: str, tensor: Tensor) -> tuple[list[For], Element, Element, str]:
    """Loops over the rows of a corner, each row's start there and in the list `name`, and its length."""
    walked = regrouped({"": tensor}, merged_axes({"": tensor}, range(len(tensor.shape))) or [[]])[""]
    *loops, along = (loop_over(f"i{axis}", walked, axis) for axis in range(len(walked.shape)))
    row = "0"
    for position, loop in enumerate(loops):
        row = f"({row} * {loop.stop} + {loop.index})" if position else str(loop.index)
    listed = Element(name, tensor.dtype, Index.of(f"{row} * {along.stop}") if loops else Index())
    own = element("x" if name == "y" else "y", walked, [loop.index for loop in loops])
    return loops, own, listed, str(along.stop)


@kernel(ops.Pack)
def _pack(builder: Builder, node: ops.Pack) -> None:
    x = builder.read(node.inputs[0])
    if node.is_packed:
        builder.tensors[node.output] = x
        return
    x = builder.limited(x, demand_of(node.extents))
    loops, own, listed, count = _corner_in_order("y", x)
    operands = {"x": x, "y": builder.result(node.output)}
    builder.add(Call(LoopNest([_copy_runs(loops, listed, own, count)]), operands, label=f"pack_{type_label(x.dtype)}"))


@kernel(ops.Unpack)
def _unpack(builder: Builder, node: ops.Unpack) -> None:
    x, y = builder.dense(node.inputs[0]), builder.limited(builder.result(node.output), demand_of(node.extents))
    loops, own, listed, count = _corner_in_order("x", y)
    body = [_copy_runs(loops, own, listed, count)]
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
    first = builder.limit("first", Reach.of(offset), y.shape[axis])
    source = builder.limited(builder.read(update), {**demand, axis: Reach.of(count)})
    loops = [loop_over(f"i{k}", source, k) for k in range(update.rank)]
    loops[axis] = loops[axis].until(f"{y.shape[axis]} - {first}")
    *outer, along = loops
    at = [*(loop.index for loop in outer), Index()]
    moved = [index + Index.of(str(first)) if k == axis else index for k, index in enumerate(at)]
    copy = _copy_runs(outer, element("y", y, moved), element("x", source, at), str(along.stop))
    builder.add(Call(LoopNest([copy]), {"x": source, "y": y}, label=f"insert_{type_label(y.dtype)}"), first)
