"""`gather`, `scatter` and `sort`."""

import math

from aot import ops
from aot.ir import Value
from aot.ir.expr import arg, call
from aot.ir.types import I32, integer_range, is_float, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Call
from aot.lowering.statements import Assign, Block, Element, Index
from aot.lowering.tensors import overwritable


def _index_checks(indices: Value, size: int) -> dict[str, bool]:
    """What the C has to do about indices, given their values or else their type."""
    data = indices.data
    low, high = (int(data.min()), int(data.max())) if data is not None and data.size else integer_range(indices.dtype)
    return {"wraps": low < 0, "checks": low < -size or high >= size}


@kernel(ops.Gather)
def _gather(builder: Builder, node: ops.Gather) -> None:
    (x, indices), axis = node.inputs, node.axis
    size = x.shape[axis]
    operands = {"x": builder.dense(x), "indices": builder.dense(indices), "y": builder.result(node.output)}
    checks = _index_checks(indices, size)
    shape = {"outer": math.prod(x.shape[:axis]), "size": size, "inner": math.prod(x.shape[axis + 1 :])}
    step = Call("gather.c.j2", operands, {**shape, **checks, "count": indices.size}, fails=checks["checks"])
    step.label = f"gather_{type_label(x.dtype)}"
    step.in_place = overwritable(operands, ["indices"]) if x.rank == 1 else ()
    builder.add(step)


@kernel(ops.Scatter)
def _scatter(builder: Builder, node: ops.Scatter) -> None:
    x, indices, updates = node.inputs
    operands = {"indices": builder.dense(indices), "updates": builder.dense(updates), "y": builder.result(node.output)}
    builder.copy(builder.read(x), operands["y"])
    if not updates.size:
        return
    inner, checks = math.prod(x.shape[1:]), _index_checks(indices, x.shape[0])
    old = Element("y", x.dtype, Index.of("at") * inner + Index.of("i"))
    new = Element("updates", x.dtype, Index.of("k") * inner + Index.of("i"))
    expr = call(node.combine, arg(0, x.dtype), arg(1, x.dtype)) if node.combine else arg(1, x.dtype)
    params = {
        "size": x.shape[0],
        "inner": inner,
        "count": indices.size,
        "update": Block([Assign(old, expr, [old, new])]),
    }
    label = f"scatter_{type_label(x.dtype)}"
    builder.add(Call("scatter.c.j2", operands, params | checks, fails=checks["checks"], label=label))


@kernel(ops.Sort)
def _sort(builder: Builder, node: ops.Sort) -> None:
    (x,), count = node.inputs, node.count
    values, positions = (builder.result(value) for value in node.outputs)
    operands = {"x": builder.dense(x), "heap": builder.temporary(I32, [count]), "y": values, "positions": positions}
    params = {"rows": math.prod(x.shape[:-1]), "size": x.shape[-1], "count": count}
    params |= {"descending": node.descending, "floating": is_float(x.dtype)}
    builder.add(Call("sort.c.j2", operands, params, ("y", "positions"), ("heap",), label=f"sort_{type_label(x.dtype)}"))
