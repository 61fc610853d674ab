"""`pool` on microcontrollers, and the `reduce` that is a pool over whole axes."""

from dataclasses import replace

from aot import ops
from aot.ir.expr import arg
from aot.ir.types import I8, I16, type_label
from aot.ir.window import Window
from aot.lowering.builder import Builder, kernel
from aot.lowering.labels import pool_name
from aot.lowering.layers.layer import Layer
from aot.lowering.pooling import Pooling
from aot.lowering.program import Tensor
from aot.lowering.tensors import Operands, merged_axes, read_by_row, regrouped, row_wise

_FEWEST_CHANNELS = 4


def _operands(builder: Builder, node: ops.Pool | ops.Reduce, x: Tensor) -> Operands:
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows)
    extras = {f"e{k}": builder.read(value).broadcast(y.shape) for k, value in enumerate(node.extras, 1)}
    return {"x": x, **extras, "y": y}


@kernel(ops.Pool, when=lambda builder, node: builder.target.is_microcontroller and not builder.varies(node))
def _pool(builder: Builder, node: ops.Pool) -> None:
    operands, windows = _operands(builder, node, builder.rows(node.inputs[0])), (Window(), *node.windows)
    pooling = Pooling(operands, windows, node.kind, node.epilogue, builder.target, builder.price)
    taps = "x".join(str(window.size) for window in node.windows)
    label = f"{pool_name(node)}{taps}_{type_label(operands['x'].dtype)}"
    call = pooling.call(label)
    # As a layer, it knows how far its result may overlap its input.
    layer = Layer(operands, windows, pooling.total_type, arg(0, pooling.total_type), node.kind)
    call.overlap_distances = layer.overlap_distances(pixels=1)
    if operands["x"].strides[1]:
        reads = {"x": windows[1], **read_by_row(operands, list(operands)[1:-1])}
        call.row_wise = row_wise(
            operands, reads, lambda rings: replace(pooling, operands=rings).call(label, takes_rows=True)
        )
    builder.add(call)


def _keeps_channels(builder: Builder, node: ops.Reduce) -> bool:
    """Whether integers are totalled for each of some neighbouring channels."""
    if not builder.target.is_microcontroller or node.kind not in ("add", "max") or builder.varies(node):
        return False
    x, last = builder.read(node.inputs[0]), node.output.rank - 1
    fits = x.dtype in (I8, I16) and bool(x.layout.size) and bool(node.axes) and last not in node.axes
    return fits and x.shape[last] >= _FEWEST_CHANNELS and x.has_dense_rows


@kernel(ops.Reduce, when=_keeps_channels)
def _global_pool(builder: Builder, node: ops.Reduce) -> None:
    operands = _operands(builder, node, builder.read(node.inputs[0]))
    x, others = operands["x"], [axis for axis in range(node.output.rank) if axis not in node.axes]
    *kept, channels = merged_axes(operands, others)
    reduced = merged_axes({"x": x}, node.axes) or [[]]
    walked = regrouped(operands, [*kept, *reduced, channels])
    windows = [*(Window() for _ in kept), *map(Window, walked["x"].shape[len(kept) : -1])]
    pooling = Pooling(walked, windows, node.kind, node.epilogue, builder.target, builder.price)
    call = pooling.call(f"reduce_{node.kind}_{type_label(x.dtype)}")
    call.operands = operands
    builder.add(call)
