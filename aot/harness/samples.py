"""Inputs to run a model on: the user's files, or seeded ones."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from aot import reference
from aot.compiler import Compilation, without_numpy_warnings
from aot.harness.sizes import accepted_sizes, grown_states
from aot.ir import Array, Model, TensorType
from aot.ir.model import initial_state
from aot.ir.types import integer_range, is_float
from aot.ops.scalars import cast_array
from aot.quantizer.calibration import whole_samples
from aot.samples import Sample, Source, checked_inputs, read_samples
from aot.samples.ranges import as_arguments, true_shape
from aot.samples.recordings import (
    Inputs,
    Track,
    call_count,
    calls_in,
    calls_up_to,
    follows,
    latest_windows,
    read_recordings,
)

__all__ = [
    "Sample",
    "Source",
    "checked_inputs",
    "first_states",
    "further_samples",
    "samples_for",
    "series_for",
    "tracks_of",
]

_FURTHER = ((255, 0), (10, 0), (-1, 0), (0.01, 0), (-30, 0), (1, 3))
"""A gain and an offset each."""


@without_numpy_warnings
def samples_for(compilation: Compilation, sources: Sequence[Source], seed: int, count: int) -> list[Sample]:
    """Those in `sources`, or else `count` seeded ones. They are whole windows, or signals of any length.

    With --quantize they are float whatever the ports are, and the calibration samples are the default.
    """
    model, options = compilation.imported, compilation.options
    if quantization := compilation.quantization:
        samples = whole_samples(sources or options.calibration, quantization.original, options, compilation.clock)
        return list(map(quantization.rounded, samples))
    if sources and compilation.clock:
        recordings = read_recordings(sources, model, options.consts, tracks_of(compilation))
        return recordings if compilation.clock.is_signal else list(latest_windows(recordings, tracks_of(compilation)))
    if sources:
        return list(read_samples(sources, model, options.consts))
    has_indices = any(port.type.dtype.kind in "iu" and port.type.dtype.itemsize > 1 for port in model.input_tensors)
    states = first_states(model)

    def is_accepted(sample: Sample) -> bool:
        try:
            if has_indices and not compilation.options.custom_ops:
                reference.run(model.graph, [*sample.inputs.values(), *states])
        except reference.RunError:
            return False
        return True

    def seeded(number: int) -> Sample:
        """The last has the largest sizes, and the first of several the smallest."""
        share = 1 if number == count - 1 else None if number else 0
        sizes = accepted_sizes(model, states, share, np.random.default_rng([seed, number]))
        tries = [_seeded_sample(model, sizes, seed, number, limit) for limit in (10 if number % 2 else 2, 2, 1)]
        sample = next(filter(is_accepted, tries), tries[0])
        if model.dimensions:
            states[:] = grown_states(model, [*sample.inputs.values(), *states])
        return sample

    return [seeded(number) for number in range(count)]


def tracks_of(compilation: Compilation) -> dict[str, Track]:
    call, whole = compilation.model, compilation.imported
    axes = call.streaming.input_axes if call.streaming else {}
    return {
        call.inputs[k].name: Track(axis, call.inputs[k].type.shape[axis], whole.inputs[k].type.shape[axis])
        for k, axis in axes.items()
    }


def series_for(compilation: Compilation, samples: Sequence[Sample], most: int) -> list[Inputs]:
    """The inputs of one call after another."""
    streaming, tracks, series = compilation.model.streaming, tracks_of(compilation), list[Inputs]()
    for number, inputs in enumerate(sample.inputs for sample in samples):
        if not streaming:
            series.append(inputs)
        elif number and streaming.delays is None and follows(inputs, samples[number - 1].inputs, tracks):
            series += calls_up_to(inputs, tracks, 1)
        else:
            series += calls_in(inputs, tracks, range(min(max(call_count(inputs, tracks), 1), most)))
    return series[:most]


def further_samples(model: Model, seed: int) -> Iterator[Sample]:
    """Louder, quieter and one-sided ones, for branches and layers that the usual samples leave idle."""
    for number, (gain, offset) in enumerate(_FURTHER):
        sizes = accepted_sizes(model, first_states(model), None if number else 1, np.random.default_rng([seed, number]))
        inputs = _seeded_sample(model, sizes, seed + 1, number, 10 if number % 2 else 2).inputs
        yield Sample({name: _amplified(array, gain, offset) for name, array in inputs.items()})


def _amplified(array: Array, gain: float, offset: float) -> Array:
    if not is_float(array.dtype) and (array.dtype.kind == "b" or array.itemsize > 2):
        return array
    return cast_array(np.asarray(array.astype(np.float64) * gain + offset), array.dtype)


def first_states(model: Model) -> list[Array]:
    return [initial_state(port) for port in model.states]


def _seeded_sample(model: Model, sizes: Mapping[str, int], seed: int, number: int, index_limit: int) -> Sample:
    """Floats are uniform in [0, 1) and normal by turns. Wide integers are often indices or masks, so stay small."""
    generator = np.random.default_rng([seed, number])

    def draw(type_: TensorType) -> Array:
        values: Array
        if is_float(type_.dtype):
            values = generator.standard_normal(type_.shape) if number % 2 else generator.random(type_.shape)
        elif type_.dtype.kind == "b":
            values = generator.integers(0, 2, type_.shape)
        elif type_.dtype.itemsize <= 2 and index_limit > 1:
            values = generator.integers(*integer_range(type_.dtype), type_.shape, endpoint=True)
        else:
            values = generator.integers(0, index_limit, type_.shape)
        return np.asarray(values).astype(type_.dtype)

    arrays = {port.name: draw(TensorType(port.type.dtype, true_shape(port, sizes))) for port in model.input_tensors}
    return Sample(as_arguments(model.inputs, arrays))
