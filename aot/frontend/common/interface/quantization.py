"""The scales and zero points of ports, and ports that stay integers."""

from dataclasses import dataclass

from aot import ops
from aot.frontend.common.interface.rewiring import Readers, behind_views, viewed_like
from aot.ir import DType, Node, Value
from aot.ir.types import is_float
from aot.reference import known


@dataclass(frozen=True)
class Grid:
    """An integer q of `dtype` stands for (q - zero_point) * scale."""

    dtype: DType
    scale: float
    zero_point: int


def _grid(node: Node | None, conversion: str) -> Grid | None:
    """That of a lone `quantize` or `dequantize` with one constant scale."""
    if not isinstance(node, ops.Map) or node.expr.op != conversion:
        return None
    if [(term.op, term.value) for term in node.expr.args] != [("arg", 0), ("arg", 1), ("arg", 2)]:
        return None
    scale, zero_point = (known(value) if value.size == 1 else None for value in node.inputs[1:])
    if scale is None or zero_point is None:
        return None
    return Grid(zero_point.dtype, float(scale.flat[0]), int(zero_point.flat[0]))


def input_grid(value: Value, readers: Readers) -> Grid | None:
    """The one that all readers quantise a float input to, or dequantise an integer input from."""
    grids = {_grid(node, "quantize" if is_float(value.dtype) else "dequantize") for node in readers.of(value)}
    return grids.pop() if len(grids) == 1 else None


def output_grid(value: Value) -> Grid | None:
    return _grid(behind_views(value)[0].node, "quantize")


def dropped_quantize(value: Value, integers: Value, readers: Readers) -> dict[Value, Value]:
    """The replacements that put `integers` in the place of a float input once it is quantised."""
    return {node.output: viewed_like(node.inputs[0], integers) for node in readers.of(value)}


def dropped_dequantize(value: Value) -> tuple[Value, Grid] | None:
    node = behind_views(value)[0].node
    grid = _grid(node, "dequantize")
    return (viewed_like(value, node.inputs[0]), grid) if node and grid else None
