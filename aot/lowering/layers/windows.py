"""Where a layer's taps fall, as C."""

from collections.abc import Sequence

from aot.lowering.layers.layer import Layer
from aot.lowering.statements import Index


def sources(layer: Layer, at: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
    """The position on each axis of the input that a tap of the output `at` reads."""
    axes = zip(layer.windows, at, taps, strict=False)
    return [output * window.stride + tap * window.dilation - window.before for window, output, tap in axes]


def inside(layer: Layer, at: Sequence[Index], taps: Sequence[tuple[Index, Index]]) -> str:
    """The test that the first and the last of some taps are off the padding on each axis. Empty if they must be."""
    tests = []
    firsts, lasts = (sources(layer, at, [pair[end] for pair in taps]) for end in range(2))
    for axis, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        window, size, (_, tap) = layer.windows[axis], layer.x.shape[axis], taps[axis]
        if first.constant < 0:
            tests.append(f"{first} >= 0")
        if window.source(layer.y.shape[axis] - 1, window.size - 1 if tap.terms else tap.constant) >= size:
            tests.append(f"{last} < {size}")
    return " && ".join(tests)
