"""Splits an epilogue into the requantisation that a routine does in registers, and the rest."""

from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array
from aot.ir.expr import Expr, arg, clamp
from aot.ir.types import I8, I32
from aot.lowering.sliding.layer import Layer
from aot.lowering.statements import Assign, Block, Element, Loop
from aot.lowering.vectors import lanes_for
from aot.targets import Target


@dataclass(frozen=True)
class Requantization:
    """`(mulhi(sum << left, multiplier) + addend) >> shift`, saturated to int8."""

    left: int
    multiplier: int | None
    """None where each channel has its own, in the stream of weights."""
    addend: int
    shift: int
    rectifies: bool
    """Whether the least result is 0."""


def split(layer: Layer) -> tuple[Requantization | None, Array | None, Layer]:
    """Also gives the channels' multipliers, and the layer with what is left of its epilogue."""
    for term in layer.epilogue.terms():
        if found := _requantization(term, layer):
            requantization, multipliers, result = found
            stand_in = arg(len(layer.extras) + 1, I8)
            rest = _replaced(layer.epilogue, term, result.substitute([stand_in]))
            if arg(0, I32) not in rest.terms():
                return requantization, multipliers, _without_unused(layer, _replaced(rest, stand_in, arg(0, I8)))
    return None, None, layer


def is_finished(layer: Layer) -> bool:
    """Whether a routine can write `y` itself, given the layer that `split` leaves."""
    return layer.epilogue.op == "arg" and layer.epilogue.value == 0 and layer.y.has_dense_rows


def finishing(layer: Layer, results: Element, places: dict[str, Element], target: Target) -> list[tuple[Loop, Block]]:
    """Loops that take one pixel's results through the epilogue. The elements are those of its first channel."""
    ordered = [results, *(places[name] for name in (*layer.extras, "y"))]
    lanes = lanes_for(layer.epilogue, target, ordered)
    whole, loops = layer.channels - layer.channels % lanes, []
    for loop in (Loop("i", whole, 0, lanes), Loop("i", layer.channels, whole)):
        *reads, write = (replace(place, index=place.index + loop.index * place.step) for place in ordered)
        loops.append((loop, Block([Assign(write, layer.epilogue, reads)], loop.step)))
    return [(loop, block) for loop, block in loops if loop.trips]


def _requantization(term: Expr, layer: Layer) -> tuple[Requantization, Array | None, Expr] | None:
    constants = []
    for op in ("min", "max", "shr", "add"):
        if term.op != op or term.dtype != I32 or term.args[1].op != "literal":
            return None
        term, constants = term.args[0], [*constants, int(term.args[1].value)]
    high, low, shift, addend = constants
    if term.op != "mulhi" or not -128 <= low <= high <= 127 or not 0 < shift < 30 or abs(addend) >= 2**29:
        return None
    (total, factor), left = term.args, 0
    if total.op == "shl" and total.args[1].op == "literal" and 0 < total.args[1].value < 32:
        total, left = total.args[0], int(total.args[1].value)
    multipliers = _per_channel(factor, layer)
    if total is not arg(0, I32) or (multipliers is None and factor.op != "literal"):
        return None
    result = arg(0, I8).cast(I32)
    found = Requantization(left, int(factor.value) if multipliers is None else None, addend, shift, low == 0)
    return found, multipliers, result if low in (-128, 0) and high == 127 else clamp(result, low, high)


def _per_channel(factor: Expr, layer: Layer) -> Array | None:
    if factor.op != "arg" or not factor.value:
        return None
    name = layer.extras[factor.value - 1]
    steps = enumerate(zip(layer.y.shape[:-1], layer.operands[name].strides, strict=False))
    varies = any(size > 1 and stride and not layer.has_own_weights(axis) for axis, (size, stride) in steps)
    found = None if varies else layer.constant(name)
    return None if found is None else np.array(found)


def _replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    def change(term: Expr) -> Expr | None:
        if term.op == "cast" and term.args[0].op == "cast" and term.args[0].dtype == I32:
            source = term.args[0].args[0]
            return source if source.dtype == term.dtype == I8 else None
        return new if term is old else None

    return expr.transform(change)


def _without_unused(layer: Layer, epilogue: Expr) -> Layer:
    used = sorted({term.value for term in epilogue.terms() if term.op == "arg"} | {0})
    dropped = {name for position, name in enumerate(layer.extras, 1) if position not in used}
    renumbered = epilogue.transform(lambda term: arg(used.index(term.value), term.dtype) if term.op == "arg" else None)
    return replace(layer, epilogue=renumbered, operands={k: v for k, v in layer.operands.items() if k not in dropped})
