"""Fourier transforms and the mel scale. The last axis of a signal is (real) or (real, imaginary)."""

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.layouts import cut_or_padded
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.strided import Strided
from aot.ir.types import F32, F64

_PRIMES = "the time for each sample grows with the sum of the length's prime factors"


def _scaled(x: Value, real: float, imaginary: float) -> Value:
    return ops.scalar("mul", x, constant([real, imaginary], x.dtype))


def _forward(x: Value, onesided: bool) -> Value:
    if x.shape[-1] == 1 and x.shape[-2] % 2 == 0:
        half = ops.fft(x)
        mirrored = _scaled(ops.slice_axis(half, x.rank - 2, -2, 0, -1), 1, -1)
        return half if onesided else ops.concat([half, mirrored], x.rank - 2)
    spectrum = ops.fft(cut_or_padded(x, -1, 2))
    return cut_or_padded(spectrum, -2, x.shape[-2] // 2 + 1) if onesided else spectrum


def _inverse(x: Value) -> Value:
    length = x.shape[-2]
    return _scaled(ops.fft(_scaled(cut_or_padded(x, -1, 2), 1, -1)), 1 / length, -1 / length)


def _real_inverse(half: Value, length: int) -> Value:
    """A bin's mirror image adds as much to the real part as the bin itself."""
    weights = np.ones((length // 2 + 1, 1))
    weights[1 : (length + 1) // 2] = 2
    doubled = ops.scalar("mul", cut_or_padded(half, -2, len(weights)), constant(weights, half.dtype))
    return cut_or_padded(_inverse(cut_or_padded(doubled, -2, length)), -1, 1)


def _check_signal(node: OnnxNode, x: Value, length: int) -> None:
    ops.require(x.shape[-1] in (1, 2), f"the last axis of {x.type} must be 1 for real or 2 for complex numbers")
    ops.require(length > 0, f"the length of the transform is {length}")
    limits.check(length, limits.TABLE_ELEMENTS, f"{node.label}: the length of the transform")


@operator("DFT", limits=_PRIMES)
def _dft(node: OnnxNode, x: Value, dft_length: Value | None = None, axis_input: Value | None = None) -> Value:
    (listed,) = node.integers(axis_input, "the axis") if axis_input else [node.get("axis", -2)]
    axis, to_real = node.axis(listed, x.rank), node["inverse"] and node["onesided"]
    ops.require(axis < x.rank - 1, "the last axis holds the parts of a number, and cannot be transformed")
    implied = 2 * (x.shape[axis] - 1) if to_real else x.shape[axis]
    (length,) = node.integers(dft_length, "dft_length") if dft_length else [implied]
    _check_signal(node, x, length)
    signal = ops.move_axis(widened(x), axis, -2)
    if to_real:
        y = _real_inverse(signal, length)
    else:
        signal = cut_or_padded(signal, -2, length)
        y = _inverse(signal) if node["inverse"] else _forward(signal, node["onesided"])
    return ops.cast(ops.move_axis(y, -2, axis), x.dtype)


@operator("STFT", limits=_PRIMES)
def _stft(
    node: OnnxNode, x: Value, frame_step: Value, window: Value | None = None, frame_length: Value | None = None
) -> Value:
    batch, samples, parts = x.shape if x.rank != 2 else (*x.shape, 1)  # PyTorch leaves out a real signal's last axis
    (step,) = node.integers(frame_step, "frame_step")
    if window:
        length = window.size
    elif frame_length:
        length = node.integer(frame_length, "frame_length")
    else:
        length = samples
    stated = node.known(frame_length) if frame_length else None
    ops.require(stated is None or stated == length, f"a window of {length} does not fit frames of {stated}")
    ops.require(step > 0 and length <= samples, f"frames of {length} in steps of {step} do not fit {x.type}")
    shape = (batch, (samples - length) // step + 1, length, parts)
    frames = ops.view(widened(x), Strided(shape, (samples * parts, step * parts, parts, 1)))
    _check_signal(node, frames, length)
    if window:
        frames = ops.scalar("mul", frames, ops.reshape(widened(window), (length, 1)))
    return ops.cast(_forward(frames, node["onesided"]), x.dtype)


@operator("MelWeightMatrix")
def _mel_weight_matrix(node: OnnxNode, mel_bins: Value, dft_length: Value, *frequencies: Value) -> Value:
    (bands,), (length,) = node.integers(mel_bins, "num_mel_bins"), node.integers(dft_length, "dft_length")
    limits.check(max(bands, 1) * max(length, 1), limits.TABLE_ELEMENTS, f"{node.label}: the size of the matrix")
    real, dtype = F64 if all(value.static for value in frequencies) else F32, node.dtype("output_datatype")

    def edge(point: Expr, rate: Expr, lowest: Expr, highest: Expr) -> Expr:
        """The bin at one of the points that divide the range evenly on the mel scale."""
        low, high = (call("log1p", hertz.cast(real) / 700) for hertz in (lowest, highest))
        hertz = call("expm1", point * ((high - low) / (bands + 2)) + low) * 700
        return call("floor", hertz * (length + 1) / rate.cast(real))

    def triangle(k: Expr, left: Expr, centre: Expr, right: Expr) -> Expr:
        rising = where((k > left) & (k < centre), (k - left) / (centre - left), call("eq", k, centre).cast(real))
        return where((k > centre) & (k < right), (right - k) / (right - centre), rising).cast(dtype)

    edges = ops.compute(edge, constant(np.arange(bands + 2), real), *(ops.reshape(f, ()) for f in frequencies))
    bins = constant(np.arange(length // 2 + 1)[:, None], real)
    return ops.compute(triangle, bins, *(ops.slice_axis(edges, 0, k, k + bands) for k in range(3)))
