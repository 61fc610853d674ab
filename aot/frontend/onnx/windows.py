"""From the attributes of ONNX's convolutions and pools to windows."""

from collections.abc import Sequence
from dataclasses import replace

from aot import ops
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value
from aot.ir.window import Window

WINDOW_ATTRIBUTES = {"auto_pad": "NOTSET", **dict.fromkeys(["kernel_shape", "pads", "strides"], list[int])}
CONV_ATTRIBUTES = {**WINDOW_ATTRIBUTES, "dilations": list[int], "group": 1}
"""For the operators that ONNX has no schema for."""


def per_axis(node: OnnxNode, attribute: str, count: int, least: int) -> list[int]:
    """An attribute with `count` entries, each `least` or more. That is also their default."""
    entries: list[int] = node.get(attribute) or [least] * count
    if len(entries) != count or min(entries, default=least) < least:
        raise node.error(f"{attribute} is {entries}, and must be {count} numbers of {least} or more")
    return entries


def auto_pad(node: OnnxNode) -> str:
    return node.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""), "NOTSET") or "NOTSET"


def declared_windows(node: OnnxNode, space: Sequence[int], kernel: Sequence[int]) -> list[Window]:
    """With the padding that `pads` spells out."""
    count = len(space)
    if not count or len(kernel) != count or min(kernel) < 1:
        raise node.error(f"a kernel of {list(kernel)} does not fit the spatial axes {list(space)} of the input")
    if list(node.get("kernel_shape") or kernel) != list(kernel):
        raise node.error(f"kernel_shape is {node['kernel_shape']}, but the weights have {list(kernel)}")
    strides, dilations = per_axis(node, "strides", count, 1), per_axis(node, "dilations", count, 1)
    pads = per_axis(node, "pads", 2 * count, 0) if auto_pad(node) == "NOTSET" else [0] * 2 * count
    return [Window(*axis) for axis in zip(kernel, strides, dilations, pads[:count], pads[count:], strict=True)]


def windows_of(node: OnnxNode, space: Sequence[int], kernel: Sequence[int]) -> list[Window]:
    """The windows over the spatial axes `space`, with `auto_pad` resolved. See `with_ceil_mode` for pools."""
    windows, mode = declared_windows(node, space, kernel), auto_pad(node)
    if not mode.startswith("SAME"):
        return windows

    def same(window: Window, size: int) -> Window:
        total = max((size - 1) // window.stride * window.stride + window.reach - size, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return replace(window, before=before, after=total - before)

    return list(map(same, windows, space))


def with_ceil_mode(node: OnnxNode, windows: Sequence[Window], space: Sequence[int]) -> list[Window]:
    """Pads further for a last window that overhangs, unless that window would start in the padding."""

    def extended(window: Window, size: int) -> Window:
        slack = size + window.before + window.after - window.reach
        overhang = -slack % window.stride
        starts_inside = slack + overhang < size + window.before
        return replace(window, after=window.after + overhang) if starts_inside else window

    return list(map(extended, windows, space)) if node.get("ceil_mode") else list(windows)


def convolve(node: OnnxNode, x: Value, weights: Value, bias: Value | None, fill: int = 0) -> Value:
    """ONNX's Conv. Operands and result are channels-first."""
    windows = windows_of(node, x.shape[2:], weights.shape[2:])
    return channels_first(ops.conv(channels_last(x), channels_last(weights), bias, windows, node.get("group", 1), fill))
