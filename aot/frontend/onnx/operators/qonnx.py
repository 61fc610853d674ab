"""QONNX's quantisers, as Brevitas and QKeras export them. Floats go in, and floats on a grid come out."""

from collections.abc import Callable

import numpy as np

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.onnx.contrib import contrib
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, dequantize, literal, quantize, where
from aot.ir.types import F32, I8, U8, integer_range, is_float

_DOMAINS = ("qonnx.custom_op.general", "onnx.brevitas", "finn.custom_op.general")
_ATTRIBUTES = {"signed": 1, "narrow": 1, "rounding_mode": "ROUND"}
_ROUNDINGS: dict[str, Callable[[Expr], Expr]] = {
    "ROUND": lambda x: call("round", x),
    "HALF_EVEN": lambda x: call("round", x),
    "CEIL": lambda x: call("ceil", x),
    "FLOOR": lambda x: call("floor", x),
    "DOWN": lambda x: call("trunc", x),
    "ROUND_TO_ZERO": lambda x: call("trunc", x),
    "UP": lambda x: call("sign", x) * call("ceil", call("abs", x)),
    "HALF_UP": lambda x: call("sign", x) * call("floor", call("abs", x) + 0.5),
    "HALF_DOWN": lambda x: call("sign", x) * call("ceil", call("abs", x) - 0.5),
}


def _polarity(x: Expr) -> Expr:
    return where(x >= 0, literal(1, x.dtype), -1)


def _real(x: Value) -> Value:
    ops.require(is_float(x.dtype), f"it takes floats, not {x.dtype}")
    return widened(x)


def _from_bytes(steps: Value, scale: Value, zero_point: Value) -> Value:
    """As DequantizeLinear spells it, so that weights stay bytes and layers can compute in integers."""
    parameters = [ops.reshape(each, ()) if each.size == 1 else each for each in (scale, zero_point)]
    return ops.compute(dequantize, steps, *parameters)


def _quant(node: OnnxNode, x: Value, scale: Value, zero_point: Value, bit_width: Value) -> Value:
    mode = node["rounding_mode"].upper()
    ops.require(mode in _ROUNDINGS, f"rounding_mode is {mode!r}, and must be one of {', '.join(_ROUNDINGS)}")
    real = _real(x)
    scale, zero_point = (ops.cast(each, real.dtype) for each in (scale, zero_point))
    bits = node.constant(bit_width, "the bit width").astype(np.float64)
    ops.require(((bits >= 1) & (bits <= 64)).all(), "the bit width must be from 1 to 64")
    narrow = bool(node["narrow"])
    low = narrow - 2 ** (bits - 1) if node["signed"] else 0 * bits
    high = 2 ** (bits - 1) - 1 if node["signed"] else 2**bits - 1 - narrow
    bipolar = (bits == 1) & bool(node["signed"])
    ops.require(bipolar.all() or not bipolar.any(), "signed widths of 1 bit cannot be mixed with others")

    def level(element: Expr, step: Expr, zero: Expr, least: Expr, most: Expr) -> Expr:
        shifted = element / step + zero
        return _polarity(shifted) if bipolar.any() else _ROUNDINGS[mode](clamp(shifted, least, most))

    levels = ops.compute(level, real, scale, zero_point, constant(low, real.dtype), constant(high, real.dtype))
    byte = I8 if node["signed"] else U8
    least, most = integer_range(byte)
    zeros = node.known(zero_point)
    in_bytes = zeros is not None and np.isin(zeros, range(least, most + 1)).all() and np.isin(bits, range(9)).all()
    if zeros is None or not in_bytes or real.dtype != F32:
        return ops.cast(ops.compute(lambda n, step, zero: (n - zero) * step, levels, scale, zero_point), x.dtype)
    if mode in ("ROUND", "HALF_EVEN") and not zeros.any() and bits.size == 1 and not bipolar.any():
        steps = ops.compute(quantize, real, scale, constant(0, byte))  # the same levels, as QuantizeLinear spells them
        if (low.item(), high.item()) != (least, most):
            steps = ops.compute(lambda n: clamp(n, low.item(), high.item()), steps)
    else:
        steps = ops.cast(levels, byte)
    return ops.cast(_from_bytes(steps, scale, constant(zeros, byte)), x.dtype)


def _bipolar_quant(node: OnnxNode, x: Value, scale: Value) -> Value:
    signs = ops.compute(lambda element: _polarity(element).cast(I8), _real(x))
    return ops.cast(_from_bytes(signs, ops.cast(scale, _real(x).dtype), constant(0, I8)), x.dtype)


for _domain in _DOMAINS:
    contrib("Quant", "IntQuant", domain=_domain, attributes=_ATTRIBUTES, limits="the bit width must be constant")(
        _quant
    )
    contrib("BipolarQuant", domain=_domain)(_bipolar_quant)
