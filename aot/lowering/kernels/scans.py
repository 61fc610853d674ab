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
from aot.lowering.statements import Assign, Block, Element, Index


@dataclass(frozen=True)
class _AlongOneAxis(Template):
    outer: int
    size: int
    inner: int


@dataclass(frozen=True)
class PositionOfExtreme(_AlongOneAxis):
    file = "extreme.c.j2"
    beats: str
    floating: bool


@dataclass(frozen=True)
class RunningTotal(_AlongOneAxis):
    file = "cumulate.c.j2"
    step: Block


def _around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@kernel(ops.Reduce, when=lambda builder, node: node.kind.startswith("arg"))
def _position_of_extreme(builder: Builder, node: ops.Reduce) -> None:
    x, kind = node.inputs[0], node.kind
    plain = node if node.epilogue is None else ops.reduce(x, kind, node.axes).node
    assert plain
    operands = {"x": builder.dense(x), "y": builder.result(plain.output)}
    template = PositionOfExtreme(*_around(x.shape, node.axes[0]), ">" if kind == "argmax" else "<", is_float(x.dtype))
    builder.add(Call(template, operands, label=f"{kind}_{type_label(x.dtype)}"))
    if node.epilogue is not None:
        inputs = [builder.read(value) for value in (plain.output, *node.inputs[1:])]
        builder.add(map_call(node.epilogue, inputs, builder.result(node.output), builder.target))


@kernel(ops.Cumulate)
def _cumulate(builder: Builder, node: ops.Cumulate) -> None:
    (x,), dtype = node.inputs, node.output.dtype
    operands = {"x": builder.dense(x), "y": builder.result(node.output)}
    (outer, size, inner), at = _around(x.shape, node.axis), Index.of("at")
    places = [Element("y", dtype, at - inner), Element("x", dtype, at)]
    step = Block([Assign(Element("y", dtype, at), call(node.kind, arg(0, dtype), arg(1, dtype)), places)])
    label = f"cumulate_{node.kind}_{type_label(dtype)}"
    builder.add(Call(RunningTotal(outer, size, inner, step), operands, in_place=("x",), label=label))
