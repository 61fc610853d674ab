"""How time enters a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from aot.errors import CompileError
from aot.frontend.common.names import check_names
from aot.ir import Model
from aot.options import Options


@dataclass(frozen=True)
class Feed:
    """One input that is streamed."""

    axis: int
    frames: int
    """That each call brings."""
    is_given: bool
    """Whether the user chose that number."""


@dataclass(frozen=True)
class Clock:
    feeds: Mapping[int, Feed]
    """By the input's position."""
    call: int | None = None
    """A signal is planned at this call, which is far from both of its ends. None for a window."""

    @property
    def is_signal(self) -> bool:
        return self.call is not None

    def slower(self, factor: int) -> "Clock":
        """With more frames to a call, where the user left that open."""
        feeds = {
            k: feed if feed.is_given else replace(feed, frames=feed.frames * factor) for k, feed in self.feeds.items()
        }
        return replace(self, feeds=feeds)


def clock_of(model: Model, options: Options) -> Clock:
    """That of a window. An input whose FRAMES is left out starts with one frame to a call."""
    positions = {port.name: position for position, port in enumerate(model.inputs)}
    check_names("--stream", options.streams, positions, "input")
    feeds = {}
    for name, stream in options.streams.items():
        port = model.inputs[positions[name]]
        rank = len(port.type.shape)
        if not -rank <= stream.axis < rank:
            raise CompileError(f"--stream: the input {name!r} is {port.type}, and has no axis {stream.axis}")
        order = [0, *range(2, rank), 1] if name in options.channels_last else list(range(rank))
        axis, frames = order.index(stream.axis % rank), stream.frames or 1
        if frames > (length := port.type.shape[axis]):
            problem = f"the window of {name!r} has {length:,} frames along axis {stream.axis}"
            raise CompileError(f"--stream: {problem}, so a call cannot bring {frames:,}")
        feeds[positions[name]] = Feed(axis, frames, stream.frames is not None)
    return Clock(feeds)
