"""Keeps the best of the boxes that overlap. The last step of an SSD also decodes them."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.layouts import cut_or_padded
from aot.frontend.common.values import positions
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, operator
from aot.ir import Value, constant
from aot.ir.expr import call, where
from aot.ir.types import F32, I32, I64

_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": 0}
_COUNTS = ("max_detections", "max_classes_per_detection", "detections_per_class", "num_classes", "use_regular_nms")
_NUMBERS = ("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale")


def _settings(node: TfliteNode) -> dict[str, Any]:
    try:
        given = flexbuffers.GetRoot(node.record.custom_options).AsMap

        def number(key: str) -> float:
            try:
                entry = given[key]
            except KeyError:
                return _DEFAULTS[key]
            return float(entry.AsFloat if entry.IsNumeric else entry.AsBool)

        return {key: int(number(key)) for key in _COUNTS} | {key: number(key) for key in _NUMBERS}
    except KeyError as error:
        raise node.error(f"the option {error} is missing") from None
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        raise node.error("its options are damaged; convert or download the model again") from None


def _decoded(encodings: Value, anchors: Value, settings: dict[str, Any]) -> Value:
    """[boxes, 4], as top, left, bottom and right."""
    offsets, sizes, centers, extents = (ops.slice_axis(x, 1, k, k + 2) for x in (encodings, anchors) for k in (0, 2))
    scales = [constant([settings[f"{axis}_scale"] for axis in pair], F32) for pair in ("yx", "hw")]
    middle = ops.compute(
        lambda offset, scale, extent, center: offset / scale * extent + center, offsets, scales[0], extents, centers
    )
    half = ops.compute(lambda size, scale, extent: call("exp", size / scale) * 0.5 * extent, sizes, scales[1], extents)
    return ops.concat([ops.scalar("sub", middle, half), ops.scalar("add", middle, half)], 1)


def _thresholds(settings: dict[str, Any]) -> tuple[Value, Value]:
    """A score that equals its threshold takes part."""
    floor = np.nextafter(F32.type(settings["nms_score_threshold"]), -np.inf)
    return constant(settings["nms_iou_threshold"], F32), constant(floor, F32)


def _first(column: Value, count: Value) -> Value:
    """With zeros after `count` rows."""
    return ops.compute(lambda k, n, x: where(k < n, x, 0), positions(column.shape, 0, I32), count, column)


def _survivors(boxes: Value, scores: Value, most: int, *thresholds: Value) -> tuple[Value, Value, Value]:
    """From scores of [classes, boxes]: the class and the box of each survivor, and how many there are."""
    overlap, floor = thresholds
    capacity = min(most, boxes.shape[0])
    rows, count = ops.suppress(
        ops.with_rank(boxes, 3), ops.with_rank(scores, 3), constant(most, I64), overlap, floor, capacity
    )
    classes, chosen = (ops.reshape(ops.cast(ops.slice_axis(rows, 1, k, k + 1), I32), (-1,)) for k in (1, 2))
    return classes, chosen, ops.cast(count, I32)


def _by_best_class(boxes: Value, scores: Operand, settings: dict[str, Any]) -> Sequence[Value]:
    """Each box takes part once, with its best score, and is then listed for each of its best classes."""
    each = min(settings["max_classes_per_detection"], settings["num_classes"])
    if each == 1:
        best, classes = (ops.reduce(scores.value, kind, [1]) for kind in ("max", "argmax"))
    else:
        best, classes = ops.sort(scores.value, each, descending=True)
    best = Operand(scores.record, best).real
    first = ops.reshape(ops.slice_axis(best, 1, 0, 1), (1, -1))
    _, chosen, count = _survivors(boxes, first, settings["max_detections"], *_thresholds(settings))
    repeated = ops.broadcast(ops.reshape(ops.gather(boxes, chosen), (-1, 1, 4)), (chosen.size, each, 4))
    columns = [repeated, ops.gather(ops.cast(classes, F32), chosen), ops.gather(best, chosen)]
    return [*(cut_or_padded(column, 1, settings["max_classes_per_detection"]) for column in columns), count]


def _by_class(boxes: Value, scores: Operand, settings: dict[str, Any]) -> Sequence[Value]:
    """Each class on its own, and then the best of all."""
    real, most = scores.real, settings["max_detections"]
    classes, chosen, count = _survivors(
        boxes, ops.transpose(real, (1, 0)), settings["detections_per_class"], *_thresholds(settings)
    )
    places = ops.compute(lambda box, category: box * real.shape[1] + category, chosen, classes)
    found = ops.gather(ops.reshape(real, (-1,)), places)
    found = ops.compute(
        lambda k, n, score: where(k < n, score, -math.inf), positions(found.shape, 0, I32), count, found
    )
    best, order = ops.sort(found, min(most, found.size), descending=True)
    columns = ops.gather(boxes, ops.gather(chosen, order)), ops.cast(ops.gather(classes, order), F32), best
    return [*columns, ops.compute(lambda n: call("min", n, most), count)]


@operator("TFLite_Detection_PostProcess")
def _detection(node: TfliteNode, encodings: Operand, scores: Operand, anchors: Operand) -> list[Value]:
    settings = _settings(node)
    ops.require(all(settings[key] > 0 for key in _COUNTS[:4]), "its numbers of detections and classes must be positive")
    fits = encodings.rank == scores.rank == 3 and anchors.rank == 2 and anchors.value.size and anchors.shape[1] == 4
    fits = fits and encodings.shape[:2] == scores.shape[:2] == (1, anchors.shape[0]) and encodings.shape[2] >= 4
    ops.require(
        fits and 0 <= scores.shape[2] - settings["num_classes"] <= 1, "its boxes, scores and anchors do not fit"
    )
    ops.require(all(x.real.dtype == F32 for x in (encodings, scores, anchors)), "its inputs must be float or quantised")
    capacity = settings["max_detections"] * settings["max_classes_per_detection"]
    limits.check(capacity, limits.TABLE_ELEMENTS, f"{node.label}: the number of detections")

    boxes = _decoded(ops.reshape(encodings.real, encodings.shape[1:]), anchors.real, settings)
    foreground = ops.slice_axis(ops.reshape(scores.value, scores.shape[1:]), 1, -settings["num_classes"], None)
    select = _by_class if settings["use_regular_nms"] else _by_best_class
    *columns, count = select(boxes, Operand(scores.record, foreground), settings)

    def listed(column: Value, *trailing: int) -> Value:
        return ops.reshape(
            cut_or_padded(ops.reshape(_first(column, count), (-1, *trailing)), 0, capacity), (1, capacity, *trailing)
        )

    return [listed(columns[0], 4), listed(columns[1]), listed(columns[2]), ops.reshape(ops.cast(count, F32), (1,))]


@operator("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", limits="no soft suppression")
def _suppression(
    node: TfliteNode,
    boxes: Operand,
    scores: Operand,
    most: Operand,
    overlap: Operand,
    floor: Operand,
    sigma: Operand | None = None,
) -> list[Value]:
    capacity = node.integer(most.value, "the number of boxes")
    fits = scores.rank == 1 and scores.value.size and boxes.shape == (*scores.shape, 4) and capacity > 0
    ops.require(fits, f"it cannot choose {capacity} of {boxes.value.type} by {scores.value.type}")
    ops.require(not sigma or not node.constant(sigma.value, "sigma").any(), "soft suppression is not supported")
    limits.check(capacity, limits.TABLE_ELEMENTS, f"{node.label}: the number of boxes")
    corners = ops.slice_axis(boxes.value, 1, 0, 2), ops.slice_axis(boxes.value, 1, 2, 4)
    ordered = ops.concat([ops.scalar("min", *corners), ops.scalar("max", *corners)], 1)
    _, chosen, count = _survivors(
        ordered, scores.value, capacity, *(ops.reshape(x.value, ()) for x in (overlap, floor))
    )
    columns = [chosen]
    if node.op_type == "NON_MAX_SUPPRESSION_V5":
        columns.append(ops.gather(scores.value, chosen))
    return [*(cut_or_padded(_first(column, count), 0, capacity) for column in columns), count]
