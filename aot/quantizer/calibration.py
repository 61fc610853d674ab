"""The calibration samples, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from aot.errors import CompileError
from aot.ir import Array, Model
from aot.ir.model import initial_state
from aot.ir.types import is_float
from aot.options import Options
from aot.quantizer.batches import Arrays, BatchEvaluator, batch_size
from aot.reference import RunError
from aot.samples import Sample, Source, read_samples
from aot.samples.recordings import Track, latest_windows, read_recordings, signals_of
from aot.streams import Clock

_FEW = 16
_BAR = 20
_WINDOWS_OVER_A_FRAME = 4


def whole_samples(sources: Sequence[Source], model: Model, options: Options, clock: Clock | None) -> Iterator[Sample]:
    """For --stream, recordings are cut into windows or signals of the length that the whole model takes."""
    if clock is None:
        return read_samples(sources, model, options.consts)
    ports = {model.inputs[position]: feed for position, feed in clock.feeds.items()}
    tracks = {port.name: Track(feed.axis, feed.frames, port.type.shape[feed.axis]) for port, feed in ports.items()}
    recordings = read_recordings(sources, model, options.consts, tracks)
    if clock.is_signal:
        return signals_of(recordings, tracks)
    calls = max(min(track.length // track.frames for track in tracks.values()) // _WINDOWS_OVER_A_FRAME, 1)
    return latest_windows(recordings, {name: replace(own, frames=calls * own.frames) for name, own in tracks.items()})


class Calibration:
    """Reads the files again for each pass over them, so that memory does not grow with their number."""

    def __init__(self, model: Model, options: Options, clock: Clock | None, progress: Callable[[str], None]) -> None:
        self.model, self._options, self._clock, self._progress = model, options, clock, progress
        self._batch_size = batch_size(model.graph)
        self.count, self._all_alike = self._checked()

    @property
    def notes(self) -> list[str]:
        advice = "so other inputs may fall outside the ranges; give --calibration about a hundred typical samples"
        if self._all_alike and self.count > 1:
            return [f"the {self.count} calibration samples are all alike, {advice}"]
        return [f"there are fewer than {_FEW} calibration samples, {advice}"] if self.count < _FEW else []

    @cached_property
    def first(self) -> Arrays:
        return next(self.batches("reading samples"))

    def batches(self, doing: str) -> Iterator[Arrays]:
        """The graph's inputs. Each state is as the float model has it after the frames before."""
        frames = self._frames()
        for done in range(0, self.count, self._batch_size):
            self.progress(doing, done, self.count)
            yield [np.concatenate(column) for column in zip(*islice(frames, self._batch_size), strict=True)]

    def progress(self, doing: str, done: int, total: int) -> None:
        self._progress(f"{doing} [{'#' * (_BAR * done // total):{_BAR}}] {done}/{total}")

    def _samples(self) -> Iterator[Sample]:
        return whole_samples(self._options.calibration, self.model, self._options, self._clock)

    def _frames(self) -> Iterator[Arrays]:
        model = self.model
        states = initial_states(model)
        for number, sample in enumerate(self._samples()):
            frame = [*(sample.inputs[port.name][None] for port in model.inputs), *states]
            yield frame
            if states:
                try:
                    states = BatchEvaluator().run(model.graph, frame)[len(model.outputs) :][: len(states)]
                except RunError as error:
                    raise CompileError(f"--calibration: the model fails on sample {number}: {error}") from None

    def _checked(self) -> tuple[int, bool]:
        """How many samples there are, and whether they are all alike."""
        first: dict[str, Array] = {}
        count, alike = 0, True
        for count, sample in enumerate(self._samples(), 1):
            first = first or sample.inputs
            for name, array in sample.inputs.items():
                # A mask may hold minus infinity.
                if is_float(array.dtype) and not (array < np.inf).all():
                    problem = f"the input {name!r} holds NaN or infinity in sample {count - 1}, counting from 0"
                    raise CompileError(f"--calibration: {problem}; mend that sample, or leave it out")
                alike = alike and np.array_equal(array, first[name])
        if not count:
            raise CompileError("--calibration holds no samples; give it about a hundred typical inputs")
        return count, alike


def initial_states(model: Model) -> Arrays:
    return [initial_state(port)[None] for port in model.states]
