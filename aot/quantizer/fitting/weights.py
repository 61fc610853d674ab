"""Rounds a layer's weights one input at a time, and lets those that follow make up for the error, as GPTQ does."""

from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array
from aot.ir.types import F32, I8, I16
from aot.quantizer.fitting.statistics import Moments
from aot.quantizer.matrices import as_matrices, as_weights, input_channels
from aot.reference import elements

_DAMPING = 0.003
_TRIED_WEIGHTS = 2**19
"""How many weights may be rounded in search of a layer's scales."""
_MOST_TRIES = 16
_LARGEST_BIAS = 2**29


@dataclass(frozen=True)
class RoundedWeights:
    integers: Array
    """In the shape of the layer's weights."""
    units: Array
    """For each output channel, what one step of the input times one step of a weight stands for."""
    effective: Array
    """The float weights that do to the dequantised input what the integers do."""
    bias: Array


def round_weights(node: ops.Product, moments: Moments, input_steps: Array, bits: int) -> RoundedWeights:
    """`input_steps` has the scale of each channel of the input."""
    original, bias = as_matrices(node, elements(node.inputs[1])), elements(node.inputs[2])
    steps = input_steps[input_channels(node)].astype(np.float64)
    # From here on the inputs count steps.
    weights = original * steps[:, None]
    hessians = [_hessian(moments, number, steps[:, block]) for number, block in enumerate(moments.blocks)]
    low, high = (-8, 7) if bits == 4 else (1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1)
    least = np.abs(bias).reshape(weights.shape[:2]) / _LARGEST_BIAS
    units = _likely_units(weights, least, _diagonal(moments, hessians), low, high)

    wanted = weights / units[..., None]
    integers, errors = np.empty(wanted.shape), np.zeros(units.shape)
    for block, hessian in zip(moments.blocks, hessians, strict=True):
        integers[..., block], error = _with_feedback(wanted[..., block], hessian, low, high)
        errors += error * units**2
    best = errors.argmin(axis=0)[None]
    units = np.take_along_axis(units, best, axis=0)[0]
    integers = np.take_along_axis(integers, best[..., None], axis=0)[0]

    effective = integers * units[..., None] / steps[:, None]
    drift = np.einsum("god,gd->go", effective - original, moments.mean).reshape(-1)
    return RoundedWeights(
        as_weights(node, integers).astype(I16 if bits > 8 else I8),
        units.reshape(-1),
        as_weights(node, effective).astype(F32),
        (bias - drift).astype(F32),
    )


def _hessian(moments: Moments, number: int, steps: Array) -> Array:
    """The covariance of the rounded inputs, trusted less the fewer rows it comes from."""
    covariance = moments.covariance(number) / steps[:, :, None] / steps[:, None, :]
    size = steps.shape[1]
    variances = np.maximum(np.einsum("gii->gi", covariance), 0)
    doubt = size / (size + 4 * moments.count)
    diagonal = doubt * variances + (_DAMPING + doubt / 8) * variances.mean(axis=1, keepdims=True) + 1 / 12
    return np.asarray((1 - doubt) * covariance + diagonal[:, :, None] * np.eye(size))


def _diagonal(moments: Moments, hessians: list[Array]) -> Array:
    diagonal = np.empty(moments.mean.shape)
    for block, hessian in zip(moments.blocks, hessians, strict=True):
        diagonal[:, block] = np.einsum("gii->gi", hessian)
    return diagonal


def _likely_units(weights: Array, least: Array, variances: Array, low: int, high: int) -> Array:
    """[tries, groups, outputs]: the scales with which plain rounding does best."""
    full = np.maximum(weights.max(axis=2) / high, weights.min(axis=2) / low)
    least = np.maximum(least, (full.max() or 1) * 2**-14)
    tries = int(np.clip(_TRIED_WEIGHTS // weights.size, 1, _MOST_TRIES))
    coverages = np.linspace(0.5 if high < 8 else 0.95, 1.05, max(4 * tries, 12))
    units = np.maximum(full * coverages[:, None, None], least)
    errors, weights = np.empty(units.shape), weights.astype(F32)
    for error, unit in zip(errors, units.astype(F32), strict=True):
        wanted = weights / unit[..., None]
        missed = np.clip(np.rint(wanted), low, high) - wanted
        error[:] = (np.square(missed) @ variances[..., None].astype(F32))[..., 0] * unit.astype(np.float64) ** 2
    return np.take_along_axis(units, np.argsort(errors, axis=0, kind="stable")[:tries], axis=0)


def _with_feedback(wanted: Array, hessian: Array, low: int, high: int) -> tuple[Array, Array]:
    """The integers for [tries, groups, outputs, depth] weights, and the squared error that each output is left with."""
    tries, groups, outputs, depth = wanted.shape
    # The inputs that vary most go first, while there are still many to make up for them.
    order = np.argsort(-np.einsum("gii->i", hessian), kind="stable")
    backwards = order[::-1]
    upper = np.linalg.cholesky(hessian[:, backwards][:, :, backwards])[:, ::-1, ::-1]
    pivots = np.einsum("gii->gi", upper)
    feedback = np.ascontiguousarray((upper / pivots[:, None, :]).transpose(0, 2, 1), F32)

    columns = np.ascontiguousarray(wanted[..., order].transpose(1, 3, 0, 2), F32).reshape(groups, depth, -1)
    integers, missed, error = np.empty_like(columns), np.empty_like(columns), np.zeros((groups, tries * outputs))
    for k in range(depth):
        target = columns[:, k] + (feedback[:, k, None, :k] @ missed[:, :k])[:, 0]
        integers[:, k] = np.clip(np.rint(target), low, high)
        missed[:, k] = columns[:, k] - integers[:, k]
        error += np.square((target - integers[:, k]) * pivots[:, k, None])
    arranged = integers[:, np.argsort(order)].reshape(groups, depth, tries, outputs).transpose(2, 0, 3, 1)
    return arranged, error.reshape(groups, tries, outputs).transpose(1, 0, 2)
