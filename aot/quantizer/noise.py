"""Noise: an output's RMS error against the float model, over its standard deviation."""

from collections.abc import Sequence

import numpy as np

from aot.ir import Array, Model, Port
from aot.ir.types import F32, is_float
from aot.quantizer.batches import Arrays, BatchEvaluator
from aot.quantizer.calibration import Calibration, initial_states
from aot.quantizer.grids import Grid


class Noise:
    """Of one tensor, over many samples."""

    def __init__(self) -> None:
        self._count = 0
        self._mean = self._deviations = self._errors = 0.0

    def add(self, actual: Array, expected: Array) -> None:
        actual, expected = np.broadcast_arrays(actual, expected)
        finite = np.isfinite(expected)
        actual, expected = actual[finite].astype(float), expected[finite].astype(float)
        if expected.size:
            gap, count = expected.mean() - self._mean, self._count + expected.size
            self._deviations += expected.var() * expected.size + gap**2 * self._count * expected.size / count
            self._mean += gap * expected.size / count
            self._count = count
            self._errors += np.square(actual - expected).sum()

    @property
    def value(self) -> float:
        """What never varies is measured against its size."""
        spread = self._deviations or self._mean**2 * self._count or self._count
        return float(np.sqrt(self._errors / spread)) if spread else 0.0


def judged_outputs(ports: Sequence[Port]) -> list[int]:
    """The float ones, if there are any."""
    return [k for k, port in enumerate(ports) if is_float(port.type.dtype)] or list(range(len(ports)))


def port_grid(port: Port, original: Port) -> Grid | None:
    """That of a port which was float."""
    if port.type == original.type or port.scale is None:
        return None
    return Grid(port.type.dtype, np.array(port.scale, F32), port.zero_point or 0)


def measure_noise(quantized: Model, calibration: Calibration) -> dict[str, float]:
    """By output. The quantised model keeps its own state from frame to frame."""
    exact = calibration.model
    noises = {k: Noise() for k in judged_outputs(exact.outputs)}
    taken = list(map(port_grid, quantized.inputs, exact.inputs))
    given = list(map(port_grid, quantized.outputs, exact.outputs))
    states = initial_states(quantized)
    for batch in calibration.batches("measuring noise"):
        inputs = [grid.integers(x) if grid else x for x, grid in zip(batch, taken, strict=False)]
        if states:
            actual, states = _frame_by_frame(quantized, inputs, states, len(batch[0]))
        else:
            actual = BatchEvaluator().run(quantized.graph, inputs)
        expected = BatchEvaluator().run(exact.graph, batch)
        for k, noise in noises.items():
            noise.add(grid.real(actual[k]) if (grid := given[k]) else actual[k], expected[k])
    return {exact.outputs[k].name: noise.value for k, noise in noises.items()}


def _frame_by_frame(model: Model, inputs: Arrays, states: Arrays, count: int) -> tuple[Arrays, Arrays]:
    frames, first_state = [], len(model.outputs)
    for k in range(count):
        results = BatchEvaluator().run(model.graph, [*(x[k : k + 1] for x in inputs), *states])
        frames.append(results[:first_state])
        states = results[first_state:][: len(states)]
    return [np.concatenate(column) for column in zip(*frames, strict=True)], states
