"""Turns scalar expressions into ones that a vector unit can run.

There are three kinds of vector: `aot_vf` (float32), `aot_vi` (int32, which also holds narrower integers) and
`aot_vm` (masks). A target can run an expression if runtime_c offers it a function for each operation.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from aot.intervals import expr_range
from aot.ir import DType
from aot.ir.expr import Expr, arg, call, clamp, literal, lookup, where
from aot.ir.types import BOOL, F16, F32, I32, integer_range, is_float
from aot.lowering.statements import Element
from aot.ops.requantize import expanded
from aot.targets import Target
from aot.targets.definitions import offers

_STORED = {"float32": "", "int32": "", "int16": "_i16", "uint16": "_u16", "int8": "_i8", "uint8": "_u8", "bool": "_u8"}
"""The types that lanes can hold, with the suffix of their loads and stores."""
_WIDENED = {"float16": "_f16", "bfloat16": "_bf16"}
"""Types that a load turns into float32. A store rounds to them."""
_NEVER_WRAP = {"min", "max", "min_lanes", "max_lanes", "where", "and", "or", "xor", "eq", "lt", "le", "shr"}
"""Operations whose result fits the type of their operands."""


class _ScalarOnlyError(Exception):
    pass


def vector_type(dtype: DType) -> str:
    return "aot_vf" if dtype == F32 else "aot_vm" if dtype == BOOL else "aot_vi"


def function(term: Expr) -> str:
    """The runtime function for one term of what `in_lanes` gives."""
    if term.op == "lookup":
        return f"aot_vi_lookup{_STORED[term.value.dtype.name]}"
    return f"{vector_type(term.args[-1].dtype if term.args else term.dtype)}_{term.op.replace('literal', 'splat')}"


def lookup_function(term: Expr, target: Target) -> str:
    """Some targets can hold a table of 256 entries in registers."""
    held = f"{function(term)}_256"
    return held if len(term.value.entries) == 256 and offers(target, held) else function(term)


def lookup_cost(term: Expr, lanes: int, target: Target) -> int:
    """About how many instructions it takes."""
    if lookup_function(term, target) != function(term):
        return 8
    return lanes * (1 if lanes <= 4 else 3)


def access(verb: str, place: Element) -> str:
    """The runtime function that does a `load` or a `store`."""
    kind = "aot_vf" if is_float(place.dtype) else "aot_vi"
    stored = (_STORED | _WIDENED)[place.dtype.name] + (f"x{place.depth}" if place.depth > 1 else "")
    if verb == "load" and place.step == 0:
        return f"{kind}_splat{stored}" if place.depth > 1 else f"{kind}_splat"
    if place.is_scattered:
        return f"{kind}_{'gather' if verb == 'load' else 'scatter'}{stored}"
    return f"{kind}_{verb}{stored}" if place.count is None else f"{kind}_{verb}{stored}_n"


def access_cost(place: Element, size: int, target: Target) -> int:
    """About how many instructions a vector's load or store takes, on an axis of this size."""
    if not place.is_scattered:
        return 1
    if target.is_microcontroller:  # it has instructions for this, which take a cycle a lane
        return 2
    picks = place.dtype == F32 and 0 < place.step <= 4 and offers(target, "aot_vf_gather_part")
    return 2 * place.step if picks else 2 * min(size, target.lanes) + 12


def lanes_for(expr: Expr, target: Target, places: Sequence[Element] = (), lanes: int | None = None) -> int:
    """How many elements the target can compute at once. `places` are what is read, and then what is written."""
    lifted = in_lanes(expr)
    if lifted is None or not all(map(_fits_lanes, places)):
        return 1
    if places and places[-1].step == 0 and places[-1].count != 1:
        return 1
    needs = [function(term) for term in lifted.terms() if term.op != "arg"]
    needs += [access("load", place) for place in places[:-1]] + [access("store", place) for place in places[-1:]]
    return (lanes or target.lanes) if all(offers(target, name) for name in needs) else 1


def _fits_lanes(place: Element) -> bool:
    return place.dtype.name in _STORED or (place.dtype == F16 and place.step == 1)


