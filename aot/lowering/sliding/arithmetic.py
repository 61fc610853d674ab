"""The ways in which a target can sum a layer's products."""

from dataclasses import dataclass, replace

import numpy as np

from aot.ir import DType
from aot.ir.expr import Expr, arg, call
from aot.ir.types import F32, I8, I16, I32, U8, is_float
from aot.lowering.layers.layer import Layer
from aot.lowering.statements import Element, Index
from aot.lowering.vectors import access, function, in_lanes, vector_type
from aot.targets import Target
from aot.targets.definitions import offers
from aot.targets.target import DotProduct

_PIXELS_THAT_REPAY_WIDE_WEIGHTS = 32
_SCALAR_REGISTERS = 14
"""Of a target that has vectors, for a layer that cannot use them."""
_REGISTERS_IF_COMPACT = 9


@dataclass(frozen=True)
class Arithmetic:
    formulas: tuple[Expr, ...]
    """A new sum from (input, weight, sum). With two, they take the low and the high half of one stored weight."""
    weights: DType
    """How weights that are known at compile time are stored."""
    lanes: int
    registers: int
    depth: int = 1
    """Input channels that one formula takes."""
    instructions: int = 1
    """For one formula."""
    lanes_per_output: int = 1
    """Neighbouring lanes that share one output channel and split the `depth`, so that few channels fill a vector."""
    unrolled: int = 16
    """About how many formulas a loop's body should have."""
    planar: bool = False
    """Whether a vector of weights goes through its channels for one input, and then for the next."""

    @property
    def outputs(self) -> int:
        """Channels in a vector of sums."""
        return self.lanes // self.lanes_per_output

    @property
    def accumulator(self) -> DType:
        return self.formulas[0].dtype


def arithmetics_for(layer: Layer, target: Target, *, compact: bool) -> list[Arithmetic]:
    """The widest that the target offers, also with several lanes an output. `compact` keeps code and weights small."""
    floating = is_float(layer.sums)
    lanes, registers = (target.float_lanes, target.float_registers) if floating else (target.lanes, target.registers)
    vectors = []
    if lanes > 1 and layer.sums in (F32, I32, layer.x.dtype):
        vectors = [*_dot_products(layer, target, compact or target.is_microcontroller), _plain(layer, lanes, registers)]
    offered = (choice for choice in vectors if _is_offered(choice, layer, target))
    best = next(offered, None) or _plain(layer, 1, registers if lanes == 1 else _SCALAR_REGISTERS)
    if compact:
        return [replace(best, registers=min(best.registers, _REGISTERS_IF_COMPACT), unrolled=1)]
    if best.lanes > 1:
        best = replace(best, unrolled=1 if target.has_plain_vectors else target.unrolled)
    others = _with_several_lanes_an_output(best, layer)
    return [best, *(choice for choice in others if _is_offered(choice, layer, target))]


def _plain(layer: Layer, lanes: int, registers: int) -> Arithmetic:
    # Scalar sums wrap as unsigned variables. gcc 12 vectorises several signed ones wrongly if each addition casts them.
    wraps = lanes == 1 and layer.sums.kind == "i" and layer.kind != "max"
    sums = np.dtype(f"u{layer.sums.itemsize}") if wraps else layer.sums
    x, total = arg(0, layer.x.dtype).cast(layer.sums), arg(2, sums)
    if "w" not in layer.operands:
        return Arithmetic((call(layer.kind, total, x.cast(sums)),), layer.sums, lanes, registers)
    stored = layer.operands["w"].dtype
    if not is_float(sums):
        formula = call("mla", _less_fill(x, layer).cast(sums), arg(1, stored).cast(sums), total)
        return Arithmetic((formula,), stored, lanes, registers, instructions=1 if lanes == 1 else 3)
    weights = [arg(1, stored)]
    if stored.name == "int4":
        byte = arg(1, I8).cast(I32)
        nibbles = [byte << 28 >> 28, byte >> 4]
        stored, weights = I8, (nibbles if layer.depth % 2 == 0 else [byte])
    return Arithmetic(tuple(call("fma", x, w.cast(sums), total) for w in weights), stored, lanes, registers)


def _less_fill(x: Expr, layer: Layer) -> Expr:
    return x - layer.fill if layer.fill else x


def _dot_products(layer: Layer, target: Target, compact: bool) -> list[Arithmetic]:
    if layer.sums != I32 or "w" not in layer.operands or layer.constant("w") is None:
        return []
    x, w, dot = layer.x.dtype, layer.operands["w"].dtype, target.dot or DotProduct()
    # An instruction that does not accumulate needs an addition after it, and a register for its result.
    accumulates = not target.dot or bool(dot.quads)
    registers, instructions = (target.registers, 1) if accumulates else (target.registers - 1, 2)
    inputs, weights, total = (arg(position, I32) for position in range(3))

    def choice(op: str, left: Expr, stored: DType, depth: int) -> Arithmetic:
        return Arithmetic((call(op, left, weights, total),), stored, target.lanes, registers, depth, instructions)

    if layer.kind == "depthwise":
        # A product of pairs, in which the weight's other half is zero.
        fits = dot.suits_depthwise and x.itemsize == w.itemsize == 1 and not compact
        return [choice("dot2", _less_fill(arg(0, x).cast(I32), layer), I32, 1)] if fits else []
    if layer.fill or layer.x.strides[-1] != 1:
        return []
    if (x.name, w) == (dot.quads, I8) and layer.depth % 4 == 0:
        return [choice("dot4", inputs, I8, 4)]
    if x == I16 and w in (I8, U8, I16) and layer.depth % 2 == 0:
        narrow = w == I8 and (compact or layer.pixels < _PIXELS_THAT_REPAY_WIDE_WEIGHTS)
        return [replace(choice("dot2", inputs, I8 if narrow else I16, 2), planar=dot.planar)]
    return []


def _with_several_lanes_an_output(plain: Arithmetic, layer: Layer) -> list[Arithmetic]:
    packs = layer.kind == "dense" and len(plain.formulas) == 1 and layer.constant("w") is not None
    # A load for several lanes an output does not widen, so a formula's inputs must fill a lane as they lie.
    fills_lane = plain.depth * layer.x.dtype.itemsize == 4
    if not packs or not fills_lane or layer.x.strides[-1] != 1 or layer.sparse:
        return []
    counts = [n for n in (2, 4, 8, 16) if n <= plain.lanes and layer.depth % (n * plain.depth) == 0]
    return [replace(plain, lanes_per_output=count, depth=count * plain.depth) for count in counts]


def _is_offered(choice: Arithmetic, layer: Layer, target: Target) -> bool:
    if target.has_plain_vectors:
        return choice.lanes_per_output == 1
    needs = []
    for formula in map(in_lanes, choice.formulas):
        if formula is None:
            return False
        needs += [function(term) for term in formula.terms() if term.op != "arg"]
    if choice.lanes_per_output > 1:
        needs.append(f"{vector_type(layer.sums)}_add_pairs")
    step = 0 if layer.kind == "dense" else layer.x.strides[-1]
    inputs = Element("", layer.x.dtype, Index(), step, depth=choice.depth)
    weights = Element("", choice.weights, Index(), depth=choice.depth // choice.lanes_per_output)
    return all(offers(target, name) for name in [*needs, access("load", inputs), access("load", weights)])
