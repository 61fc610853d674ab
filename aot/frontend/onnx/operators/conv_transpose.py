"""ConvTranspose, as a convolution for each phase of the stride. The phases are then interleaved."""

import itertools
import math
from dataclasses import dataclass, replace

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.interface.rewiring import behind_views
from aot.frontend.common.layouts import channels_first, channels_last, flipped, resized
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.windows import auto_pad, declared_windows, per_axis
from aot.ir import Value, constant
from aot.ir.window import Window
from aot.rounding import ceil_div

_MOST_CONVOLUTIONS = 4096


@dataclass(frozen=True)
class _Run:
    """Neighbouring phases along one axis, and the taps of the kernel that they all use."""

    phases: range
    taps: range


@operator("ConvTranspose")
def _conv_transpose(node: OnnxNode, x: Value, weights: Value, bias: Value | None = None) -> Value:
    windows, groups = declared_windows(node, x.shape[2:], weights.shape[2:]), node["group"]
    if groups < 1 or x.shape[1] != weights.shape[0] or x.shape[1] % groups:
        raise node.error(f"the weights {weights.type} do not fit {x.type} in {groups} groups")
    count, channels, strides = len(windows), weights.shape[1], [window.stride for window in windows]
    spans = _output_spans(node, windows, x.shape[2:])
    phases = math.prod(strides)
    limits.check(phases * channels * groups, limits.TABLE_ELEMENTS, f"{node.label}: the number of phases and channels")
    slides = list(map(_slide, windows, spans, x.shape[2:]))
    kernels = _phase_weights(weights, windows, groups)
    runs = list(map(_all_phases if _is_dequantized(x) else _runs, windows, slides))
    limits.check(math.prod(map(len, runs)), _MOST_CONVOLUTIONS, f"{node.label}: the number of kinds of phase")
    ops.require(not bias or bias.shape == (groups * channels,), f"the bias must have {groups * channels} entries")
    image = channels_last(x)

    def joined(chosen: list[_Run]) -> Value:
        if len(chosen) == count:
            return _phases(image, kernels, bias, slides, chosen)
        parts = [joined([*chosen, run]) for run in runs[len(chosen)]]
        return parts[0] if len(parts) == 1 else ops.concat(parts, count + 2 + len(chosen))

    y = joined([])
    batch, *steps = y.shape[: count + 1]
    interleaved = [axis for k in range(1, count + 1) for axis in (k, k + count + 1)]
    y = ops.transpose(y, (0, *interleaved, count + 1, y.rank - 1))
    y = ops.reshape(y, (batch, *(n * stride for n, stride in zip(steps, strides, strict=True)), groups * channels))
    for axis, (stride, span) in enumerate(zip(strides, spans, strict=True), 1):
        y = ops.slice_axis(y, axis, span.start % stride, span.start % stride + len(span))
    return channels_first(y)


