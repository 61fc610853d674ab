"""The scales and zero points of ports, and ports that stay integers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from aot import ops
from aot.frontend.common.interface.rewiring import ReaderIndex, viewed_like
from aot.ir import DType, Node, Value
from aot.ir.expr import Expr, arg, clamp, quantize, where
from aot.ir.types import F32, I32, integer_range, is_float, is_integer
from aot.ops.views import behind_views
from aot.reference import known


@dataclass(frozen=True)
class PortGrid:
    """An integer q of `dtype` stands for (q - zero_point) * scale."""

    dtype: DType
    scale: float
    zero_point: int
    formula: Callable[[Expr, Expr, Expr], Expr] = field(default=quantize, compare=False)
    """How a float is rounded to it."""


def quantize_away(x: Expr, scale: Expr, zero_point: Expr) -> Expr:
    """`quantize`, but a tie goes away from zero, as in TensorFlow Lite."""
    steps, nearly_half = x / scale, np.nextafter(F32.type(0.5), F32.type(0))
    rounded = clamp(where(steps < 0, steps - nearly_half, steps + nearly_half), -(2**30), 2**30).cast(I32)
    return clamp(rounded + zero_point.cast(I32), *integer_range(zero_point.dtype)).cast(zero_point.dtype)


def _grid(node: Node | None, conversion: str) -> PortGrid | None:
    """That of a lone `quantize` or `dequantize` with one constant scale."""
    if not isinstance(node, ops.Map) or len(node.inputs) != 3:
        return None
    arguments = tuple(arg(k, operand.dtype) for k, operand in enumerate(node.inputs))
    is_away = conversion == "quantize" and is_integer(node.inputs[2].dtype) and node.expr is quantize_away(*arguments)
    if not is_away and (node.expr.op, node.expr.args) != (conversion, arguments):
        return None
    scale, zero_point = (known(value) if value.size == 1 else None for value in node.inputs[1:])
    if scale is None or zero_point is None:
        return None
    return PortGrid(
        zero_point.dtype, float(scale.flat[0]), int(zero_point.flat[0]), quantize_away if is_away else quantize
    )


def input_grid(value: Value, readers: ReaderIndex) -> PortGrid | None:
    """The one that all readers quantise a float input to, or dequantise an integer input from."""
    grids = {_grid(node, "quantize" if is_float(value.dtype) else "dequantize") for node in readers.of(value)}
    return grids.pop() if len(grids) == 1 else None


def output_grid(value: Value) -> PortGrid | None:
    return _grid(behind_views(value).node, "quantize")


def dropped_quantize(value: Value, integers: Value, readers: ReaderIndex) -> dict[Value, Value]:
    """The replacements that put `integers` in the place of a float input once it is quantised."""
    return {node.output: viewed_like(node.inputs[0], integers) for node in readers.of(value)}


def dropped_dequantize(value: Value) -> tuple[Value, PortGrid] | None:
    node = behind_views(value).node
    grid = _grid(node, "dequantize")
    return (viewed_like(value, node.inputs[0]), grid) if node and grid else None
