"""Splits an epilogue into the ending that a routine does in registers, and the rest."""

from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import Expr, arg, call, clamp
from aot.ir.types import F32, I8, I32
from aot.lowering.layers.layer import Layer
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


@dataclass(frozen=True)
class Rectifier:
    """`min(max(sum, 0), ceiling)`, of floats."""

    ceiling: float | None


@dataclass(frozen=True)
class Ending:
    requantization: Requantization | None = None
    multipliers: Array | None = None
    rectifier: Rectifier | None = None

    def results(self, layer: Layer) -> DType:
        return I8 if self.requantization else layer.sums


def split(layer: Layer) -> tuple[Ending, Layer]:
    """Also gives the layer with what is left of its epilogue, whose first argument is then the ending's result."""
    for term in reversed(layer.epilogue.terms()):
        if found := _rectifier(term) or _requantization(term, layer):
            ending, result = found
            stand_in = arg(len(layer.extras) + 1, ending.results(layer))
            rest = _replaced(layer.epilogue, term, result.substitute([stand_in]))
            if arg(0, layer.sums) not in rest.terms():
                return ending, with_epilogue(layer, _replaced(rest, stand_in, arg(0, stand_in.dtype)))
    return Ending(), layer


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


def _rectifier(term: Expr) -> tuple[Ending, Expr] | None:
    rectified = call("max", arg(0, F32), 0)
    if term.op == "min" and term.args[0] is rectified and term.args[1].op == "literal" and term.args[1].value > 0:
        return Ending(rectifier=Rectifier(float(term.args[1].value))), arg(0, F32)
    return (Ending(rectifier=Rectifier(None)), arg(0, F32)) if term is rectified else None


def _requantization(term: Expr, layer: Layer) -> tuple[Ending, Expr] | None:
    constants: list[int] = []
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
    return Ending(found, multipliers), result if low in (-128, 0) and high == 127 else clamp(result, low, high)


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


def with_epilogue(layer: Layer, epilogue: Expr) -> Layer:
    """Drops the operands that it does not use."""
    used = sorted({term.value for term in epilogue.terms() if term.op == "arg"} | {0})
    dropped = {name for position, name in enumerate(layer.extras, 1) if position not in used}
    renumbered = epilogue.transform(lambda term: arg(used.index(term.value), term.dtype) if term.op == "arg" else None)
    return replace(layer, epilogue=renumbered, operands={k: v for k, v in layer.operands.items() if k not in dropped})