def _slide(window: Window, span: range, size: int) -> Window:
    """The window that gives every phase of a span. Its padding may be negative."""
    taps = Window(window.size, 1, window.dilation) if window.stride == 1 else Window(_phase_taps(window))
    before = taps.reach - 1 - span.start // window.stride
    return replace(taps, before=before, after=(span.stop - 1) // window.stride + 1 - size)


def _is_dequantized(x: Value) -> bool:
    node = behind_views(x)[0].made_by(ops.Map)
    return bool(node and node.expr.op == "dequantize")


def _all_phases(window: Window, slide: Window) -> list[_Run]:
    """One convolution, with zero weights where a phase has fewer taps. It would spread an infinity or a NaN."""
    return [_Run(range(window.stride), range(slide.size))]


def _runs(window: Window, slide: Window) -> list[_Run]:
    """Each phase with its own taps and no others."""
    if window.stride == 1:
        return _all_phases(window, slide)
    used: dict[int, list[int]] = {}
    for tap in reversed(range(window.size)):
        step, phase = divmod(tap * window.dilation, window.stride)
        used.setdefault(phase, []).append(slide.size - 1 - step)
    spacing = window.dilation // math.gcd(window.dilation, window.stride)
    taps = {phase: range(listed[0], listed[-1] + 1, spacing) for phase, listed in used.items()}
    changes = {edge for phase in taps for edge in (phase, phase + 1) if taps.get(edge) != taps.get(edge - 1)}
    edges = sorted({0, *changes, window.stride})
    return [_Run(range(start, stop), taps.get(start, range(0))) for start, stop in itertools.pairwise(edges)]


def _phases(x: Value, kernels: Value, bias: Value | None, slides: list[Window], runs: list[_Run]) -> Value:
    """[batch, *steps, groups, *phases, channels], for one run along each axis."""
    groups, channels = kernels.shape[0], kernels.shape[len(runs) + 1]
    outputs = (groups, *(len(run.phases) for run in runs), channels)
    shape = (x.shape[0], *(slide.outputs(size) for slide, size in zip(slides, x.shape[1:-1], strict=True)), *outputs)
    bias = bias and ops.reshape(bias, (groups, *[1] * len(runs), channels))
    if not all(run.taps for run in runs):
        return ops.broadcast(bias or constant(0, x.dtype), shape)
    windows = []
    for axis, (slide, run) in enumerate(zip(slides, runs, strict=True), 1):
        kernels = ops.slice_axis(kernels, axis, run.phases.start, run.phases.stop)
        kernels = ops.slice_axis(kernels, axis + len(runs) + 1, run.taps.start, run.taps.stop, run.taps.step)
        before = slide.before - run.taps[0]
        after = slide.after - (slide.size - 1 - run.taps[-1])
        dilation = slide.dilation * run.taps.step if len(run.taps) > 1 else 1
        x, window = _cropped(x, axis, Window(len(run.taps), 1, dilation, before, after))
        windows.append(window)
    weights = ops.reshape(kernels, (math.prod(outputs), *kernels.shape[len(outputs) :]))
    biases = bias and ops.reshape(ops.broadcast(bias, outputs), weights.shape[:1])
    return ops.reshape(ops.conv(x, weights, biases, windows, groups), shape)


def _output_spans(node: OnnxNode, windows: list[Window], space: tuple[int, ...]) -> list[range]:
    """For each axis, the part of the unpadded transposed convolution that is the output."""
    mode, extras = auto_pad(node), per_axis(node, "output_padding", len(space), 0)
    shape = (node.get("output_shape") or [None] * len(space))[-len(space) :]
    spans = []
    for window, size, extra, wanted in zip(windows, space, extras, shape, strict=True):
        full = (size - 1) * window.stride + window.reach + extra
        if wanted is None and mode.startswith("SAME"):
            wanted = size * window.stride
        if wanted is None:
            spans.append(range(window.before, full - window.after))
        else:
            total = max(full - wanted, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            spans.append(range(before, before + wanted))
    if not all(spans):
        raise node.error("the padding leaves no output")
    return spans


def _cropped(x: Value, axis: int, window: Window) -> tuple[Value, Window]:
    """Turns negative padding into a slice."""
    if min(window.before, window.after) <= -x.shape[axis]:  # nothing would be left to pad
        amounts = [(max(window.before, 0), max(window.after, 0)) if k == axis else (0, 0) for k in range(x.rank)]
        x, window = ops.pad(x, amounts), replace(window, before=min(window.before, 0), after=min(window.after, 0))
    kept = ops.slice_axis(x, axis, max(-window.before, 0), x.shape[axis] + min(window.after, 0))
    return kept, replace(window, before=max(window.before, 0), after=max(window.after, 0))


def _phase_taps(window: Window) -> int:
    return ceil_div(window.reach, window.stride)


def _phase_weights(weights: Value, windows: list[Window], groups: int) -> Value:
    """From [inputs, outputs / groups, *kernel] to [groups, *phases, outputs / groups, *taps, inputs / groups]."""
    w = ops.reshape(weights, (groups, weights.shape[0] // groups, *weights.shape[1:]))
    for k, window in enumerate(windows):
        axis = 3 + 2 * k
        head, tail = w.shape[:axis], w.shape[axis + 1 :]
        if window.stride > 1:
            w = resized(ops.reshape(w, (*head, window.size, 1, *tail)), axis + 1, window.dilation)
            w = ops.slice_axis(ops.reshape(w, (*head, -1, *tail)), axis, 0, window.reach)
            w = resized(w, axis, _phase_taps(window) * window.stride)
        w = flipped(ops.reshape(w, (*head, -1, window.stride, *tail)), axis)
    taps, phases = range(3, w.rank, 2), range(4, w.rank, 2)
    return ops.transpose(w, (0, *phases, 2, *taps, 1))