@lru_cache(maxsize=4096)
def in_lanes(expr: Expr, *, stored: bool = True) -> Expr | None:
    """The same values in float32, int32 and masks. A narrow result that is `stored` is cut short by the store."""
    expr = expanded(expr).transform(_without_halves)
    if _rounds_to_float16(expr):
        expr = expr.args[0]
    lifted: dict[Expr, Expr] = {}
    try:
        for term in expr.terms():
            lifted[term] = _lift(term, [lifted[operand] for operand in term.args], stored=stored and term is expr)
    except _ScalarOnlyError:
        return None
    return _as_number(lifted[expr])


def _without_halves(term: Expr) -> Expr | None:
    """Lanes hold a 16-bit float as the float32 that it is."""
    if term.op not in ("cast", "bitcast"):
        return None
    (x,) = term.args
    if term.op == "bitcast":
        is_round_trip = term.dtype == F16 and x.op == "bitcast" and x.args[0].dtype == F16
        return x.args[0] if is_round_trip else None
    if x.op == "arg" and x.dtype.name in _WIDENED:
        return arg(x.value, F32)
    return call("round_f16", x.args[0]) if _rounds_to_float16(x) else None


def _rounds_to_float16(term: Expr) -> bool:
    return term.op == "cast" and term.dtype == F16


def _as_number(x: Expr) -> Expr:
    """A mask as 0 or 1."""
    return where(x, literal(1, I32), 0) if x.dtype == BOOL else x


def _lift(term: Expr, args: list[Expr], *, stored: bool) -> Expr:
    if term.dtype.name not in _STORED:
        raise _ScalarOnlyError
    wide = term.dtype if term.dtype in (F32, BOOL) else I32
    match term.op:
        case "arg":
            return arg(term.value, I32) > 0 if wide == BOOL else arg(term.value, wide)
        case "literal":
            return literal(term.value, I32) > 0 if wide == BOOL else literal(term.value, wide)
        case "cast":
            return _cast(term, args[0], stored=stored)
        case "quantize" if term.dtype != I32:
            steps = args[0] if args[1] is literal(1, F32) else args[0] / args[1]
            return clamp(call("nearest", args[2], steps, dtype=I32), *integer_range(term.dtype))
        case "dequantize" if term.args[0].dtype != I32:
            return call("to_float", args[0] - args[2], dtype=F32) * args[1]
        case "shl" | "shr" if term.args[1].op != "literal" and term.dtype == I32:
            return call(f"{term.op}_each", *args)
        case "shl" | "shr" if term.args[1].op != "literal" or not 0 <= term.args[1].value < 8 * term.dtype.itemsize:
            raise _ScalarOnlyError
        case "min" | "max" if wide == F32 and args[1].op == "literal" and not math.isnan(args[1].value):
            return call("at_most" if term.op == "min" else "at_least", *args)
        case "bitcast" if term.dtype != term.args[0].dtype and term.dtype.itemsize == 4:
            return call("bits" if wide == I32 else "as_float", *args, dtype=wide)
        case "lookup":
            low, high = expr_range(term.args[0])
            if low < 0 or high >= len(term.value.entries):
                raise _ScalarOnlyError  # lanes that are not in use hold any index
            return lookup(term.value, args[0], I32)
        case "lanes_below":
            return call(term.op, *args, dtype=BOOL)
        case "fma" | "mla" | "dot2" | "dot4":
            return call(term.op, *args)
    result = call(term.op, *args, dtype=wide)
    return result if wide != I32 or stored or term.op in _NEVER_WRAP else _wrapped(result, term.dtype)


def _cast(term: Expr, x: Expr, *, stored: bool) -> Expr:
    if term.dtype == BOOL:
        return ~call("eq", _as_number(x), 0)
    if term.dtype == F32:
        return x if x.dtype == F32 else call("to_float", _as_number(x), dtype=F32)
    if x.dtype == F32:
        if term.dtype == I32:
            raise _ScalarOnlyError
        return _to_integer(x, *integer_range(term.dtype))
    low, high = expr_range(term.args[0])
    lowest, highest = integer_range(term.dtype)
    return _as_number(x) if stored or lowest <= low <= high <= highest else _wrapped(x, term.dtype)


def _to_integer(x: Expr, low: int, high: int) -> Expr:
    number = where(call("isnan", x), 0, x)
    return call("to_int", call("at_most", call("at_least", number, low), high), dtype=I32)


def _wrapped(x: Expr, dtype: DType) -> Expr:
    """What is left of 32-bit lanes in a narrower type."""
    spare = 32 - 8 * dtype.itemsize
    if not spare:
        return x
    return x & integer_range(dtype)[1] if dtype.kind == "u" else x << spare >> spare
