"""Primitives whose control flow follows the data or the user: `trees`, `fft`, `suppress`, `region_pool`, `custom`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aot.ir import Array, TensorType, Value
from aot.ir.types import I64, is_float, is_integer
from aot.ops.axes import Along, AxisMap, same_axis
from aot.ops.core import Primitive, require


def trees(x: Value, tables: Sequence[Value], kind: str, targets: int) -> Value:
    """For each row of `x`, the `add`, `min` or `max` of the leaves that it reaches, in the order of the trees.

    The tables are constants: (roots, columns, features, thresholds, children, leaves). From branch `n` a row goes to
    `children[n, row[features[n]] <= thresholds[n]]`, which is an earlier branch, or `~k` for row `k` of `leaves`.
    The leaves of tree `t` fill the targets from `columns[t]` on.
    """
    return Trees((x, *tables), kind=kind, targets=targets).output


@dataclass(frozen=True, eq=False)
class Trees(Primitive):
    op = "trees"
    kind: str
    targets: int

    def shape_rule(self) -> TensorType:
        x, roots, columns, features, thresholds, children, leaves = self.inputs
        require(x.rank == 2 and is_integer(x.dtype), "the operand must be a matrix of integers")
        require(thresholds.type == TensorType(x.dtype, features.shape), "each branch needs a threshold")
        require(children.shape == (features.size, 2) and roots.shape == columns.shape, "the tables differ in length")
        require(leaves.rank == 2 and leaves.shape[1] <= self.targets, "the leaves do not fit the targets")
        return TensorType(leaves.dtype, (x.shape[0], self.targets))

    def follows(self, axis: int) -> AxisMap | None:
        return {0: Along(0)} if axis == 0 else None


def fft(x: Value) -> Value:
    """The forward discrete Fourier transform of [..., samples, 2], whose last axis is (real, imaginary).

    It also takes an even number of real samples, as [..., samples, 1], and then gives the bins up to half the rate.
    """
    return Fft((x,)).output


def roots_of_unity(count: int) -> Array:
    """[count, 2]: exp(-2 pi i k / count). Rounding makes the zeros exact, and hides this CPU's last bit."""
    angles = np.arange(count) * (-2 * np.pi / count)
    return np.stack([np.cos(angles), np.sin(angles)], 1).round(15)


@dataclass(frozen=True, eq=False)
class Fft(Primitive):
    op = "fft"

    def shape_rule(self) -> TensorType:
        (x,) = self.inputs
        require(x.rank >= 2 and x.shape[-2] and x.shape[-1] in (1, 2) and is_float(x.dtype), "it takes samples")
        *rows, samples, parts = x.shape
        require(parts == 2 or samples % 2 == 0, "real samples must be even in number")
        return TensorType(x.dtype, (*rows, samples if parts == 2 else samples // 2 + 1, 2))

    def follows(self, axis: int) -> AxisMap | None:
        return same_axis(self, axis) if axis < self.output.rank - 2 else None


def suppress(
    boxes: Value, scores: Value, most: Value, overlap: Value, floor: Value, capacity: int
) -> tuple[Value, Value]:
    """Non-maximum suppression. Gives rows of (image, class, box) followed by zeros, and the number of such rows.

    Boxes are [images, boxes, 4] as (low, low, high, high), and scores [images, classes, boxes]. A class keeps at most
    `most` and `capacity` boxes. A score that is NaN or at most `floor` takes no part.
    """
    rows, count = Suppress((boxes, scores, most, overlap, floor), capacity=capacity).outputs
    return rows, count


@dataclass(frozen=True, eq=False)
class Suppress(Primitive):
    op = "suppress"
    capacity: int

    def shape_rule(self) -> list[TensorType]:
        boxes, scores, most, overlap, floor = self.inputs
        require(scores.rank == 3 and is_float(scores.dtype), "scores must be [images, classes, boxes]")
        images, classes, count = scores.shape
        require(boxes.type == TensorType(scores.dtype, (images, count, 4)), "the boxes do not fit the scores")
        require(overlap.type == floor.type == TensorType(scores.dtype, ()), "the thresholds must be scalars")
        require(most.type == TensorType(I64, ()), "the number of boxes must be an int64 scalar")
        return [TensorType(I64, (images * classes * self.capacity, 3)), TensorType(I64, ())]


MOST_SAMPLES = 4096
"""Along one axis of one bin of `region_pool`, so that any input takes a bounded time."""


def region_pool(x: Value, images: Value, rows: Value, columns: Value, kind: str) -> Value:
    """Pools bins of regions of the channels-last `x`, giving [regions, rows, columns, channels].

    `rows` and `columns` are [regions, bins, 3]: each bin's start, length and number of evenly spaced samples.
    `mean` averages bilinear samples, `peak` takes the largest weighted corner of any of them, and `max` the largest
    pixel that holds a sample. Samples off the image are zero, and so is a bin with none.
    """
    return RegionPool((x, images, rows, columns), kind=kind).output


@dataclass(frozen=True, eq=False)
class RegionPool(Primitive):
    op = "region_pool"
    checks_indices = True
    kind: str

    def shape_rule(self) -> TensorType:
        x, images, rows, columns = self.inputs
        require(x.rank == 4 and all(x.shape[:3]) and is_float(x.dtype), "it takes 2-D images that are not empty")
        require(max(x.shape[1:3]) <= 2**24, "float32 cannot number more than 2^24 pixels along a side")
        require(images.rank == 1 and images.dtype == I64, "each region needs the number of its image")
        for bins in (rows, columns):
            require(bins.dtype == x.dtype and bins.shape[::2] == (images.size, 3), "the bins do not fit the regions")
        return TensorType(x.dtype, (images.size, rows.shape[1], columns.shape[1], x.shape[3]))

    def follows(self, axis: int) -> AxisMap:
        regions = {1: Along(0), 2: Along(0), 3: Along(0)}
        return [regions, {2: Along(1)}, {3: Along(1)}, {0: Along(3)}][axis]


def custom(function: str, inputs: Sequence[Value], results: Sequence[TensorType]) -> tuple[Value, ...]:
    """Calls the user's `int function(inputs..., outputs...)`. A status other than 0 ends the run."""
    return Custom(tuple(inputs), function=function, results=tuple(results)).outputs


@dataclass(frozen=True, eq=False)
class Custom(Primitive):
    op = "custom"
    pure = False
    function: str
    results: tuple[TensorType, ...]

    def shape_rule(self) -> list[TensorType]:
        return list(self.results)
