"""`reduce`, `softmax`, `normalize` and `cumulate`."""

import math
from collections.abc import Sequence

from aot import ops
from aot.ir import Node
from aot.ir.expr import Expr, arg, call, where
from aot.ir.types import is_float, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.maps import map_call
from aot.lowering.program import Call
from aot.lowering.statements import Assign, Block, Element, Index
from aot.lowering.sweeps import Sweep, sweep_call
from aot.lowering.tensors import overwritable
from aot.ops.reductions import accumulator_type


class _Terms:
    """The arguments of a node's sweeps."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.x = arg(0, node.inputs[0].dtype)
        self.y = arg(len(node.inputs), node.output.dtype)

    def found(self, sweep: int, like: Expr) -> Expr:
        return arg(len(self.node.inputs) + 1 + sweep, like.dtype)

    def finished(self, plain: Expr) -> Expr:
        extras = [arg(position, value.dtype) for position, value in enumerate(self.node.inputs)][1:]
        epilogue = ops.formula_of(self.node)
        return plain if epilogue is None else epilogue.substitute([plain, *extras])


def _sweep(builder: Builder, node: Node, axes: Sequence[int], sweeps: list[Sweep], name: str) -> None:
    x = builder.read(node.inputs[0])
    extras = {f"e{k}": builder.read(value) for k, value in enumerate(node.inputs[1:], 1)}
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows)
    operands = {"x": x, **extras, "y": y}
    spread = {name: tensor.broadcast(x.shape) for name, tensor in operands.items()}
    step = sweep_call(spread, axes, sweeps, builder.target, builder.threads(x.layout.size * 8 * len(sweeps)))
    step.operands, step.label = operands, f"{name}_{type_label(x.dtype)}"
    if not isinstance(node, ops.Reduce):
        step.in_place = overwritable(spread, ["x", *extras])
    builder.add(step)


@kernel(ops.Reduce)
def _reduce(builder: Builder, node: ops.Reduce) -> None:
    terms, kind = _Terms(node), node.kind
    term = terms.x.cast(accumulator_type(kind, terms.x.dtype))
    result = Sweep(terms.finished(terms.found(0, term)), stores=True, swept=False)
    _sweep(builder, node, node.axes, [Sweep(term, kind=kind), result], f"reduce_{kind}")


@kernel(ops.Softmax)
def _softmax(builder: Builder, node: ops.Softmax) -> None:
    terms = _Terms(node)
    shifted, total = terms.x - terms.found(0, terms.x), terms.found(1, terms.x)
    sweeps = [Sweep(terms.x, kind="max")]
    if node.log:
        # The largest term, which is one, is kept out of the sum, where it would swamp small ones.
        largest, ties = call("eq", shifted, 0), total
        sweeps.append(Sweep(largest.cast(shifted.dtype), False, "add", lambda count: count - 1))
        sweeps.append(Sweep(where(largest, 0, call("exp", shifted)), False, "add", lambda t: call("log1p", t + ties)))
        sweeps.append(Sweep(shifted - terms.found(2, shifted), True))
    else:
        sweeps += [Sweep(call("exp", shifted), True, "add", lambda t: 1 / t), Sweep(terms.y * total, True)]
    _sweep(builder, node, [node.axis], sweeps, "softmax")


@kernel(ops.Normalize)
def _normalize(builder: Builder, node: ops.Normalize) -> None:
    terms, count = _Terms(node), math.prod(node.inputs[0].shape[axis] for axis in node.axes)

    def mean(total: Expr) -> Expr:
        return total / count if count & (count - 1) else total * (1 / count)

    sweeps = [Sweep(terms.x, kind="add", found=mean)] if node.center else []
    deviation = terms.x - terms.found(0, terms.x) if sweeps else terms.x
    scale = terms.found(len(sweeps), terms.x)
    sweeps.append(Sweep(deviation * deviation, False, "add", lambda t: 1 / call("sqrt", mean(t) + node.epsilon)))
    _sweep(builder, node, node.axes, [*sweeps, Sweep(terms.finished(deviation * scale), True)], "normalize")


def _around(shape: Sequence[int], axis: int) -> dict[str, int]:
    return {"outer": math.prod(shape[:axis]), "size": shape[axis], "inner": math.prod(shape[axis + 1 :])}


@kernel(ops.Reduce, when=lambda builder, node: node.kind.startswith("arg"))
def _position_of_extreme(builder: Builder, node: ops.Reduce) -> None:
    x, kind = node.inputs[0], node.kind
    plain = node if node.epilogue is None else ops.reduce(x, kind, node.axes).node
    assert plain
    operands = {"x": builder.dense(x), "y": builder.result(plain.output)}
    params = {
        **_around(x.shape, node.axes[0]),
        "beats": ">" if kind == "argmax" else "<",
        "floating": is_float(x.dtype),
    }
    builder.add(Call("extreme.c.j2", operands, params, label=f"{kind}_{type_label(x.dtype)}"))
    if node.epilogue is not None:
        inputs = [builder.read(value) for value in (plain.output, *node.inputs[1:])]
        builder.add(map_call(node.epilogue, inputs, builder.result(node.output), builder.target))


@kernel(ops.Cumulate)
def _cumulate(builder: Builder, node: ops.Cumulate) -> None:
    (x,), dtype = node.inputs, node.output.dtype
    operands = {"x": builder.dense(x), "y": builder.result(node.output)}
    sizes, at = _around(x.shape, node.axis), Index.of("at")
    places = [Element("y", dtype, at - sizes["inner"]), Element("x", dtype, at)]
    step = Block([Assign(Element("y", dtype, at), call(node.kind, arg(0, dtype), arg(1, dtype)), places)])
    label = f"cumulate_{node.kind}_{type_label(dtype)}"
    builder.add(Call("cumulate.c.j2", operands, {**sizes, "step": step}, in_place=("x",), label=label))
