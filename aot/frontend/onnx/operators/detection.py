"""Non-maximum suppression and the RoI pools."""

import math
from itertools import zip_longest

from aot import ops
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.common.packing import required
from aot.frontend.common.precision import widened
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, backing, bounded, filled, positions, true_extent
from aot.frontend.onnx.extent_rules import fixed
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, literal
from aot.ir.types import I64
from aot.ops.special import MOST_SAMPLES


def _columns(x: Value, start: int, stop: int) -> Value:
    return ops.slice_axis(x, x.rank - 1, start, stop)


@operator("NonMaxSuppression", structured=True, limits="a score of NaN is never selected")
def _non_max_suppression(node: OnnxNode, boxes: AnyTensor, scores: AnyTensor, *settings: AnyTensor | None) -> AnyTensor:
    ops.require(boxes.rank == scores.rank == 3 and boxes.shape[2] == 4, "it takes boxes and scores of rank 3")
    defaults = constant(0, I64), constant(0, scores.dtype), constant(math.nan, scores.dtype)
    most, overlap, floor = (
        ops.reshape(given, ()) if given and given.size else default
        for given, default in zip_longest(fixed(node, *settings), defaults)
    )
    first, second = _columns(backing(boxes), 0, 2), _columns(backing(boxes), 2, 4)
    if node["center_point_box"]:
        corners = [
            ops.compute(lambda c, s: c - s * 0.5, first, second),
            ops.compute(lambda c, s: c + s * 0.5, first, second),
        ]
    else:
        corners = [ops.scalar("min", first, second), ops.scalar("max", first, second)]
    stated = node.known(most)
    each = scores.shape[2] if stated is None else min(max(int(stated), 0), scores.shape[2])
    rows, count = ops.suppress(ops.concat(corners, 2), filled(scores, math.nan), most, overlap, floor, each)
    return bounded(rows, 0, _if_sizes_agree(count, boxes, scores))


def _if_sizes_agree(count: Value, boxes: AnyTensor, scores: AnyTensor) -> Value:
    """The run fails unless there are as many images and boxes as the scores are for."""
    for of_boxes, of_scores in ((0, 0), (1, 2)):
        sizes = true_extent(boxes, of_boxes), true_extent(scores, of_scores)
        if not symbols().are_equal(*sizes):
            count = required(count, ops.scalar("eq", *sizes), "the boxes never fit the scores")
    return count


def _pooled(x: Value, images: Value, bins: list[list[Value]], kind: str) -> Value:
    """`bins` has the starts, lengths and numbers of samples of the rows, then of the columns."""
    ops.require(all(starts.shape[1] for starts, _, _ in bins), "the output's height and width must be positive")

    def table(fields: list[Value]) -> Value:
        shape = fields[0].shape
        return ops.concat([ops.reshape(ops.broadcast(field, shape), (*shape, 1)) for field in fields], 2)

    y = ops.region_pool(channels_last(widened(x)), images, table(bins[0]), table(bins[1]), kind)
    return ops.cast(channels_first(y), x.dtype)


@operator("RoiAlign", limits=f"a bin has at most {MOST_SAMPLES} samples along each axis")
def _roi_align(node: OnnxNode, x: Value, rois: Value, images: Value) -> Value:
    fits = images.rank == 1 and rois.shape == (*images.shape, 4)
    ops.require(fits, "each region needs four coordinates and a batch index")
    modes = ("half_pixel", "output_half_pixel")
    centred = node.choice("coordinate_transformation_mode", modes, modes[1]) == modes[0]
    corners = ops.compute(lambda v: v * node["spatial_scale"] - 0.5 * centred, widened(rois))

    def bins(axis: int, count: int) -> list[Value]:
        def length(low: Expr, high: Expr) -> Expr:
            return (high - low if centred else call("max", high - low, 1)) / count

        def samples(size: Expr) -> Expr:
            return literal(node["sampling_ratio"], size.dtype) if node["sampling_ratio"] > 0 else call("ceil", size)

        low = _columns(corners, axis, axis + 1)
        lengths = ops.compute(length, low, _columns(corners, axis + 2, axis + 3))
        starts = ops.compute(lambda v, k, size: v + k * size, low, positions([count], 0, low.dtype), lengths)
        return [starts, lengths, ops.compute(samples, lengths)]

    kind = "mean" if node.choice("mode", ("avg", "max")) == "avg" else "peak"
    numbers = ops.cast(images, I64)
    return _pooled(x, numbers, [bins(1, node["output_height"]), bins(0, node["output_width"])], kind)


@operator("MaxRoiPool", limits=f"an image has at most {MOST_SAMPLES} rows and columns")
def _max_roi_pool(node: OnnxNode, x: Value, rois: Value) -> Value:
    ops.require(x.rank == 4 and rois.shape[1:] == (5,), "it takes 2-D images, and five numbers for each region")
    ops.require(max(x.shape[2:]) <= MOST_SAMPLES, f"the image has more than {MOST_SAMPLES} rows or columns")
    regions = widened(rois)
    height, width = node["pooled_shape"]

    def nearest(v: Expr) -> Expr:
        scaled = v * node["spatial_scale"]
        return call("trunc", scaled + call("sign", scaled) * 0.5)

    def bins(axis: int, count: int, size: int) -> list[Value]:
        low, high = (ops.compute(nearest, _columns(regions, k, k + 1)) for k in (axis + 1, axis + 3))
        operands = low, ops.compute(lambda a, b: call("max", b - a + 1, 1) / count, low, high)
        numbers = positions([count], 0, low.dtype)
        starts = ops.compute(lambda v, step, k: clamp(call("floor", k * step) + v, 0, size), *operands, numbers)
        stops = ops.compute(lambda v, step, k: clamp(call("ceil", (k + 1) * step) + v, 0, size), *operands, numbers)
        lengths = ops.scalar("sub", stops, starts)
        return [starts, lengths, lengths]

    images = ops.cast(ops.reshape(_columns(regions, 0, 1), rois.shape[:1]), I64)
    return _pooled(x, images, [bins(1, height, x.shape[2]), bins(0, width, x.shape[3])], "max")
