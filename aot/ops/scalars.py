"""The scalar operations. One row gives an operation its meaning in numpy and its form in C.

Every operation is defined for every operand: integers wrap, division by zero gives zero, a shift by the
width or more shifts everything out, and a cast to an integer saturates, with NaN as zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from aot.ir.types import Array, integer_range, is_float, is_integer


@dataclass(frozen=True)
class Scalar:
    """In a C form, `{f}` is a float function's suffix, `{T}` the type, `{U}` an unsigned type that is at least as
    wide as it and as `int`, and `{bits}` its width. Operands are names or literals, so a form may repeat them."""

    arity: int
    numpy: Callable[..., Any]
    floating: str | None = None
    signed: str | None = None
    unsigned: str | None = None
    """Also for bool. Defaults to the signed form."""


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """So that the result does not depend on which approximation this CPU's numpy uses."""
    return lambda *operands: function(*(np.asarray(x, np.float64) for x in operands))


def _libm(name: str, function: Callable[..., Any]) -> Scalar:
    return Scalar(1, _in_double(function), name + "{f}({0})")


def _wrapping(function: Callable[..., Any], sign: str) -> Scalar:
    return Scalar(2, function, f"{{0}} {sign} {{1}}", f"({{T}})(({{U}}){{0}} {sign} ({{U}}){{1}})")


def _plain(arity: int, function: Callable[..., Any], form: str) -> Scalar:
    return Scalar(arity, function, form, form)


def _divide(a: Array, b: Array) -> Any:
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Any:
    if is_float(a.dtype):
        return np.power(a.astype(np.float64), b.astype(np.float64))
    reciprocal = np.where(np.abs(a) == 1, np.power(a, b & 1), 0)
    return np.where(b < 0, reciprocal, np.power(a, np.maximum(b, 0)))


def _quantize(x: Array, scale: Array, zero_point: Array) -> Any:
    steps = np.nan_to_num(np.rint(x / scale).astype(np.float64))
    return np.clip(steps + zero_point.astype(np.float64), *integer_range(zero_point.dtype))


def _dequantize(x: Array, scale: Array, zero_point: Array) -> Any:
    return (x.astype(np.int64) - zero_point.astype(np.int64)).astype(scale.dtype) * scale


def _leading_zeros(x: Array) -> Any:
    bits = 8 * x.dtype.itemsize
    unsigned = x.astype(f"u{x.dtype.itemsize}")
    return sum(unsigned >> shift == 0 for shift in range(bits))


def cast_array(x: Array, dtype: np.dtype[Any]) -> Array:
    if is_float(x.dtype) and is_integer(dtype):
        low, high = integer_range(dtype)
        real = np.nan_to_num(np.trunc(x.astype(np.float64)))
        inside = np.where((real > low) & (real < high), real, 0).astype(dtype)
        return np.where(real <= low, dtype.type(low), np.where(real >= high, dtype.type(high), inside))
    return x.astype(dtype)


_NEGATE = "({T})(0 - ({U}){0})"
_SHIFTS_OUT = "({U}){1} >= {bits}"

