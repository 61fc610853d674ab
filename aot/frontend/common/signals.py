"""Gives a length to the open time axis of a signal."""

from collections.abc import Sequence

from aot.errors import CompileError
from aot.options import Options
from aot.options.values import Signal


class OpenAxisError(CompileError):
    """A streamed axis has no length. `aot.streams` imports the model again, with lengths of its own choice."""


def signal_length(name: str, is_open: Sequence[bool], options: Options) -> tuple[int, int] | None:
    """The axis and the length to import it at, if this input is a signal."""
    stream = options.streams.get(name)
    if stream is None or not -len(is_open) <= stream.axis < len(is_open):
        return None
    if is_open[stream.axis] and not isinstance(stream, Signal):
        raise OpenAxisError(f"--stream: axis {stream.axis} of {name!r} is open")
    if isinstance(stream, Signal) and not is_open[stream.axis]:
        problem = f"{name!r} is a window, but another input is a signal"
        raise CompileError(f"--stream: {problem}; give that one a length too, with --shape")
    return (stream.axis, stream.length) if isinstance(stream, Signal) else None
