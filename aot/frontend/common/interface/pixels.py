"""Takes uint8 pixels for an input, and leaves as little as it can of (pixel - mean) * scale to run time."""

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.frontend.common.interface.quantization import PortGrid, dropped_quantize
from aot.frontend.common.interface.rewiring import ReaderIndex, viewed_like
from aot.ir import Array, Node, Value, constant
from aot.ir.expr import arg
from aot.ir.types import F32, I16, I32, is_float
from aot.options import Pixels
from aot.reference import elements, evaluate_expr, known

_LEVELS = 256


def from_pixels(
    value: Value, raw: Value, pixels: Pixels, readers: ReaderIndex, grid: PortGrid | None, *, moved: bool
) -> dict[Value, Value]:
    """The replacements that make the readers of an input see what the `raw` pixels stand for.

    An input that is `moved` by --channels-last has its channels on axis 1, whichever other axis is as long.
    """
    mean, scale = _per_channel(value, pixels, [1] if moved else [1, value.rank - 1, 0])
    if grid:
        integers = _quantized(raw, mean, scale, grid)
        return dropped_quantize(value, integers, readers) if is_float(value.dtype) else {value: integers}
    if not is_float(value.dtype):
        raise CompileError(f"--pixels: input {value.name!r} is {value.type}, and must be floating-point or quantised")
    layers = {node.output: _folded(node, raw, mean, scale) for node in readers.of(value)}
    if layers and all(layers.values()):
        return {output: layer for output, layer in layers.items() if layer}
    real = ops.compute(lambda p, m, s: ((p.cast(F32) - m) * s).cast(value.dtype), raw, constant(mean), constant(scale))
    return {value: real}


def _per_channel(value: Value, pixels: Pixels, candidates: list[int]) -> tuple[Array, Array]:
    """Shaped to broadcast. Channels are the first of these axes whose size fits."""
    count = max(len(pixels.mean), len(pixels.scale))
    where = f"--pixels: input {value.name!r}"
    if {len(pixels.mean), len(pixels.scale)} - {1, count} or not count:
        raise CompileError(f"{where} has {len(pixels.mean)} means and {len(pixels.scale)} scales")
    if not np.isfinite(np.array([*pixels.mean, *pixels.scale], F32)).all():
        raise CompileError(f"{where} needs finite means and scales")
    axes = [axis for axis in candidates if 0 <= axis < value.rank and value.shape[axis] == count]
    if count > 1 and not axes:
        raise CompileError(f"{where} is {value.type}, which does not have {count} channels")
    shape = [count if axes[:1] == [axis] else 1 for axis in range(value.rank)]
    mean, scale = (np.broadcast_to(np.array(each, F32), count).reshape(shape) for each in (pixels.mean, pixels.scale))
    return mean, scale


def _quantized(raw: Value, mean: Array, scale: Array, grid: PortGrid) -> Value:
    """Without floats: an offset where that is exact, and else a table."""
    levels = np.arange(_LEVELS)
    real = (levels.astype(F32) - mean.reshape(-1, 1)) * scale.reshape(-1, 1)
    formula = grid.formula(arg(0, F32), arg(1, F32), arg(2, grid.dtype))
    table = evaluate_expr(formula, [real, np.array(grid.scale, F32), np.array(grid.zero_point, grid.dtype)])
    offset = int(table[0, 0])
    if (table == levels + offset).all():
        return raw if raw.dtype == grid.dtype else ops.compute(lambda p: (p.cast(I32) + offset).cast(grid.dtype), raw)
    if (table == table[0]).all():
        return ops.gather(constant(table[0]), raw)
    rows = constant(np.arange(mean.size).reshape(mean.shape) * _LEVELS, I16 if table.size < 2**15 else I32)
    return ops.gather(constant(table.reshape(-1)), ops.compute(lambda p, row: p.cast(row.dtype) + row, raw, rows))


def _along_last_axis(node: Node, raw: Value, amounts: Array) -> Array | None:
    """The amount for each position on the last axis of the node's input, if the other axes do not matter."""
    seen = elements(viewed_like(node.inputs[0], ops.broadcast(constant(amounts), raw.shape)))
    first = seen[(0,) * (seen.ndim - 1)]
    return first.astype(np.float64) if (seen == first).all() else None


def _folded(node: Node, raw: Value, mean: Array, scale: Array) -> Value | None:
    """The layer, with the scale in its weights. The mean goes into the bias unless there is padding, which is zero."""
    if not isinstance(node, ops.Product) or node.output.dtype != F32 or not node.output.size or not raw.size:
        return None
    weights, bias = (known(operand) for operand in node.inputs[1:])
    means, scales = (_along_last_axis(node, raw, amounts) for amounts in (mean, scale))
    if weights is None or bias is None or means is None or scales is None:
        return None
    if isinstance(node, ops.Conv):
        groups, outputs = node.groups, len(weights)
        shape = (outputs, *[1] * (weights.ndim - 2), -1)
        means, scales = (
            each.reshape(groups, -1).repeat(outputs // groups, 0).reshape(shape) for each in (means, scales)
        )
        summed, exact = tuple(range(1, weights.ndim)), not node.is_padded
    else:
        means, scales = means[:, None], scales[:, None]
        summed, exact = tuple(range(weights.ndim - 1)), weights.size == np.prod(weights.shape[-2:])
    if exact:
        x, bias = ops.cast(raw, F32), bias - (weights * scales * means).sum(summed)
    else:
        x = ops.compute(lambda p, m: p.cast(F32) - m, raw, constant(mean))
    with ops.standing_for(node.origin):
        operands = [viewed_like(node.inputs[0], x), constant(weights * scales, F32), constant(bias, F32)]
        return ops.rebuild(node, operands).output
