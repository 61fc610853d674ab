"""The options that several operators share: the fused activation, and sliding windows."""

import math
from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels, round_away
from aot.frontend.tflite.operands import DeclaredTensor
from aot.frontend.tflite.registry import TfliteNode
from aot.ir import Value
from aot.ir.expr import Expr, call
from aot.ir.types import F32
from aot.ir.window import Window
from aot.rounding import ceil_div

RELU, RELU_N1_TO_1, RELU6 = (0, math.inf), (-1, 1), (0, 6)
_RANGES = [(-math.inf, math.inf), RELU, RELU_N1_TO_1, RELU6]
"""By the schema's number for the activation."""
TANH = 4

_AXES = {2: "hw", 3: "dhw"}


def _range(node: TfliteNode) -> tuple[float, float]:
    code = node.get("fused_activation_function")
    ops.require(0 <= code < len(_RANGES), f"it cannot have the fused activation {code}")
    return _RANGES[int(code)]


def clamped(x: Expr, low: float, high: float) -> Expr:
    x = x if low == -math.inf else call("max", x, low)
    return x if high == math.inf else call("min", x, high)


def activated(node: TfliteNode, x: Value) -> Value:
    low, high = _range(node)
    return x if low == -math.inf else ops.compute(lambda element: clamped(element, low, high), x)


def levels_between(tensor: DeclaredTensor, low: float, high: float) -> Levels:
    ops.require(tensor.scale, f"the scale of {tensor.record.name!r} is zero")
    whole = tensor.levels
    ends = round_away(np.array([low, high], F32) / tensor.scale) + whole.zero_point
    return Levels(whole.dtype, whole.zero_point, *map(int, ends.clip(whole.low, whole.high)))


def activated_levels(node: TfliteNode) -> Levels:
    return levels_between(node.output, *_range(node))


def declared_windows(node: TfliteNode, kernel: Sequence[int]) -> list[Window]:
    """Without their padding."""
    windows = [
        Window(size, node[f"stride_{axis}"], node.get(f"dilation_{axis}_factor", 1))
        for axis, size in zip(_AXES[len(kernel)], kernel, strict=True)
    ]
    is_positive = all(min(window.size, window.stride, window.dilation) > 0 for window in windows)
    ops.require(is_positive, "sizes, strides and dilations must be positive")
    return windows


def is_padded(node: TfliteNode) -> bool:
    ops.require(node["padding"] in (0, 1), f"its padding is {node['padding']}, which is neither SAME nor VALID")
    return bool(node["padding"] == 0)


def sliding_windows(node: TfliteNode, x: Value, kernel: Sequence[int]) -> list[Window]:
    ops.require(x.rank == len(kernel) + 2, f"its input is {x.type}, and must have {len(kernel) + 2} axes")
    windows = []
    for window, size in zip(declared_windows(node, kernel), x.shape[1:], strict=False):
        spanned = (ceil_div(size, window.stride) - 1) * window.stride + window.reach
        total = max(spanned - size, 0) if is_padded(node) else 0
        windows.append(Window(window.size, window.stride, window.dilation, total // 2, total - total // 2))
    return windows
