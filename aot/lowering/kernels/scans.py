"""`argmin`, `argmax` and `cumulate`, which go along one axis in order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aot import ops
from aot.ir.expr import arg, call
from aot.ir.types import is_float, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.maps import map_call
from aot.lowering.program import Call, Template
from aot.lowering.statements import Assign, Block, Element, For, Index, Invoke, LoopNest, Nest


@dataclass(frozen=True)
class PositionOfExtreme(Template):
    file = "extreme.c.j2"
    loops: list[For]
    size: int
    first: Index
    """Of a line in `x`."""
    along: Index
    """From there to its element `k`."""
    result: Index
    beats: str
    floating: bool


def _around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The same elements on three axes, with this one in the middle."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@kernel(ops.Reduce, when=lambda builder, node: node.kind.startswith("arg"))
def _position_of_extreme(builder: Builder, node: ops.Reduce) -> None:
    x, kind = node.inputs[0], node.kind
    plain = node if node.epilogue is None else ops.reduce(x, kind, node.axes).node
    assert plain
    operands = {"x": builder.dense(x), "y": builder.result(plain.output)}
    outer, size, inner = _around(x.shape, node.axes[0])
    before, after = For("i0", outer), For("i1", inner)
    template = PositionOfExtreme(
        loops=[before, after],
        size=size,
        first=before.index * (size * inner) + after.index,
        along=Index.of("k") * inner,
        result=before.index * inner + after.index,
        beats=">" if kind == "argmax" else "<",
        floating=is_float(x.dtype),
    )
    builder.add(Call(template, operands, label=f"{kind}_{type_label(x.dtype)}"))
    if node.epilogue is not None:
        inputs = [builder.read(value) for value in (plain.output, *node.inputs[1:])]
        builder.add(map_call(node.epilogue, inputs, builder.result(node.output), builder.target))


@kernel(ops.Cumulate)
def _cumulate(builder: Builder, node: ops.Cumulate) -> None:
    (x,), dtype = node.inputs, node.output.dtype
    operands = {"x": builder.dense(x), "y": builder.result(node.output)}
    outer, size, inner = _around(x.shape, node.axis)
    # Along the axis, the first entry is copied, and each later one is combined with the result before it.
    lines, later = For("i", outer), For("j", size * inner, inner)
    first = lines.index * (size * inner)
    at = first + later.index
    copy = Invoke("memmove", [Element("y", dtype, first), Element("x", dtype, first), inner * dtype.itemsize])
    places = [Element("y", dtype, at - inner), Element("x", dtype, at)]
    combine = Assign(Element("y", dtype, at), call(node.kind, arg(0, dtype), arg(1, dtype)), places)
    nest = Nest([lines], [copy, Nest([later], [Block([combine])])])
    builder.add(Call(LoopNest([nest]), operands, in_place=("x",), label=f"cumulate_{node.kind}_{type_label(dtype)}"))
