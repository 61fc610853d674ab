"""ONNX's quantised operators. Most are imported as dequantise, float operator, quantise, which a pass makes integer."""

from collections.abc import Callable, Mapping

from aot import ops
from aot.frontend.common.values import positions
from aot.frontend.onnx.operators.linear import multiply_matrices
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.windows import convolve
from aot.ir import DType, Value, constant
from aot.ir.expr import Expr, call, dequantize, quantize, where
from aot.ir.types import BOOL, F32, I8, I16, I32, U8, is_float, is_integer
from aot.ops.narrow import convert
from aot.ops.reductions import neutral
from aot.rounding import ceil_div


def _with_parameters(
    node: OnnxNode, formula: Callable[..., Expr], x: Value, parameters: list[Value], axis: int, block: int = 0
) -> Value:
    """Applies formula(element, scale, zero point), whose parameters are per tensor, per axis or per block."""
    if all(parameter.size == 1 for parameter in parameters):
        return ops.compute(formula, x, *(ops.reshape(parameter, ()) for parameter in parameters))
    axis = node.axis(axis, x.rank)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if block < 0:
        raise node.error(f"the block size {block} is negative")
    wanted = (*before, ceil_div(length, block), *after) if block else (length,)
    for parameter in parameters:
        if parameter.size != 1 and parameter.shape != wanted:
            shapes = f"{list(wanted)}, not {list(parameter.shape)}"
            raise node.error(f"axis {axis} of {x.type} needs scales and zero points of shape {shapes}")

    def placed(*shape: int) -> list[Value]:
        return [ops.reshape(parameter, () if parameter.size == 1 else shape) for parameter in parameters]

    if not block:
        return ops.compute(formula, x, *placed(length, *(1,) * len(after)))
    block = min(block, length)
    if length % block == 0:
        blocks = ops.reshape(x, (*before, length // block, block, *after))
        return ops.reshape(ops.compute(formula, blocks, *placed(*before, length // block, 1, *after)), x.shape)
    which = ops.compute(lambda k: k / block, positions([length], 0, I32))
    return ops.compute(formula, x, *(p if p.size == 1 else ops.gather(p, which, axis) for p in placed(*wanted)))


def _real_type(node: OnnxNode, attribute: str, scale: Value) -> DType:
    """The float type that an attribute names, or else the scale's, if one can compute in that."""
    if not node.get(attribute):
        return scale.dtype if is_float(scale.dtype) and scale.dtype.itemsize > 1 else F32
    dtype = node.dtype(attribute)
    ops.require(is_float(dtype), f"{attribute} is {dtype}, and must be a floating-point type")
    return dtype


def _zero_point(node: OnnxNode, x: Value, zero_point: Value | None) -> Value:
    if zero_point and zero_point.dtype != x.dtype:
        raise node.error(f"the zero point is {zero_point.dtype}, but its tensor is {x.dtype}")
    return zero_point or constant(0, x.dtype)


def dequantized(
    node: OnnxNode, x: Value, scale: Value, zero_point: Value | None, axis: int = 1, block: int = 0
) -> Value:
    """In float32."""
    if not is_integer(x.dtype):
        raise node.error(f"takes integers, not {x.dtype}")
    return _with_parameters(node, dequantize, x, [ops.cast(scale, F32), _zero_point(node, x, zero_point)], axis, block)


def quantized(node: OnnxNode, x: Value, scale: Value, zero_point: Value, axis: int = 1) -> Value:
    if not is_integer(zero_point.dtype):
        raise node.error(f"takes integers, not {zero_point.dtype}")
    return _with_parameters(node, quantize, x, [ops.cast(scale, F32), zero_point], axis)


@operator("QuantizeLinear")
def quantize_linear(node: OnnxNode, x: Value, scale: Value, zero_point: Value | None = None) -> Value:
    dtype = zero_point.dtype if zero_point else U8
    if node.get("output_dtype"):
        dtype = node.dtype("output_dtype")
    if zero_point and zero_point.dtype != dtype:
        raise node.error(f"output_dtype disagrees with the zero point, which is {zero_point.dtype}")
    ops.require(dtype != BOOL and dtype.itemsize <= 4, f"cannot quantise to {dtype}")
    precision = _real_type(node, "precision", scale)

    def formula(element: Expr, step: Expr, zero: Expr) -> Expr:
        if is_integer(dtype):
            return quantize(element, step, zero)
        steps = element / step + zero.cast(precision) if zero_point else element / step
        return convert(steps, dtype, saturate=bool(node.get("saturate", 1)))

    parameters = [ops.cast(scale, precision), zero_point or constant(0, dtype)]
    return _with_parameters(
        node, formula, ops.cast(x, precision), parameters, node.get("axis", 1), node.get("block_size", 0)
    )


@operator("DequantizeLinear")
def dequantize_linear(node: OnnxNode, x: Value, scale: Value, zero_point: Value | None = None) -> Value:
    dtype = _real_type(node, "output_dtype", scale)
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    if is_integer(x.dtype):
        return ops.cast(dequantized(node, x, scale, zero_point, axis, block), dtype)

    def formula(element: Expr, step: Expr, zero: Expr) -> Expr:
        return ((element.cast(F32) - zero.cast(F32)) * step.cast(F32)).cast(dtype)

    return _with_parameters(node, formula, x, [scale, _zero_point(node, x, zero_point)], axis, block)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(
    node: OnnxNode, x: Value, *, extents: Mapping[int, Value] = {}
) -> tuple[Value, Value, Value]:
    def extreme(kind: str) -> Value:
        """Of the elements within the extents, and zero."""
        found = ops.reduce(ops.corner(x, extents, constant(neutral(kind, x.dtype), x.dtype)), kind, range(x.rank))
        return ops.reshape(ops.compute(lambda own: call(kind, own, 0), found), ())

    low, high = extreme("min"), extreme("max")
    scale = ops.compute(lambda least, most: where(call("eq", least, most), 1, (most - least) / 255), low, high)
    zero_point = quantized(node, ops.scalar("neg", low), scale, constant(0, U8))
    return quantized(node, x, scale, zero_point), scale, zero_point


@operator("QLinearConv")
def qlinear_conv(
    node: OnnxNode,
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    weights: Value,
    weight_scale: Value,
    weight_zero_point: Value,
    scale: Value,
    zero_point: Value,
    bias: Value | None = None,
) -> Value:
    real = convolve(
        node,
        dequantized(node, x, x_scale, x_zero_point),
        dequantized(node, weights, weight_scale, weight_zero_point, axis=0),
        bias and dequantized(node, bias, ops.scalar("mul", x_scale, weight_scale), None, axis=0),
    )
    return quantized(node, real, scale, zero_point)


def _per_row(parameter: Value) -> Value:
    """A matrix product's parameters broadcast, except that a list for its left side has one entry per row."""
    if parameter.size == 1:
        return ops.reshape(parameter, ())
    return ops.reshape(parameter, (-1, 1)) if parameter.rank == 1 else parameter


def _per_column(parameter: Value) -> Value:
    return ops.reshape(parameter, ()) if parameter.size == 1 else parameter


def dequantized_product(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero_point: Value | None,
    b: Value,
    b_scale: Value,
    b_zero_point: Value | None,
) -> Value:
    def real(x: Value, scale: Value, zero_point: Value | None, placed: Callable[[Value], Value]) -> Value:
        parameters = placed(ops.cast(scale, F32)), placed(_zero_point(node, x, zero_point))
        if is_integer(x.dtype):
            return ops.compute(dequantize, x, *parameters)
        return ops.compute(lambda element, step, zero: (element.cast(F32) - zero.cast(F32)) * step, x, *parameters)

    return multiply_matrices(
        node, real(a, a_scale, a_zero_point, _per_row), real(b, b_scale, b_zero_point, _per_column)
    )


@operator("QLinearMatMul")
def qlinear_matmul(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    scale: Value,
    zero_point: Value,
) -> Value:
    product = dequantized_product(node, a, a_scale, a_zero_point, b, b_scale, b_zero_point)
    return quantize_linear(node, product, _per_row(ops.cast(scale, F32)), _per_row(zero_point))


def _centered(node: OnnxNode, x: Value, zero_point: Value | None, placed: Callable[[Value], Value]) -> Value:
    if x.dtype not in (I8, U8):
        raise node.error(f"takes int8 or uint8, not {x.dtype}")
    middle = placed(_zero_point(node, x, zero_point))
    return ops.compute(lambda element, zero: element.cast(I16) - zero.cast(I16), x, middle)


@operator("ConvInteger")
def conv_integer(
    node: OnnxNode, x: Value, weights: Value, x_zero_point: Value | None = None, weight_zero_point: Value | None = None
) -> Value:
    x = _centered(node, x, x_zero_point, lambda zero: ops.reshape(zero, ()))
    weights = _centered(node, weights, weight_zero_point, lambda zero: ops.reshape(zero, (-1, *(1,) * (x.rank - 1))))
    return convolve(node, x, weights, None)


@operator("MatMulInteger")
def matmul_integer(
    node: OnnxNode, a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    return multiply_matrices(
        node, _centered(node, a, a_zero_point, _per_row), _centered(node, b, b_zero_point, _per_column)
    )


def with_bias(product: Value, bias: Value | None) -> Value:
    return ops.scalar("add", product, ops.cast(bias, product.dtype)) if bias else product
