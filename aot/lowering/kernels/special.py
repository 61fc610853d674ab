"""`suppress`, `region_pool` and `custom`."""

from dataclasses import dataclass

from aot import ops
from aot.ir.types import I32
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Call, Template
from aot.lowering.tensors import Operands
from aot.ops.special import MOST_SAMPLES


@dataclass(frozen=True)
class Suppression(Template):
    file = "suppress.c.j2"
    capacity: int
    """The most boxes that a class can keep."""


@dataclass(frozen=True)
class RegionPooling(Template):
    file = "region_pool.c.j2"
    kind: str
    most_samples: int


@dataclass(frozen=True)
class UserFunction(Template):
    file = "custom.c.j2"
    function: str
    inputs: Operands
    outputs: Operands


@kernel(ops.Suppress)
def _suppress(builder: Builder, node: ops.Suppress) -> None:
    operands = dict(zip(("boxes", "scores", "most", "overlap", "least"), map(builder.dense, node.inputs), strict=True))
    operands |= {"left": builder.temporary(I32, operands["scores"].shape[2:])}
    operands |= dict(zip(("y", "count"), map(builder.result, node.outputs), strict=True))
    builder.add(
        Call(Suppression(node.capacity), operands, writes=("y", "count"), temporaries=("left",), label="suppress")
    )


@kernel(ops.RegionPool)
def _region_pool(builder: Builder, node: ops.RegionPool) -> None:
    operands = dict(zip(("x", "images", "rows", "columns"), map(builder.dense, node.inputs), strict=True))
    operands["y"] = builder.result(node.output)
    builder.add(Call(RegionPooling(node.kind, MOST_SAMPLES), operands, fails=True, label=f"region_{node.kind}"))


@kernel(ops.Custom)
def _custom(builder: Builder, node: ops.Custom) -> None:
    inputs = {f"x{k}": builder.dense(value) for k, value in enumerate(node.inputs)}
    outputs = {f"y{k}": builder.result(value) for k, value in enumerate(node.outputs)}
    template = UserFunction(node.function, inputs, outputs)
    builder.add(Call(template, inputs | outputs, writes=tuple(outputs), fails=True, label="custom"))
