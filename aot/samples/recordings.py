"""Samples for a streamed model: recordings of any length, which are cut into calls, windows or signals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aot.errors import CompileError
from aot.ir import Array, Model, TensorType
from aot.samples.arrays import Sample
from aot.samples.sources import Source, read_samples

Inputs = dict[str, Array]


@dataclass(frozen=True)
class Track:
    """An input that is streamed."""

    axis: int
    frames: int
    """That a call brings."""
    length: int
    """That the whole model takes."""


Tracks = Mapping[str, Track]


def read_recordings(sources: Iterable[Source], model: Model, consts: Mapping[str, Any], tracks: Tracks) -> list[Sample]:
    """Samples that are each one call's frames make up one recording, with the other inputs of the first."""
    sources = list(sources)
    try:
        return list(read_samples(sources, model, consts))
    except CompileError:  # they are not what the whole model takes, so bytes and text are the frames of calls
        ports = [
            replace(port, type=_with_frames(port.type, tracks[port.name])) if port.name in tracks else port
            for port in model.inputs
        ]
    axes = {name: track.axis for name, track in tracks.items()}
    samples = list(read_samples(sources, replace(model, inputs=tuple(ports)), consts, axes))
    if len(samples) < 2 or any(call_count(sample.inputs, tracks) > 1 for sample in samples):
        return samples
    joined = {name: np.concatenate([sample.inputs[name] for sample in samples], axis) for name, axis in axes.items()}
    return [Sample(samples[0].inputs | joined)]


def _with_frames(whole: TensorType, track: Track) -> TensorType:
    return TensorType(whole.dtype, (*whole.shape[: track.axis], track.frames, *whole.shape[track.axis + 1 :]))


def call_count(inputs: Inputs, tracks: Tracks) -> int:
    return int(min(inputs[name].shape[track.axis] // track.frames for name, track in tracks.items()))


def calls_in(inputs: Inputs, tracks: Tracks, calls: range) -> list[Inputs]:
    return [_cut(inputs, tracks, {name: (k * t.frames, t.frames) for name, t in tracks.items()}) for k in calls]


def calls_up_to(window: Inputs, tracks: Tracks, count: int) -> list[Inputs]:
    """The last calls before a window is the latest. Frames from before it are borrowed from its end."""
    return [
        _cut(window, tracks, {name: (t.length - k * t.frames, t.frames) for name, t in tracks.items()})
        for k in range(count, 0, -1)
    ]


def follows(window: Inputs, earlier: Inputs, tracks: Tracks) -> bool:
    """Whether one call turns the earlier window into this."""
    kept = _cut(earlier, tracks, {name: (t.frames, t.length - t.frames) for name, t in tracks.items()})
    first = _cut(window, tracks, {name: (0, t.length - t.frames) for name, t in tracks.items()})
    return all(kept[name].tobytes() == first[name].tobytes() for name in tracks)


def latest_windows(recordings: Sequence[Sample], tracks: Tracks) -> Iterator[Sample]:
    """Each one that is the latest after some call."""
    for recording in recordings:
        spare = {name: recording.inputs[name].shape[track.axis] - track.length for name, track in tracks.items()}
        for name in (name for name, frames in spare.items() if frames < 0):
            length = tracks[name].length
            problem = f"a sample has {length + spare[name]:,} frames of {name!r}, and the window takes {length:,}"
            raise CompileError(f"{problem}; give at least one whole window")
        if not any(spare.values()):
            yield recording
            continue
        for back in range(min(spare[name] // track.frames for name, track in tracks.items()), -1, -1):
            spans = {name: (spare[name] - back * t.frames, t.length) for name, t in tracks.items()}
            yield Sample(_cut(recording.inputs, tracks, spans))


def signals_of(recordings: Sequence[Sample], tracks: Tracks) -> Iterator[Sample]:
    """One after another, of the length that the whole model takes. A recording starts again to fill its last one."""
    for recording in recordings:
        counts = [-(-recording.inputs[name].shape[track.axis] // track.length) for name, track in tracks.items()]
        for k in range(min(counts)):
            yield Sample(_cut(recording.inputs, tracks, {name: (k * t.length, t.length) for name, t in tracks.items()}))


def _cut(inputs: Inputs, tracks: Tracks, spans: Mapping[str, tuple[int, int]]) -> Inputs:
    """A span is a first frame and a count, and wraps around."""
    return inputs | {
        name: inputs[name].take(np.arange(first, first + count), tracks[name].axis, mode="wrap")
        for name, (first, count) in spans.items()
    }
