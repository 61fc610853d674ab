"""The geometry that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Window:
    """A sliding window along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def __repr__(self) -> str:
        stride = f"s{self.stride}" if self.stride != 1 else ""
        dilation = f"d{self.dilation}" if self.dilation != 1 else ""
        padding = f"p{self.before}:{self.after}" if self.is_padded else ""
        return f"k{self.size}{stride}{dilation}{padding}"

    @property
    def is_padded(self) -> bool:
        return bool(self.before or self.after)

    @property
    def is_pointwise(self) -> bool:
        return self.size == self.stride == 1 and not self.is_padded

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def outputs(self, inputs: int) -> int:
        return (inputs + self.before + self.after - self.reach) // self.stride + 1

    def source(self, output: int, tap: int) -> int:
        """The input position that a tap reads. Padding lies outside `range(inputs)`."""
        return output * self.stride + tap * self.dilation - self.before

    def restricted(self, size: int, outputs: range, taps: range) -> tuple[range, Window]:
        """Those of `size` inputs that these taps need for these outputs, and the window over those inputs alone."""
        first = self.source(outputs[0], taps[0])
        last = self.source(outputs[-1], taps[-1])
        inputs = range(max(first, 0), min(last + 1, size))
        return inputs, replace(self, size=len(taps), before=inputs.start - first, after=last + 1 - inputs.stop)


def image_padding(windows: Sequence[Window]) -> list[tuple[int, int]]:
    """What they add before and after each axis of a channels-last image."""
    return [(0, 0), *((window.before, window.after) for window in windows), (0, 0)]


def unpadded(windows: Sequence[Window]) -> tuple[Window, ...]:
    return tuple(replace(window, before=0, after=0) for window in windows)
