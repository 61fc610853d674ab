"""Instruction selection: replaces patterns of operations with the functions that runtime_c has for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from aot.intervals import expr_range
from aot.ir.expr import Expr, c_call, call, clamp, literal
from aot.ir.types import F32, I32, integer_range, is_integer
from aot.lowering.division import split_reciprocal
from aot.lowering.vectors import in_lanes, vector_type
from aot.ops.requantize import expanded
from aot.targets import Target
from aot.targets.definitions import offers

_FUNCTIONS = {name: name for name in ("exp", "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "sqrt")} | {
    "abs": "fabs"
}
_NARROWINGS = {"narrow8": "AOT_VI_NARROW_I8", "narrow16": "AOT_VI_NARROW_I16"}
_IN_EITHER_ORDER = {"add", "mul", "min", "max", "fma", "mla"}
_IN_ORDER = {"sub", "div", "at_least", "at_most"}
"""Operations of which a target may have a form whose second operand is a scalar."""
_LARGEST_IMMEDIATE = 4095
_Rule = Callable[[Expr], Expr | None]


@lru_cache(maxsize=4096)
def in_scalars(expr: Expr, target: Target, invariant: frozenset[int], *, inlines: bool) -> Expr:
    """`invariant` are the arguments that are read ahead of the loop."""
    idioms = _ScalarIdioms(target, invariant, inlines)
    rules = (
        _without_round_trip,
        _with_one_shift,
        idioms.quantization,
        idioms.saturation,
        idioms.multiply_add,
        idioms.doubling_product,
        idioms.function,
    )
    return _rewritten(expanded(expr), rules)


@lru_cache(maxsize=4096)
def in_vectors(expr: Expr, target: Target, uniform: frozenset[int], *, stored: bool) -> Expr:
    """`uniform` are the arguments that are the same in all lanes, and `stored` says that the result goes to memory."""
    if offers(target, "aot_vf_quotient"):
        expr = expr.transform(_without_division)
    if stored and offers(target, _NARROWINGS["narrow8"]):
        expr = _narrowed(expanded(expr).transform(_with_one_shift))
    lifted = in_lanes(expr, stored=stored)
    assert lifted is not None, "lowering asks for vectors only where they can be had"
    idioms = _VectorIdioms(target, uniform)
    return _rewritten(lifted, (idioms.narrowing, idioms.steps, idioms.multiply_add, idioms.scalar_operand))


def _rewritten(expr: Expr, rules: Sequence[_Rule]) -> Expr:
    for rule in rules:
        expr = expr.transform(rule)
    return expr


def _without_round_trip(term: Expr) -> Expr | None:
    """Compilers cannot see that what assembly has saturated survives a cast."""
    if term.op != "cast" or term.args[0].op != "cast":
        return None
    narrow, x = term.args[0], term.args[0].args[0]
    if not (is_integer(narrow.dtype) and is_integer(x.dtype) and x.op in ("min", "max")):
        return None
    (low, high), (least, most) = expr_range(x), integer_range(narrow.dtype)
    return x.cast(term.dtype) if least <= low and high <= most else None


def _with_literal(term: Expr, op: str) -> tuple[Expr, int] | None:
    """The operands of an int32 operation whose second one is a number."""
    matches = term.op == op and term.dtype == I32 and term.args[1].op == "literal"
    return (term.args[0], int(term.args[1].value)) if matches else None


def _with_one_shift(term: Expr) -> Expr | None:
    """Moves additions ahead of a right shift and joins shifts, as in rounding twice, where nothing can overflow."""
    if (outer := _with_literal(term, "shr")) and (inner := _with_literal(outer[0], "shr")):
        return inner[0] >> (inner[1] + outer[1]) if min(inner[1], outer[1]) >= 0 and inner[1] + outer[1] < 32 else None
    outer = _with_literal(term, "add")
    inner = _with_literal(outer[0], "shr") if outer else None
    if not outer or not inner or not 0 <= inner[1] < 32:
        return None
    (x, shift), addend = inner, outer[1] << inner[1]
    (low, high), (least, most) = expr_range(x), integer_range(I32)
    if low + addend < least or high + addend > most:
        return None
    x, earlier = _with_literal(x, "add") or (x, 0)
    return (x + (earlier + addend)) >> shift


def _is_narrow_quantization(term: Expr) -> bool:
    return term.op == "quantize" and term.args[0].dtype == F32 and term.dtype.itemsize < 4


def _without_division(term: Expr) -> Expr | None:
    if not _is_narrow_quantization(term) or term.args[1].op != "literal" or term.args[1].value == 1:
        return None
    x, scale, zero_point = term.args
    parts = split_reciprocal(float(scale.value), 256**term.dtype.itemsize)
    if parts is None:
        return None
    return call("quantize", call("quotient", x, *(literal(part, F32) for part in parts)), literal(1, F32), zero_point)


def _saturated(term: Expr) -> tuple[Expr, int, int, int] | None:
    """Of a clamp up to the top of int8 or int16: what is shifted right, by how much, the bits, and the lower limit."""
    if term.op != "min" or term.dtype != I32 or term.args[0].op != "max":
        return None
    (x, low), high = term.args[0].args, term.args[1]
    bits = {literal(127, I32): 8, literal(32767, I32): 16}.get(high)
    if not bits or low.op != "literal" or not -high.value - 1 <= low.value <= high.value:
        return None
    if x.op == "shr" and x.args[1].op == "literal" and 0 < x.args[1].value < 32:
        return x.args[0], int(x.args[1].value), bits, int(low.value)
    return x, 0, bits, int(low.value)


def _narrowed(result: Expr) -> Expr:
    """Saturates a stored result with narrowing shifts. They round, so their halves come off the addend."""
    found = _saturated(result.args[0]) if result.op == "cast" else None
    if not found:
        return result
    x, shift, bits, low = found
    if result.dtype != f"int{bits}" or low != -(1 << (bits - 1)):
        return result
    halves = (1 << shift >> 1) + (1 << 15 if shift > 16 else 0)
    has_addend = x.op == "add" and x.args[1].op == "literal"
    if has_addend and shift <= 32 - bits and expr_range(x)[0] - halves >= integer_range(I32)[0]:
        return call(f"narrow{bits}", x.args[0] + (int(x.args[1].value) - halves), shift)
    return call(f"narrow{bits}", x >> shift if shift else x, 0)


def _both_ways(term: Expr) -> list[tuple[Expr, Expr]]:
    left, right = term.args
    return [(left, right), (right, left)]


@dataclass(frozen=True)
class _ScalarIdioms:
    target: Target
    invariant: frozenset[int]
    inlines: bool

    def function(self, term: Expr) -> Expr | None:
        if term.op not in _FUNCTIONS or term.dtype != F32:
            return None
        names = [f"aot_{prefix}{_FUNCTIONS[term.op]}f" for prefix in (("inline_", "") if self.inlines else ("",))]
        return next((c_call(name, *term.args) for name in names if offers(self.target, name)), None)

    def quantization(self, term: Expr) -> Expr | None:
        if not _is_narrow_quantization(term) or not offers(self.target, "aot_nearestf"):
            return None
        x, scale, zero_point = term.transform(_without_division).args
        if x.op == "quotient":
            x = c_call("aot_quotientf", *x.args)
        if term.dtype.itemsize == 1 and scale.op == "arg" and scale.value in self.invariant:
            whole = c_call("aot_nearest_quotientf", zero_point.cast(I32), x, scale, dtype=I32) >> 16
        else:
            steps = x if scale is literal(1, F32) else x / scale
            whole = c_call("aot_nearestf", zero_point.cast(I32), steps, dtype=I32)
        return clamp(whole, *integer_range(term.dtype)).cast(term.dtype)

    def saturation(self, term: Expr) -> Expr | None:
        found = _saturated(term)
        if not found or not offers(self.target, "AOT_SHIFT_AND_SATURATE"):
            return None
        x, shift, bits, low = found
        if shift:
            result = c_call("AOT_SHIFT_AND_SATURATE", x, literal(shift, I32), literal(bits, I32))
        else:
            result = c_call("AOT_SATURATE", x, literal(bits, I32))
        return result if low == -(1 << (bits - 1)) else call("max", result, low)

    def doubling_product(self, term: Expr) -> Expr | None:
        """Twice a multiplier of a half or more wraps round by 2^32, and adding the other factor makes up for that."""
        found = _with_literal(term, "mulq31")
        if not found or found[1] < 0 or not offers(self.target, "aot_rounded_mulhi_add"):
            return None
        x, multiplier = found
        return c_call(
            "aot_rounded_mulhi_add", x, literal(2 * multiplier, I32), x if multiplier >= 2**30 else literal(0, I32)
        )

    def multiply_add(self, term: Expr) -> Expr | None:
        """A sum of products becomes a chain, which starts at whatever is not a product."""
        if term.op != "add" or term.dtype != I32:
            return None
        for product, rest in _both_ways(term):
            if product.op == "c_call" and product.value in ("aot_mul_add", "aot_mulhi_add") and rest.op == "literal":
                start = product.args[2] + rest
                return c_call(product.value, *product.args[:2], self._chained(start))
        for product, rest in _both_ways(term):
            name = f"aot_{product.op}_add"
            large = any(x.op == "literal" and abs(int(x.value)) > _LARGEST_IMMEDIATE for x in (*product.args, rest))
            if (product.op == "mulhi" or (product.op == "mul" and large)) and offers(self.target, name):
                return c_call(name, *product.args, rest)
        return None

    def _chained(self, total: Expr) -> Expr:
        found = self.multiply_add(total)
        return total if found is None else found


@dataclass(frozen=True)
class _VectorIdioms:
    target: Target
    uniform: frozenset[int]

    def _is_uniform(self, term: Expr) -> bool:
        return term.op == "literal" or (term.op == "arg" and term.value in self.uniform)

    def _by_scalar(self, name: str, x: Expr, y: Expr, *rest: Expr) -> Expr | None:
        function = f"{vector_type(x.dtype)}_{name}_by"
        if not self._is_uniform(y) or self._is_uniform(x) or not offers(self.target, function):
            return None
        return c_call(function, x, call("scalar", y), *rest)

    def narrowing(self, term: Expr) -> Expr | None:
        if term.op not in _NARROWINGS:
            return None
        return c_call(_NARROWINGS[term.op], term.args[0], call("scalar", term.args[1]))

    def steps(self, term: Expr) -> Expr | None:
        if term.op != "nearest" or term.args[1].op != "div":
            return None
        steps = self._by_scalar("steps", *term.args[1].args)
        return None if steps is None else call("nearest", term.args[0], steps, dtype=I32)

    def multiply_add(self, term: Expr) -> Expr | None:
        if term.op != "add" or term.dtype != I32:
            return None
        products = [pair for pair in _both_ways(term) if pair[0].op == "mul" and not self._is_uniform(pair[1])]
        found = (self._by_scalar("mla", *factors, rest) for mul, rest in products for factors in _both_ways(mul))
        return next((each for each in found if each is not None), None)

    def scalar_operand(self, term: Expr) -> Expr | None:
        if term.op not in _IN_EITHER_ORDER | _IN_ORDER or (term.op == "mla" and self.target.is_microcontroller):
            return None
        a, b, *rest = term.args
        orders = [(a, b), (b, a)] if term.op in _IN_EITHER_ORDER else [(a, b)]
        found = (self._by_scalar(term.op, *pair, *rest) for pair in orders)
        return next((each for each in found if each is not None), None)
