"""ConvTranspose."""

from aot import ops
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.common.transposed import transposed_conv
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.windows import auto_pad, declared_windows, per_axis
from aot.ir import Value
from aot.ir.window import Window
from aot.ops.views import behind_views


@operator("ConvTranspose")
def _conv_transpose(node: OnnxNode, x: Value, weights: Value, bias: Value | None = None) -> Value:
    windows, groups = declared_windows(node, x.shape[2:], weights.shape[2:]), node["group"]
    if groups < 1 or x.shape[1] != weights.shape[0] or x.shape[1] % groups:
        raise node.error(f"the weights {weights.type} do not fit {x.type} in {groups} groups")
    spans = _output_spans(node, windows, x.shape[2:])
    image = channels_last(x)
    return channels_first(
        transposed_conv(node, image, weights, bias, windows, spans, groups, at_once=_is_dequantized(x))
    )


def _is_dequantized(x: Value) -> bool:
    node = behind_views(x).made_by(ops.Map)
    return bool(node and node.expr.op == "dequantize")


def _output_spans(node: OnnxNode, windows: list[Window], space: tuple[int, ...]) -> list[range]:
    """For each axis, the part of the unpadded transposed convolution that is the output."""
    mode, extras = auto_pad(node), per_axis(node, "output_padding", len(space), 0)
    shape = (node.get("output_shape") or [None] * len(space))[-len(space) :]
    spans = []
    for window, size, extra, wanted in zip(windows, space, extras, shape, strict=True):
        full = (size - 1) * window.stride + window.reach + extra
        if wanted is None and mode.startswith("SAME"):
            wanted = size * window.stride
        if wanted is None:
            spans.append(range(window.before, full - window.after))
        else:
            total = max(full - wanted, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            spans.append(range(before, before + wanted))
    if not all(spans):
        raise node.error("the padding leaves no output")
    return spans
