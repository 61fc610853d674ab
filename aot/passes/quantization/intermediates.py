"""Keeps in fixed point the floats that no `quantize` rounds, such as those between the axes of a linear Resize."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from aot import ops
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import F32, I16, I32, I64
from aot.passes.quantization.affine import Affine, affine_form
from aot.passes.quantization.chains import MapChain
from aot.passes.quantization.fixed_point import HighProduct, fraction_bits, most_product_bits, spare_bits
from aot.passes.quantization.normalization import integer_normalization
from aot.passes.quantization.operands import Quantized, integers_behind
from aot.reference import elements

_DEEPEST = 16


@dataclass
class Intermediates:
    interpolates: bool = False
    """Whether a weighted sum has been found."""
    _found: dict[Value, Quantized | None] = field(default_factory=dict)
    _depth: int = 0

    def behind(self, real: Value) -> Quantized | None:
        """Integers for a float that a chain cannot inline, or that is dequantised already."""
        if real not in self._found:
            self._depth += 1
            self._found[real] = integers_behind(real) or integer_normalization(real) or self._moved(real)
            self._depth -= 1
        return self._found[real]

    def _moved(self, real: Value) -> Quantized | None:
        node = real.made_by(ops.View, ops.Gather, ops.Concat)
        if node is None or real.dtype != F32 or not real.size or self._depth > _DEEPEST:
            return None
        moved = node.inputs if isinstance(node, ops.Concat) else node.inputs[:1]
        sources = [self.behind(x) or self._weighted_sum(x) for x in moved]
        parts = [source for source in sources if source and source.is_per_tensor and source.is_known]
        if len(parts) < len(moved) or len({_encoding(part) for part in parts}) > 1:
            return None
        with ops.standing_for(node.origin):
            inputs = [*(part.integers for part in parts), *node.inputs[len(moved) :]]
            return parts[0].holding(ops.rebuild(node, inputs).output)

    def _weighted_sum(self, real: Value) -> Quantized | None:
        if not real.made_by(ops.Map) or real.static:
            return None
        chain = MapChain(real.rank, self.behind)
        expr = chain.inline(real)
        form = affine_form(chain, expr)
        scales = [term.args[1] for term in expr.terms() if term.op == "dequantize" and term.args[1].op == "literal"]
        if not form or len(form.factors) < 2 or not scales or any(term.dtype == I64 for term in form.factors):
            return None
        scale = float(scales[0].value)
        if not 2.0**-80 < scale < np.inf:
            return None
        weights = Affine({term: factor / scale for term, factor in form.factors.items()}, form.offset / scale)
        self.interpolates = True
        total, bits = _exact_sum(chain, weights) or _rounded_sum(chain, weights)
        with ops.standing_for(chain.origin):
            integers = ops.broadcast(chain.build(total, fuse=False), real.shape)
        return Quantized(integers, constant(scale * 2.0**-bits, F32), constant(0, integers.dtype))


def _encoding(x: Quantized) -> tuple[object, ...]:
    return x.integers.dtype, elements(x.scale).item(), elements(x.zero_point).item()


def _exact_sum(chain: MapChain, weights: Affine) -> tuple[Expr, int] | None:
    """With its fraction bits, if the weights have few enough, as when a size is doubled."""
    bounds = {term: chain.bounds(term) for term in weights.factors}

    def are_whole(bits: int) -> bool:
        return not any((np.ldexp(numbers, bits) % 1).any() for numbers in (weights.offset, *weights.factors.values()))

    most = fraction_bits(weights, bounds, weights.offset, I32)
    bits = next((bits for bits in range(most + 1) if are_whole(bits)), None)
    if bits is None:
        return None

    def whole(numbers: Array) -> Expr:
        return chain.constant(np.ldexp(numbers, bits), I32)

    products = [term.cast(I32) * whole(factor) for term, factor in weights.factors.items()]
    total = reduce(Expr.__add__, products, whole(weights.offset))
    return total.cast(I16 if bits <= fraction_bits(weights, bounds, weights.offset, I16) else I32), bits


def _rounded_sum(chain: MapChain, weights: Affine) -> tuple[Expr, int]:
    """With as many fraction bits as int32 has room for."""
    bounds = {term: chain.bounds(term) for term in weights.factors}
    bits = min(fraction_bits(weights, bounds, weights.offset, I32), most_product_bits(weights, bounds))
    total = chain.constant(np.rint(np.ldexp(weights.offset, bits) + len(bounds) / 2), I32)
    for term, factor in weights.factors.items():
        total = HighProduct.shifting(factor, spare_bits(bounds[term]), bits).product(chain, term.cast(I32)) + total
    return total, bits
