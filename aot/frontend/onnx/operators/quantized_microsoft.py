"""The operators of the domain com.microsoft that onnxruntime's quantisers write."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from aot import ops
from aot.frontend.common.values import plain_tensors
from aot.frontend.onnx.contrib import AttributeTable, contrib, standard
from aot.frontend.onnx.operators.quantized import (
    dequantize_linear,
    dequantized,
    dequantized_product,
    dynamic_quantize_linear,
    qlinear_conv,
    quantize_linear,
    quantized,
    with_bias,
)
from aot.frontend.onnx.operators.recurrent import recurrent
from aot.frontend.onnx.registry import OnnxNode
from aot.frontend.onnx.windows import (
    CONV_ATTRIBUTES,
    WINDOW_ATTRIBUTES,
    auto_pad,
    declared_windows,
    windows_of,
    with_ceil_mode,
)
from aot.ir import Value, constant
from aot.ir.expr import dequantize
from aot.ir.types import F32

_PER_AXIS = {"axis": 1, "block_size": 0, "saturate": 1}
_LAYOUT = {"channels_last": 0}
_LSTM = {
    **{"direction": "forward", "input_forget": 0, "hidden_size": int, "clip": float},
    **{"activations": list[str], "activation_alpha": list[float], "activation_beta": list[float]},
}

contrib("QuantizeLinear", attributes=_PER_AXIS)(quantize_linear)
contrib("DequantizeLinear", attributes=_PER_AXIS)(dequantize_linear)


def _like(node: OnnxNode, real: Value, x: Value, scale: Value, zero_point: Value | None) -> Value:
    """Quantises to the type of `x`."""
    return quantized(node, real, scale, zero_point or constant(0, x.dtype))


def _in_own_layout(node: OnnxNode, x: Value, layer: Callable[[Value], Value]) -> Value:
    return ops.move_axis(layer(ops.move_axis(x, -1, 1)), 1, -1) if node.get("channels_last") else layer(x)


def _shifted_inwards(node: OnnxNode, x: Value, kernel: Sequence[int]) -> Value:
    """Where SAME leaves input unread, onnxruntime skips half of that at the start, as if padding could be negative."""
    mode = auto_pad(node)
    if mode.startswith("SAME"):
        for axis, window in enumerate(declared_windows(node, x.shape[2:], kernel), 2):
            unread = (x.shape[axis] - 1) % window.stride + 1 - window.reach
            skipped = unread // 2 if mode == "SAME_UPPER" else (unread - 1) // 2
            x = ops.slice_axis(x, axis, max(skipped, 0), None)
    return x


def _sigmoid(node: OnnxNode, x: Value) -> Value:
    return standard(node, "Sigmoid", x)


def _leaky_relu(node: OnnxNode, x: Value) -> Value:
    return standard(node, "LeakyRelu", x, alpha=node["alpha"])


def _softmax(node: OnnxNode, x: Value) -> Value:
    (y,) = plain_tensors(replace(node, domain="", opset=node["opset"]).build("Softmax", [x]), "the result")
    return y


def _global_average_pool(node: OnnxNode, x: Value) -> Value:
    return standard(node, "GlobalAveragePool", x)


def _average_pool(node: OnnxNode, x: Value) -> Value:
    """Unlike AveragePool, it counts what `ceil_mode` adds as padding."""
    x = _shifted_inwards(node, x, node["kernel_shape"])
    windows = with_ceil_mode(node, windows_of(node, x.shape[2:], node["kernel_shape"]), x.shape[2:])
    pads = [*(window.before for window in windows), *(window.after for window in windows)]
    return standard(node, "AveragePool", x, **{**node.attrs, "pads": pads, "auto_pad": "NOTSET", "ceil_mode": 0})


def _register_unary(name: str, function: Callable[[OnnxNode, Value], Value], attributes: AttributeTable) -> None:
    @contrib(name, attributes=attributes)
    def build(
        node: OnnxNode,
        x: Value,
        x_scale: Value,
        x_zero_point: Value | None,
        scale: Value,
        zero_point: Value | None = None,
    ) -> Value:
        def layer(integers: Value) -> Value:
            return _like(node, function(node, dequantized(node, integers, x_scale, x_zero_point)), x, scale, zero_point)

        return _in_own_layout(node, x, layer)


_register_unary("QLinearSigmoid", _sigmoid, {})
_register_unary("QLinearLeakyRelu", _leaky_relu, {"alpha": 0.01})
_register_unary("QLinearSoftmax", _softmax, {"axis": -1, "opset": int})
_register_unary("QLinearGlobalAveragePool", _global_average_pool, _LAYOUT)
_register_unary(
    "QLinearAveragePool", _average_pool, {**WINDOW_ATTRIBUTES, **_LAYOUT, "ceil_mode": 0, "count_include_pad": 0}
)


@contrib("QLinearAdd", "QLinearMul")
def qlinear_binary(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero_point: Value | None,
    b: Value,
    b_scale: Value,
    b_zero_point: Value | None,
    scale: Value,
    zero_point: Value | None = None,
) -> Value:
    operands = dequantized(node, a, a_scale, a_zero_point), dequantized(node, b, b_scale, b_zero_point)
    return _like(node, standard(node, node.op_type.removeprefix("QLinear"), *operands), a, scale, zero_point)


def _triples(node: OnnxNode, operands: tuple[Value, ...]) -> list[Value]:
    if not operands or len(operands) % 3:
        raise node.error("each input needs its scale and zero point")
    return [dequantized(node, operands[k], operands[k + 1], operands[k + 2]) for k in range(0, len(operands), 3)]


@contrib("QLinearConcat", attributes={"axis": int})
def qlinear_concat(node: OnnxNode, scale: Value, zero_point: Value, *operands: Value) -> Value:
    return quantized(node, standard(node, "Concat", *_triples(node, operands), axis=node["axis"]), scale, zero_point)


@contrib("QLinearWhere")
def qlinear_where(node: OnnxNode, condition: Value, *operands: Value) -> Value:
    if len(operands) != 8:
        raise node.error(f"takes 9 inputs, not {len(operands) + 1}")
    return quantized(node, standard(node, "Where", condition, *_triples(node, operands[:6])), operands[6], operands[7])


@contrib("QLinearConv", attributes={**CONV_ATTRIBUTES, **_LAYOUT})
def qlinear_conv_in_any_layout(node: OnnxNode, x: Value, *operands: Value) -> Value:
    if len(operands) not in (7, 8):
        raise node.error(f"takes 8 or 9 inputs, not {len(operands) + 1}")
    return _in_own_layout(node, x, lambda image: qlinear_conv(node, image, *operands))


@contrib("QGemm", attributes={"alpha": 1.0, "transA": 0, "transB": 0})
def qgemm(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero_point: Value | None = None,
) -> Value:
    left = dequantized(node, a, a_scale, a_zero_point)
    right = dequantized(node, b, b_scale, b_zero_point, axis=0 if node.get("transB") else 1)
    real = standard(node, "Gemm", left, right, **node.attrs)
    if bias:
        unit = ops.compute(lambda first, second: first * second * node.get("alpha", 1.0), a_scale, b_scale)
        real = with_bias(real, ops.compute(lambda steps, step: steps.cast(F32) * step, bias, unit))
    return _like(node, real, a, scale, zero_point) if scale else real


def _scaled_product(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero_point: Value | None,
    b: Value,
    b_scale: Value,
    b_zero_point: Value | None,
    bias: Value | None,
) -> Value:
    """As onnxruntime's kernel, which takes one number for `a`, and one or a number for each column for `b`.

    It takes the scales in either order. One of another shape multiplies the finished result, bias and all.
    """

    def fits_a(scale: Value) -> bool:
        return scale.shape in ((), (1,))

    def fits_b(scale: Value) -> bool:
        per_column = scale.shape == (*b.shape[:-2], 1, *b.shape[-1:]) or (b.rank == 2 and scale.shape == b.shape[1:])
        return fits_a(scale) or per_column

    if not fits_a(a_scale) and fits_b(a_scale):
        a_scale, b_scale = b_scale, a_scale
    left = a_scale if fits_a(a_scale) else constant(1, F32)
    right = b_scale if fits_b(b_scale) else constant(1, F32)
    y = with_bias(dequantized_product(node, a, left, a_zero_point, b, right, b_zero_point), bias)
    for scale, applied in ((a_scale, left), (b_scale, right)):
        if scale is not applied:
            y = ops.scalar("mul", y, ops.broadcast(ops.cast(scale, F32), y.shape))
    return y


@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    node: OnnxNode, a: Value, b: Value, b_scale: Value, b_zero_point: Value | None = None, bias: Value | None = None
) -> Value:
    return _scaled_product(node, *dynamic_quantize_linear(node, a), b, b_scale, b_zero_point, bias)


@contrib("MatMulIntegerToFloat")
def matmul_integer_to_float(
    node: OnnxNode,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Value:
    return ops.cast(_scaled_product(node, a, a_scale, a_zero_point, b, b_scale, b_zero_point, bias), a_scale.dtype)


@contrib("DynamicQuantizeLSTM", attributes=_LSTM)
def dynamic_quantize_lstm(node: OnnxNode, x: Value, w: Value, r: Value, *operands: Value | None) -> list[Value]:
    parameters = [value for value in operands[5:] if value]
    if len(operands) != 9 or len(parameters) != 4:
        raise node.error("takes 12 inputs, of which the last four are the scales and zero points of W and R")

    def real(weights: Value, scale: Value, zero_point: Value) -> Value:
        """In the layout of LSTM."""
        placed = [ops.reshape(each, (weights.shape[0], 1, -1)) for each in (scale, zero_point)]
        return ops.transpose(ops.compute(dequantize, weights, *placed), (0, 2, 1))

    def rounded(rows: Value) -> Value:
        return dequantized(node, *dynamic_quantize_linear(node, rows))

    lstm = replace(node, op_type="LSTM")
    return recurrent(lstm, x, real(w, *parameters[:2]), real(r, *parameters[2:]), *operands[:5], rounded=rounded)
