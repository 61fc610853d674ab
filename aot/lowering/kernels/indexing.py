"""`gather`, `scatter` and `sort`."""

import math
from dataclasses import dataclass, field

from aot import ops
from aot.ir import Value
from aot.ir.expr import arg, call, literal
from aot.ir.types import I32, integer_range, is_float, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Call, Template
from aot.lowering.statements import (
    Assign,
    Block,
    Element,
    For,
    Index,
    Invoke,
    Nest,
    Statement,
    element,
    loop_over,
    move,
    offset,
)
from aot.lowering.tensors import overwritable

_AT = Index.of("at")


@dataclass(frozen=True)
class _Indexed(Template):
    size: int
    """Of the axis that the indices are on."""
    wraps: bool
    """Whether an index can be negative, and so count from the end."""
    checks: bool
    """Whether one can be out of range."""
    outer: list[For]
    """Up to those over the indices."""
    index: Index
    """Of the index in hand. In C, `at` is the position that it gives."""


@dataclass(frozen=True)
class Gathering(_Indexed):
    file = "gather.c.j2"
    copy: list[Statement]
    clear: list[Statement] = field(default_factory=list)
    """In place of the copy, from the limit `stop` on."""
    is_broadcast: bool = False
    """Whether every index finds the same element."""


@dataclass(frozen=True)
class Scattering(_Indexed):
    file = "scatter.c.j2"
    update: Nest


@dataclass(frozen=True)
class HeapSort(Template):
    file = "sort.c.j2"
    rows: int
    size: int
    count: int
    descending: bool
    floating: bool


def _index_checks(indices: Value, size: int) -> tuple[bool, bool]:
    """`wraps` and `checks`, given the indices' values or else their type."""
    data = indices.data
    low, high = (int(data.min()), int(data.max())) if data is not None and data.size else integer_range(indices.dtype)
    return low < 0, low < -size or high >= size


@kernel(ops.Gather)
def _gather(builder: Builder, node: ops.Gather) -> None:
    (x, indices), axis = node.inputs, node.axis
    size = x.shape[axis]
    operands = {"x": builder.dense(x), "indices": builder.dense(indices), "y": builder.result(node.output)}
    outer, along, inner = For("i", math.prod(x.shape[:axis])), For("k", indices.size), math.prod(x.shape[axis + 1 :])
    source = Element("x", x.dtype, (outer.index * size + _AT) * inner)
    target = Element("y", x.dtype, (outer.index * indices.size + along.index) * inner)
    copy: Statement = f"y[{target.index}] = x[{source.index}];"
    if inner > 1:
        copy = Invoke("AOT_MEMCPY", [target, source, f"{inner} * sizeof *y"])
    template = Gathering(size, *_index_checks(indices, size), [outer, along], along.index, [copy])
    step = Call(template, operands, fails=template.checks, label=f"gather_{type_label(x.dtype)}")
    step.in_place = overwritable(operands, ["indices"]) if x.rank == 1 else ()
    builder.add(step)


@kernel(ops.Gather, when=lambda builder, node: builder.varies(node))
def _gather_within_limits(builder: Builder, node: ops.Gather) -> None:
    """Past its stop, the operand is all zeros and is not read."""
    (x, indices), axis = map(builder.read, node.inputs), node.axis
    y = builder.limited(builder.result(node.output), builder.demands.of(node.output))
    loops = [loop_over(f"i{k}", y, k) for k in range(len(y.shape))]
    at, inner = [loop.index for loop in loops], axis + len(indices.shape)
    target = element("y", y, at)
    copy = move(target, element("x", x, [*at[:axis], _AT, *at[inner:]]))
    clear = Assign(target, literal(0, y.dtype))
    stops = [builder.limit("stop", prefix, x.shape[axis]) for prefix in builder.demands.stops.get(node, {}).values()]
    template = Gathering(
        x.shape[axis],
        *_index_checks(node.inputs[1], x.shape[axis]),
        loops[:inner],
        offset(indices, at[axis:inner]),
        copy=[Nest(loops[inner:], [Block([copy])])],
        clear=[Nest(loops[inner:], [Block([clear])])] if stops else [],
        is_broadcast=x.strides[axis] == 0,
    )
    operands = {"x": x, "indices": indices, "y": y}
    builder.add(Call(template, operands, fails=template.checks, label=f"gather_{type_label(x.dtype)}"), *stops)


@kernel(ops.Scatter)
def _scatter(builder: Builder, node: ops.Scatter) -> None:
    x, indices, updates = node.inputs
    operands = {"indices": builder.dense(indices), "updates": builder.dense(updates), "y": builder.result(node.output)}
    builder.copy(builder.read(x), operands["y"])
    if not updates.size:
        return
    size, inner = x.shape[0], math.prod(x.shape[1:])
    along, within = For("k", indices.size), For("i", inner)
    old = Element("y", x.dtype, _AT * inner + within.index)
    new = Element("updates", x.dtype, along.index * inner + within.index)
    expr = call(node.combine, arg(0, x.dtype), arg(1, x.dtype)) if node.combine else arg(1, x.dtype)
    update = Nest([within], [Block([Assign(old, expr, [old, new])])])
    template = Scattering(size, *_index_checks(indices, size), [along], along.index, update)
    builder.add(Call(template, operands, fails=template.checks, label=f"scatter_{type_label(x.dtype)}"))


@kernel(ops.Sort)
def _sort(builder: Builder, node: ops.Sort) -> None:
    (x,), count = node.inputs, node.count
    values, positions = (builder.result(value) for value in node.outputs)
    operands = {"x": builder.dense(x), "heap": builder.temporary(I32, [count]), "y": values, "positions": positions}
    template = HeapSort(math.prod(x.shape[:-1]), x.shape[-1], count, node.descending, is_float(x.dtype))
    label = f"sort_{type_label(x.dtype)}"
    builder.add(Call(template, operands, writes=("y", "positions"), temporaries=("heap",), label=label))
