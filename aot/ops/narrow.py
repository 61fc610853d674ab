"""Conversions to and from the types that C lacks, as expressions on their bit patterns."""

import math

import ml_dtypes
import numpy as np

from aot.ir import DType
from aot.ir.expr import Expr, call, clamp, literal, where
from aot.ir.types import F32, F64, I8, I32, U8, integer_range, is_float, is_integer, is_narrow

E8M0: DType = np.dtype(ml_dtypes.float8_e8m0fnu)
"""Powers of two: no sign, no mantissa and no zero."""


def wide_type(dtype: DType) -> DType:
    """The C type that holds every value of `dtype`."""
    if not is_narrow(dtype):
        return dtype
    return F32 if is_float(dtype) else I8


def convert(x: Expr, dtype: DType, *, saturate: bool = True, round_mode: str = "up") -> Expr:
    """ONNX's Cast. `saturate` is for the 8-bit floats, and `round_mode` for float8e8m0."""
    if x.dtype == dtype or not is_narrow(dtype):
        return x.cast(dtype)
    if is_integer(dtype):
        low, high = integer_range(dtype)
        whole = x.cast(I32)
        # ONNX leaves a float out of range to ml_dtypes, which wraps it, or from 0.7 on gives zero.
        with np.errstate(invalid="ignore"):
            wraps = not is_float(x.dtype) or np.array([low - 1], F32).astype(dtype)[0] == high
        return (whole if wraps else where((whole >= low) & (whole <= high), whole, 0)).cast(dtype)
    if dtype == E8M0:
        return _power_of_two(_real(x), saturate, round_mode)
    if saturate and dtype.name.startswith("float8"):
        largest = float(ml_dtypes.finfo(dtype).max)
        return clamp(_real(x), -largest, largest).cast(dtype)
    return x.cast(dtype)


def decode(x: Expr) -> Expr:
    """The same value in `wide_type`."""
    if not is_narrow(x.dtype):
        return x
    if x.op == "literal":
        return literal(x.value, wide_type(x.dtype))
    if is_float(x.dtype):
        return _decode_float(_bits(x).cast(np.uint32), x.dtype)
    low, high = integer_range(x.dtype)
    return ((_bits(x) & (high - low)).cast(I8) ^ -low) + low


def encode(x: Expr, dtype: DType) -> Expr:
    """What the scalar operation `cast` gives, from a type that C has."""
    if not is_narrow(dtype):
        return x.cast(dtype)
    if dtype == E8M0:
        return where(x > 0, _power_of_two(_real(x), False, "nearest"), literal(np.nan, dtype))
    if is_float(dtype):
        return _from_bits(_encode_float(_real(x), dtype), dtype)
    low, high = integer_range(dtype)
    whole = clamp(x.cast(I8), low, high) if is_float(x.dtype) else x
    return _from_bits(whole.cast(U8) & (high - low), dtype)


def _real(x: Expr) -> Expr:
    return x if x.dtype == F64 else x.cast(F32)


def _bits(x: Expr) -> Expr:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    return x.args[0] if x.op == "bitcast" and x.args[0].dtype == unsigned else call("bitcast", x, dtype=unsigned)


def _from_bits(bits: Expr, dtype: DType) -> Expr:
    return call("bitcast", bits.cast(f"u{dtype.itemsize}"), dtype=dtype)


def _code(value: float, dtype: DType) -> int:
    """The bit pattern that a number rounds to. It tells what a format does about infinity, NaN and -0."""
    return int(np.float32(value).astype(dtype).view(f"u{dtype.itemsize}"))


def _decode_float(code: Expr, dtype: DType) -> Expr:
    info, single = ml_dtypes.finfo(dtype), np.finfo(F32)
    shift = single.nmant - info.nmant
    if dtype == E8M0:
        power = where(call("eq", code, 0), float(info.smallest_normal), _from_bits(code << shift, F32))
        return where(call("eq", code, _code(math.nan, dtype)), math.nan, power)
    if info.minexp == single.minexp:
        return _from_bits(code << shift, F32)
    sign, largest = 1 << (info.bits - 1), _code(float(info.max), dtype)
    size = code & (sign - 1)
    normal = _from_bits((size << shift) + ((info.minexp - single.minexp) << single.nmant), F32)
    value = where(size < (1 << info.nmant), size.cast(F32) * float(info.smallest_subnormal), normal)
    if largest < sign - 1:
        value = where(size > largest, math.nan, value)
    if np.isinf(np.float32(math.inf).astype(dtype)):
        value = where(call("eq", size, largest + 1), math.inf, value)
    value = where(call("eq", code & sign, 0), value, -value)
    return value if _code(-0.0, dtype) else where(call("eq", code, sign), math.nan, value)


def _encode_float(x: Expr, dtype: DType) -> Expr:
    """Rounds to the nearest, with ties to even."""
    info, source = ml_dtypes.finfo(dtype), np.finfo(x.dtype)
    shift, magnitude = source.nmant - info.nmant, call("abs", x)
    size = _bits(magnitude)
    code = (size + ((1 << (shift - 1)) - 1) + ((size >> shift) & 1)) >> shift
    if info.minexp != source.minexp:
        subnormal = call("round", magnitude * (1 / float(info.smallest_subnormal))).cast(code.dtype)
        normal = code - ((info.minexp - source.minexp) << info.nmant)
        code = where(magnitude < float(info.smallest_normal), subnormal, normal)
    code = call("min", code, _code(math.inf, dtype))
    signed = code | ((_bits(x) >> (source.bits - 1)) << (info.bits - 1))
    if not _code(-0.0, dtype):
        signed = where(call("eq", code, 0), code, signed)
    return where(call("isnan", x), _code(math.nan, dtype), signed)


def _power_of_two(x: Expr, saturate: bool, round_mode: str) -> Expr:
    source, largest, nan = np.finfo(x.dtype), 254, 255
    one, magnitude = 1 << source.nmant, call("abs", x)
    carry = {"up": one - 1, "nearest": one // 2, "down": 0}[round_mode]
    # Doubling makes float32's subnormals from 2^-127 up normal, so that the exponent field tells them apart.
    small = magnitude < 1
    size = _bits(where(small, call("max", magnitude, 2.0**-127) * 2, magnitude))
    code = ((size + carry) >> source.nmant) - small.cast(size.dtype) - (1 - source.minexp - 127)
    return _from_bits(where(call("isnan", x), nan, call("min", code, largest if saturate else nan)), E8M0)
