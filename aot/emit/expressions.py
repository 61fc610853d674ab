"""C for types, literals and single operations."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from aot.intervals.expressions import range_given
from aot.intervals.interval import Range, has_range
from aot.ir import DType
from aot.ir.expr import Expr
from aot.ir.types import BOOL, F32, F64, HALVES, I32, integer_range, is_float, is_narrow
from aot.ops.scalars import SCALARS

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "fmod": "%", "shr": ">>"}


@cache
def c_type(dtype: DType) -> str:
    """The types that C lacks are their bit patterns."""
    if dtype == BOOL or is_narrow(dtype):
        return f"uint{8 * dtype.itemsize}_t"
    return "float" if dtype == F32 else "double" if dtype == F64 else f"{dtype.name}_t"


def c_literal(value: Any, dtype: DType) -> str:
    """Reads back as exactly the same value."""
    number = np.asarray(value).astype(dtype)
    if is_narrow(dtype):
        return str(int(number.view(f"u{dtype.itemsize}")))
    if is_float(dtype):
        if np.isfinite(number):
            return str(number[()]) + "f" * (dtype == F32)
        if np.isnan(number):
            return "NAN" if dtype == F32 else "(double)NAN"
        infinity = "AOT_INFINITYF" if dtype == F32 else "AOT_INFINITY"
        return f"-{infinity}" if number < 0 else infinity
    if dtype.itemsize < 4:
        return str(int(number))
    if dtype.kind == "i" and int(number) == integer_range(dtype)[0]:
        return f"INT{8 * dtype.itemsize}_MIN"
    if dtype.itemsize == 8:
        return f"{dtype.name.upper()}_C({int(number)})"
    return f"{int(number)}{'u' * (dtype.kind == 'u')}"


@lru_cache(maxsize=4096)
def scalar_form(term: Expr) -> str:
    """A format for one operation, with `{0}`, `{1}` and `{2}` for its operands."""
    if term.op == "c_call":
        return call_form(term.value, term)
    dtype = term.args[-1].dtype
    bits = 8 * dtype.itemsize
    fields = {"f": "f" * (dtype == F32), "T": c_type(dtype), "U": f"uint{max(bits, 32)}_t", "bits": bits}
    return _form(term, dtype).format("{0}", "{1}", "{2}", **fields)


@lru_cache(maxsize=4096)
def plain_forms(expr: Expr) -> dict[Expr, str]:
    """For the int32 terms that need no cast or guard, as their operands' ranges rule out what C leaves undefined."""
    ranges: dict[Expr, Range] = {}
    forms = {}
    for term in expr.terms():
        if not has_range(term.dtype):
            continue
        ranges[term] = range_given([term], {operand: ranges[operand] for operand in term.args if operand in ranges})
        if term.dtype == I32 and term.op in _OPERATORS and _is_defined(term.op, ranges[term], ranges[term.args[1]]):
            forms[term] = f"{{0}} {_OPERATORS[term.op]} {{1}}"
    return forms


def _is_defined(op: str, result: Range, right: Range) -> bool:
    low, high = right
    if op in ("div", "fmod"):
        return low > 0
    if op == "shr":
        return low >= 0 and high < 32
    return result != integer_range(I32)  # which is the range of all that may overflow


def call_form(function: str, term: Expr) -> str:
    return f"{function}({', '.join(f'{{{position}}}' for position in range(len(term.args)))})"


def _form(term: Expr, dtype: DType) -> str:
    last = term.args[-1]
    match term.op:
        case "cast":
            return _cast(dtype, term.dtype)
        case "bitcast":
            return _bitcast(dtype, term.dtype)
        case "quantize":
            low, high = integer_range(term.dtype)
            if term.args[0].dtype == F32 and dtype.itemsize < 4:
                return f"({{T}})aot_quantizef({{0}} / {{1}}, {{2}}, {low}, {high})"
            return f"({{T}})aot_quantize((double)({{0}} / {{1}}), (double){{2}}, {low}.0, {high}.0)"
        case "dequantize":
            return f"({c_type(term.dtype)})((int{32 if dtype.itemsize < 4 else 64}_t){{0}} - {{2}}) * {{1}}"
        case "lookup":
            return f"{term.value.pointer}[{{0}}]"
        case "fma":
            return "aot_fma{f}({0}, {1}, {2})"
        case "div" | "fmod" if not is_float(dtype) and last.op == "literal" and int(last.value) not in (0, -1):
            return f"({{T}})({{0}} {_OPERATORS[term.op]} {{1}})"
        case "mod" if dtype.kind == "u" and last.op == "literal" and last.value:
            return "({T})({0} % {1})"
        case "div" if dtype == I32:
            return "aot_divide({0}, {1})"
        case "mla":
            return "({T})(({U}){0} * ({U}){1} + ({U}){2})"
        case "not" if dtype == BOOL:
            return "!{0}"
        case "min" | "max" if is_float(dtype) and last.op == "literal" and not np.isnan(last.value):
            return "{0} > {1} ? {1} : {0}" if term.op == "min" else "{0} < {1} ? {1} : {0}"
        case "shl" | "shr" if last.op == "literal" and 0 <= last.value < 8 * dtype.itemsize:
            return "({T})(({U}){0} << {1})" if term.op == "shl" else "{0} >> {1}"
    row = SCALARS[term.op]
    form = row.floating if is_float(dtype) else row.signed if dtype.kind == "i" else row.unsigned or row.signed
    assert form, "the shape rule of `map` has checked the types"
    return form


def _cast(source: DType, dtype: DType) -> str:
    if dtype == BOOL:
        return "{0} != 0"
    # `eliminate_data_type` leaves these only to and from float32.
    if source in HALVES:
        return f"aot_from_{source.name}({{0}})"
    if dtype in HALVES:
        return f"aot_to_{dtype.name}({{0}})"
    if not is_float(source) or is_float(dtype):
        return f"({c_type(dtype)}){{0}}"
    # The comparisons are exact, as `low` and `high + 1` are powers of two.
    low, high = integer_range(dtype)
    inside = f"{{0}} > {c_literal(low, source)} ? ({c_type(dtype)}){{0}} : isnan({{0}}) ? 0 : {c_literal(low, dtype)}"
    return f"{{0}} >= {c_literal(float(high + 1), source)} ? {c_literal(high, dtype)} : {inside}"


def _bitcast(source: DType, dtype: DType) -> str:
    if source in (F32, F64):
        return f"({c_type(dtype)})aot_bits{{f}}({{0}})"
    if dtype in (F32, F64):
        return f"aot_from_bits{'f' * (dtype == F32)}(({{U}}){{0}})"
    return f"({c_type(dtype)}){{0}}"


def draws_warning(term: Expr) -> bool:
    """Whether a compiler could see that a test in the operation always comes out the same, and say so."""
    if (
        term.op in ("fma", "mla", "add", "sub", "mul", "mulhi", "mulq31", "c_call", "quantize", "dequantize")
        or len(term.args) < 2
    ):
        return False
    literals = [operand.value for operand in term.args if operand.op == "literal"]
    dtype = term.args[-1].dtype
    plain = is_float(dtype) or (dtype == I32 and all(abs(int(value)) < 2**31 - 1 for value in literals))
    return bool(literals) and (not plain or term.op in ("div", "mod", "fmod", "shl", "shr")) and _tests(term)


def _tests(term: Expr) -> bool:
    return term.op in ("eq", "lt", "le") or (
        term.op != "where" and not is_float(term.dtype) and "?" in scalar_form(term)
    )