SCALARS: dict[str, Scalar] = {
    "add": _wrapping(np.add, "+"),
    "sub": _wrapping(np.subtract, "-"),
    "mul": _wrapping(np.multiply, "*"),
    "div": Scalar(
        2,
        _divide,
        "{0} / {1}",
        f"{{1}} == 0 ? 0 : {{1}} == -1 ? {_NEGATE} : ({{T}})({{0}} / {{1}})",
        "{1} == 0 ? 0 : ({T})({0} / {1})",
    ),
    # The remainder with the dividend's sign, and the one with the divisor's.
    "fmod": Scalar(
        2,
        np.fmod,
        "fmod{f}({0}, {1})",
        "{1} == 0 || {1} == -1 ? 0 : ({T})({0} % {1})",
        "{1} == 0 ? 0 : ({T})({0} % {1})",
    ),
    "mod": Scalar(2, np.mod, "aot_mod{f}({0}, {1})", "({T})aot_modulo({0}, {1})", "{1} == 0 ? 0 : ({T})({0} % {1})"),
    "pow": Scalar(2, _power, "pow{f}({0}, {1})", "({T})aot_signed_power({0}, {1})", "({T})aot_power({0}, {1})"),
    "min": Scalar(2, np.minimum, "aot_min{f}({0}, {1})", "{0} < {1} ? {0} : {1}"),
    "max": Scalar(2, np.maximum, "aot_max{f}({0}, {1})", "{0} > {1} ? {0} : {1}"),
    "neg": Scalar(1, np.negative, "-{0}", _NEGATE),
    "abs": Scalar(1, np.abs, "fabs{f}({0})", f"{{0}} < 0 ? {_NEGATE} : {{0}}", "{0}"),
    "sign": Scalar(1, np.sign, "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}", "({T})(({0} > 0) - ({0} < 0))", "{0} > 0"),
    "floor": _libm("floor", np.floor),
    "ceil": _libm("ceil", np.ceil),
    "trunc": _libm("trunc", np.trunc),
    "round": _libm("rint", np.rint),
    "sqrt": _libm("sqrt", np.sqrt),
    "exp": _libm("exp", np.exp),
    "expm1": _libm("expm1", np.expm1),
    "log": _libm("log", np.log),
    "log1p": _libm("log1p", np.log1p),
    "sin": _libm("sin", np.sin),
    "cos": _libm("cos", np.cos),
    "tan": _libm("tan", np.tan),
    "asin": _libm("asin", np.arcsin),
    "acos": _libm("acos", np.arccos),
    "atan": _libm("atan", np.arctan),
    "sinh": _libm("sinh", np.sinh),
    "cosh": _libm("cosh", np.cosh),
    "tanh": _libm("tanh", np.tanh),
    "asinh": _libm("asinh", np.arcsinh),
    "acosh": _libm("acosh", np.arccosh),
    "atanh": _libm("atanh", np.arctanh),
    "erf": _libm("erf", np.vectorize(math.erf, otypes=[np.float64])),
    "sigmoid": Scalar(1, _in_double(lambda x: 1 / (1 + np.exp(-x))), "1 / (1 + exp{f}(-{0}))"),
    # Bitwise on integers, logical on bool.
    "and": Scalar(2, np.bitwise_and, None, "{0} & {1}"),
    "or": Scalar(2, np.bitwise_or, None, "{0} | {1}"),
    "xor": Scalar(2, np.bitwise_xor, None, "{0} ^ {1}"),
    "not": Scalar(1, np.invert, None, "({T})({0} ^ ({T})-1)"),  # compilers warn of ~ on what was a comparison
    "shl": Scalar(2, np.left_shift, None, _SHIFTS_OUT + " ? 0 : ({T})(({U}){0} << {1})"),
    "shr": Scalar(
        2,
        np.right_shift,
        None,
        "({T})({0} >> (" + _SHIFTS_OUT + " ? {bits} - 1 : {1}))",
        _SHIFTS_OUT + " ? 0 : ({T})({0} >> {1})",
    ),
    "clz": Scalar(1, _leading_zeros, None, "({T})aot_clz(({U}){0}, {bits})"),
    # The high half of the product of two int32.
    "mulhi": Scalar(2, lambda a, b: (a.astype(np.int64) * b) >> 32, None, "aot_mulhi({0}, {1})"),
    # The product of two int32 with 31 fraction bits, to the nearest. A tie goes up. They are not both -1.
    "mulq31": Scalar(2, lambda a, b: (a.astype(np.int64) * b + 2**30) >> 31, None, "aot_mulq31({0}, {1})"),
    "eq": _plain(2, np.equal, "{0} == {1}"),
    "lt": _plain(2, np.less, "{0} < {1}"),
    "le": _plain(2, np.less_equal, "{0} <= {1}"),
    "isnan": Scalar(1, np.isnan, "isnan({0}) != 0"),
    "where": _plain(3, np.where, "{0} ? {1} : {2}"),
}

CONVERSIONS: dict[str, Callable[..., Any]] = {
    "cast": lambda dtype, *operands: cast_array(operands[0], dtype),
    "bitcast": lambda dtype, *operands: operands[0].view(dtype),
    "quantize": lambda dtype, *operands: _quantize(*operands),
    "dequantize": lambda dtype, *operands: _dequantize(*operands),
}
"""Operations between types. The last two take (x, scale, zero point), with integers on the quantised side."""
