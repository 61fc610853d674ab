"""A transposed convolution, as a plain one for each phase of the stride. The phases are then interleaved."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.layouts import cut_or_padded, flipped
from aot.frontend.common.node import SourceNode
from aot.ir import Value, constant
from aot.ir.window import Window
from aot.rounding import ceil_div

_Finish = Callable[[Value], Value]

_MOST_CONVOLUTIONS = 4096


@dataclass(frozen=True)
class _Run:
    """Neighbouring phases along one axis, and the taps of the kernel that they all use."""

    phases: range
    taps: range


def transposed_conv(
    node: SourceNode,
    x: Value,
    weights: Value,
    bias: Value | None,
    windows: Sequence[Window],
    spans: Sequence[range],
    groups: int = 1,
    *,
    at_once: bool,
    fill: int = 0,
    finish: _Finish = lambda sums: sums,
) -> Value:
    """`x` has its channels last, and the weights are [inputs, outputs / groups, *kernel].

    `spans` are the parts of the whole result to keep. `at_once` makes all phases one convolution. Each convolution
    passes through `finish`, which for integers also has to give its padding the `fill`.
    """
    count, channels, strides = len(windows), weights.shape[1], [window.stride for window in windows]
    phases = math.prod(strides)
    limits.check(phases * channels * groups, limits.TABLE_ELEMENTS, f"{node.label}: the number of phases and channels")
    slides = list(map(_slide, windows, spans, x.shape[1:-1]))
    kernels = _phase_weights(weights, windows, groups)
    runs = list(map(_all_phases if at_once else _runs, windows, slides))
    limits.check(math.prod(map(len, runs)), _MOST_CONVOLUTIONS, f"{node.label}: the number of kinds of phase")
    ops.require(not bias or bias.shape == (groups * channels,), f"the bias must have {groups * channels} entries")

    def joined(chosen: list[_Run]) -> Value:
        if len(chosen) == count:
            return _phases(x, kernels, bias, slides, chosen, fill, finish)
        parts = [joined([*chosen, run]) for run in runs[len(chosen)]]
        return parts[0] if len(parts) == 1 else ops.concat(parts, count + 2 + len(chosen))

    y = joined([])
    batch, *steps = y.shape[: count + 1]
    interleaved = [axis for k in range(1, count + 1) for axis in (k, k + count + 1)]
    y = ops.transpose(y, (0, *interleaved, count + 1, y.rank - 1))
    y = ops.reshape(y, (batch, *(n * stride for n, stride in zip(steps, strides, strict=True)), groups * channels))
    for axis, (stride, span) in enumerate(zip(strides, spans, strict=True), 1):
        y = ops.slice_axis(y, axis, span.start % stride, span.start % stride + len(span))
    return y


def _slide(window: Window, span: range, size: int) -> Window:
    """The window that gives every phase of a span. Its padding may be negative."""
    taps = Window(window.size, 1, window.dilation) if window.stride == 1 else Window(_phase_taps(window))
    before = taps.reach - 1 - span.start // window.stride
    return replace(taps, before=before, after=(span.stop - 1) // window.stride + 1 - size)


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


def _phases(
    x: Value, kernels: Value, bias: Value | None, slides: list[Window], runs: list[_Run], fill: int, finish: _Finish
) -> Value:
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
        x, window = _cropped(x, axis, Window(len(run.taps), 1, dilation, before, after), fill)
        windows.append(window)
    weights = ops.reshape(kernels, (math.prod(outputs), *kernels.shape[len(outputs) :]))
    biases = bias and ops.reshape(ops.broadcast(bias, outputs), weights.shape[:1])
    return ops.reshape(finish(ops.conv(x, weights, biases, windows, groups)), shape)


def _cropped(x: Value, axis: int, window: Window, fill: int) -> tuple[Value, Window]:
    """Turns negative padding into a slice."""
    if min(window.before, window.after) <= -x.shape[axis]:  # nothing would be left to pad
        amounts = [(max(window.before, 0), max(window.after, 0)) if k == axis else (0, 0) for k in range(x.rank)]
        x, window = ops.pad(x, amounts, fill), replace(window, before=min(window.before, 0), after=min(window.after, 0))
    kept = ops.slice_axis(x, axis, max(-window.before, 0), x.shape[axis] + min(window.after, 0))
    return kept, replace(window, before=max(window.before, 0), after=max(window.after, 0))


def _phase_taps(window: Window) -> int:
    return ceil_div(window.reach, window.stride)


def _phase_weights(weights: Value, windows: Sequence[Window], groups: int) -> Value:
    """From [inputs, outputs / groups, *kernel] to [groups, *phases, outputs / groups, *taps, inputs / groups]."""
    w = ops.reshape(weights, (groups, weights.shape[0] // groups, *weights.shape[1:]))
    for k, window in enumerate(windows):
        axis = 3 + 2 * k
        head, tail = w.shape[:axis], w.shape[axis + 1 :]
        if window.stride > 1:
            w = cut_or_padded(ops.reshape(w, (*head, window.size, 1, *tail)), axis + 1, window.dilation)
            w = ops.slice_axis(ops.reshape(w, (*head, -1, *tail)), axis, 0, window.reach)
            w = cut_or_padded(w, axis, _phase_taps(window) * window.stride)
        w = flipped(ops.reshape(w, (*head, -1, window.stride, *tail)), axis)
    taps, phases = range(3, w.rank, 2), range(4, w.rank, 2)
    return ops.transpose(w, (0, *phases, 2, *taps, 1))
