"""A `concat` that slides its first operand down within one buffer, as a FIFO does."""

from aot import ops
from aot.ir.types import type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.destinations import parts
from aot.lowering.program import Call
from aot.lowering.statements import Element, Index, Invoke, LoopNest
from aot.targets.definitions import offers


def _slides(builder: Builder, node: ops.Concat) -> bool:
    return builder.destinations[node.output].is_update


@kernel(ops.Concat, when=_slides)
def _slide(builder: Builder, node: ops.Concat) -> None:
    y = builder.result(node.output)
    (kept, place), *added = parts(node, y.layout)
    distance = builder.read(kept).layout.offset - place.offset
    function = "aot_copy_bytes" if offers(builder.target, "aot_copy_bytes") else "memmove"
    move = LoopNest([Invoke(function, ["y", Element("y", y.dtype, Index(distance)), kept.nbytes])])
    builder.add(Call(move, {"y": y}, label=f"slide_{type_label(y.dtype)}"))
    for part, layout in added:
        builder.copy(builder.read(part), y.seen_as(layout))
