"""Trees, the FFT, non-maximum suppression and region pooling."""

from typing import Any

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.ir import Array
from aot.ops.reductions import neutral
from aot.ops.scalars import SCALARS
from aot.ops.special import MOST_SAMPLES
from aot.reference.interpreter import RunError, meaning
from aot.reference.movement import INDEX_OUT_OF_RANGE


@meaning(ops.Trees)
def _trees(node: ops.Trees, x: Array, *tables: Array) -> Array:
    roots, columns, features, thresholds, children, leaves = tables
    at = np.tile(roots.astype(np.int64), (len(x), 1))
    while (walking := at >= 0).any():
        branches = at[walking]
        passed = x[walking.nonzero()[0], features[branches]] <= thresholds[branches]
        at[walking] = children[branches, passed.astype(np.int64)]
    # Rounding after each tree, as the C does, settles a tied vote the same way.
    result = np.full(node.output.shape, neutral(node.kind, leaves.dtype), leaves.dtype)
    for reached, column in zip(at.T, columns.tolist(), strict=True):
        targets = result[:, column : column + leaves.shape[1]]
        targets[:] = SCALARS[node.kind].numpy(targets, leaves[~reached])
    return result


@meaning(ops.Fft)
def _fft(node: ops.Fft, x: Array) -> Array:
    wide = np.ascontiguousarray(x, np.float64)
    spectrum = np.fft.rfft(wide, axis=-2) if x.shape[-1] == 1 else np.fft.fft(wide.view(np.complex128), axis=-2)
    return np.concatenate([spectrum.real, spectrum.imag], -1)


@meaning(ops.Suppress)
def _suppress(node: ops.Suppress, boxes: Array, scores: Array, most: Array, overlap: Array, floor: Array) -> list[Any]:
    rows, count = np.zeros(node.outputs[0].shape, np.int64), 0
    for image, category in np.ndindex(scores.shape[:2]):
        low, high, score = boxes[image, :, :2], boxes[image, :, 2:], scores[image, category]
        areas, order = (high - low).prod(1), np.argsort(-score, kind="stable")
        left = order[~np.isnan(score[order]) & ~(score[order] <= floor)]
        for _ in range(min(int(most), node.capacity)):
            if not left.size:
                break
            best, left = left[0], left[1:]
            rows[count] = image, category, best
            count += 1
            sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
            shared = sides.prod(1)
            left = left[~((sides > 0).all(1) & (shared / (areas[best] + areas[left] - shared) > overlap))]
    return [rows, count]


def _taps(bin_: Array, size: int, kind: str) -> tuple[Array, Array]:
    """The pixels that a bin's samples read along one axis and their weights, each [samples, taps]."""
    start, length, samples = bin_
    count = int(min(samples, MOST_SAMPLES)) if samples > 0 else 0
    places = start + (np.arange(count, dtype=bin_.dtype)[:, None] + 0.5) * length / count
    inside = (places >= -1) & (places <= size)
    places = np.clip(np.where(inside, places, 0), 0, size - 1)
    low = places.astype(np.int64)
    if kind == "max":
        return low, inside * 1.0
    return np.hstack([low, np.minimum(low + 1, size - 1)]), np.hstack([1 - (places - low), places - low]) * inside


@meaning(ops.RegionPool)
def _region_pool(node: ops.RegionPool, x: Array, images: Array, rows: Array, columns: Array) -> Array:
    if ((images < 0) | (images >= len(x))).any():
        raise RunError(INDEX_OUT_OF_RANGE, f"{', '.join(node.origin)}: a region names an image that does not exist")
    result, kind = np.zeros(node.output.shape), node.kind
    for region, image in enumerate(images):
        across = [_taps(bin_, x.shape[2], kind) for bin_ in columns[region]]
        for i, (ys, y_weights) in enumerate(_taps(bin_, x.shape[1], kind) for bin_ in rows[region]):
            for j, (xs, x_weights) in enumerate(across):
                if len(ys) and len(xs):
                    terms = x[image][np.ix_(ys.ravel(), xs.ravel())] * np.outer(y_weights, x_weights)[..., None]
                    pooled = terms.sum((0, 1)) / (len(ys) * len(xs)) if kind == "mean" else terms.max((0, 1))
                    result[region, i, j] = pooled
    return result


@meaning(ops.Custom)
def _custom(node: ops.Custom, *operands: Array) -> Array:
    raise CompileError(f"{', '.join(node.origin)}: the numpy reference cannot run the C function {node.function}")
