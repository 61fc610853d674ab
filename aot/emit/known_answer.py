"""Seeded inputs and the reference's outputs for them, which `model_self_test` holds the code to.

A board may round floats another way, and a quantised layer magnifies that. So the slack of each output comes from
running the reference with noise. It is all data, so that retrained weights bring their own.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from aot.emit.blob import raw
from aot.emit.constants import stored
from aot.emit.expressions import c_type
from aot.emit.step_totals import HEADROOM, StepTotals, Summary
from aot.errors import CompileError
from aot.ir import Array, DType, Model, Port
from aot.ir.model import initial_state
from aot.ir.types import BOOL, is_float, is_narrow
from aot.lowering.program import Buffer
from aot.memory import Plan
from aot.reference import RunError, run
from aot.reference.rounding import Accuracy, distance, is_exact, magnitude, noisy_histories

RELATIVE_SLACK = 2**-10
_ACCURACY = Accuracy(margin=2, tails=1e-7)
_SPARE_OUTLIERS = 8
_GAINS = (1, 1 / 4, 1 / 16, 1 / 64, 4, 100)
_SEEDS = 3
_LEVELS = 256
"""Float inputs take so few values that none is likely to lie on the edge of a quantiser's step."""
_ENOUGH_VALUES = 8


@dataclass(frozen=True)
class KnownOutput:
    values: Buffer
    count: int
    shape: tuple[int, ...]
    """Empty, with a count of 0, if rounding decides it."""
    slack: Buffer
    """Two differences: the largest that is usual, and the largest that passes. A float has RELATIVE_SLACK more."""
    slack_type: str
    outliers: Buffer
    """How many differences may be larger than usual."""
    is_float: bool
    bits: tuple[int, int] | None
    """For a signed float that C holds as bits: a mask that drops the sign, and the highest bits that are a number."""


@dataclass(frozen=True)
class KnownAnswer:
    inputs: list[Buffer]
    answers: list[KnownOutput]
    weights: Sequence[Buffer]
    checksum: Buffer
    """The Adler-32 of the weights, as one wrong weight can move an output by less than its slack."""
    totals: StepTotals
    integer_limits: Buffer
    float_limits: Buffer

    relative_slack = RELATIVE_SLACK

    @property
    def buffers(self) -> list[Buffer]:
        judged = [answer for answer in self.answers if answer.count]
        answers = (buffer for answer in judged for buffer in (answer.values, answer.slack, answer.outliers))
        limits = (buffer for buffer in (self.integer_limits, self.float_limits) if buffer.size)
        return [*self.inputs, *answers, *limits, *([self.checksum] if self.weights else [])]


@dataclass(frozen=True)
class _Case:
    inputs: list[Array]
    results: list[Array]


def known_answer(plan: Plan, weights: Sequence[Buffer]) -> KnownAnswer:
    model = replace(plan.program.model, graph=plan.program.graph)
    cases = _cases(model)
    case = max(cases, key=lambda case: _variety(model, case))
    noisy, totals = _with_noise(plan, case)
    answers = []
    shapes = iter(range(len(model.outputs) + len(model.states), len(case.results)))
    for index, port in enumerate(model.outputs):
        shape: tuple[int, ...] | None = port.type.shape
        if port.bounded:
            place = next(shapes)
            found = {tuple(map(int, results[place])) for results in (case.results, *noisy)}
            shape = found.pop() if len(found) == 1 else None
        step = _step(port, [each.results[index] for each in cases]) if totals.steps_in_doubt else 0
        answers.append(_answer(port, shape, case.results[index], [results[index] for results in noisy], step))
    checksum = 1
    for buffer in weights:
        checksum = zlib.adler32(raw(buffer), checksum)
    inputs = [_constant(array, port.name) for array, port in zip(case.inputs, model.inputs, strict=True)]
    integers, floats = (_constant(limits, "totals of steps") for limits in totals.limits)
    return KnownAnswer(
        inputs, answers, weights, _constant(np.array([checksum], np.uint32), "checksum"), totals, integers, floats
    )


def _cases(model: Model) -> list[_Case]:
    """Inputs of one loudness after another, until no output is saturated: that would hide damage."""
    enough = sum(min(math.prod(port.type.shape), _ENOUGH_VALUES) for port in model.outputs)
    cases = []
    for inputs in _seeded_inputs(model.inputs):
        try:
            cases.append(_Case(inputs, run(model.graph, [*inputs, *map(initial_state, model.states)])))
        except RunError as error:
            problem = error
            continue
        if len(cases) > 1 and max(_variety(model, case) for case in cases) == enough:
            break
    if not cases:
        raise CompileError(f"--self-test found no inputs that the model accepts ({problem}); leave the option out")
    return cases


def _variety(model: Model, case: _Case) -> int:
    """How many different values the outputs have, other than those at which they may be stuck."""
    total = 0
    for result in case.results[: len(model.outputs)]:
        values = np.unique(result.astype(np.float64))
        stuck = (np.iinfo(result.dtype).min, np.iinfo(result.dtype).max) if result.dtype.kind in "iu" else (0, 1)
        total += min(int((np.isfinite(values) & ~np.isin(values, stuck)).sum()), _ENOUGH_VALUES)
    return total


def _seeded_inputs(ports: Sequence[Port]) -> Iterator[list[Array]]:
    """Wide integers are often indices or counts, so they are 0 or 1. The last inputs are all but zero."""
    for seed in range(_SEEDS):
        random = np.random.default_rng(seed)
        for gain in _GAINS:
            yield [_seeded(port, random, gain, is_signed=seed != 1) for port in ports]
    yield [_seeded(port, random, 1, is_signed=False) if is_float(port.type.dtype) else _zeros(port) for port in ports]


def _zeros(port: Port) -> Array:
    return np.zeros(port.type.shape, port.type.dtype)


def _seeded(port: Port, random: "np.random.Generator", gain: float, *, is_signed: bool) -> Array:
    dtype, shape = port.type.dtype, port.type.shape
    signal = np.asarray(random.choice(random.uniform(-1 if is_signed else 0, 1, _LEVELS), shape)) * gain
    if is_float(dtype):
        return np.asarray(signal).astype(dtype)
    if dtype == BOOL or is_narrow(dtype) or (dtype.itemsize > 1 and port.scale is None):
        return np.asarray(random.integers(0, 2, shape)).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    zero = port.zero_point or 0
    steps = zero + signal * max(high - zero, zero - low)
    return np.asarray(np.where(steps < low, 2 * low - steps, steps).clip(low, high)).astype(dtype)


def _with_noise(plan: Plan, case: _Case) -> tuple[list[list[Array]], StepTotals]:
    """The results of each run, and what the runs allow the steps."""
    graph = plan.program.graph
    given = dict(zip(graph.inputs, [*case.inputs, *map(initial_state, plan.program.model.states)], strict=True))
    _, exact = next(noisy_histories(graph.outputs, given, Accuracy(margin=0)))
    noisy, summaries = [], []
    if not all(map(is_exact, graph.nodes)):
        for results, history in noisy_histories(graph.outputs, given, _ACCURACY):
            noisy.append(results)
            summaries.append(Summary(history))
    return noisy, StepTotals(plan, Summary(exact), summaries)


def _step(port: Port, results: Sequence[Array]) -> float:
    """The least by which a quantised output can change. It is next to nothing for any other float."""
    dtype = port.type.dtype
    if not is_float(dtype) or is_narrow(dtype):
        return 1 if port.scale is not None or is_float(dtype) else 0
    values = np.unique(np.concatenate([result.astype(np.float64).ravel() for result in results]))
    gaps = np.diff(values[np.isfinite(values)])
    return float(gaps.min()) if gaps.size else 0


def _answer(
    port: Port, shape: tuple[int, ...] | None, result: Array, noisy: Sequence[Array], step: float
) -> KnownOutput:
    count = 0 if shape is None else math.prod(shape)
    values = np.array(result).reshape(-1)
    values[count:] = 0
    dtype, expected = values.dtype, values[:count]
    floats = is_float(dtype) and not is_narrow(dtype)
    bits = _float_bits(dtype) if is_float(dtype) and not floats else None
    runs = [array.reshape(-1)[:count] for array in noisy]
    if floats:
        sizes = np.where(np.isfinite(expected), magnitude(expected), 0)
        differences = [distance(array, expected) - RELATIVE_SLACK * sizes for array in runs]
        small = float(np.quantile(sizes[sizes > 0], 0.1, method="lower")) if sizes.any() else 0
        usual = 1e-4 * small + 4 * float(np.finfo(dtype).tiny)
    else:
        differences = [distance(_ordinals(array, bits), _ordinals(expected, bits)) for array in runs]
        usual = 1 if is_float(dtype) and runs else 0
    furthest = max((float(each[np.isfinite(each)].max(initial=0)) for each in differences), default=0)
    widest = max(usual, HEADROOM * furthest + step) if floats or step or furthest > usual else usual
    outliers = HEADROOM * max((int((each > usual).sum()) for each in differences), default=0) + _SPARE_OUTLIERS
    slack_type = dtype if floats else np.dtype(f"u{dtype.itemsize}")
    slack = np.array([usual, widest if floats else min(widest, np.iinfo(slack_type).max, 2**63)]).astype(slack_type)
    return KnownOutput(
        values=_constant(values, port.name),
        count=count,
        shape=shape or (),
        slack=_constant(slack, "slack"),
        slack_type=c_type(slack_type),
        outliers=_constant(np.array([min(outliers, count)], np.uint32), "outliers"),
        is_float=floats,
        bits=bits,
    )


def _ordinals(array: Array, bits: tuple[int, int] | None) -> Array:
    """The elements as the C compares them: neighbouring values are 1 apart."""
    codes = np.ascontiguousarray(array).view(stored(array.dtype))
    if bits is None:
        return codes
    sizes = codes.astype(np.int64) & bits[0]
    return np.where(codes > bits[0], -sizes, sizes)


def _float_bits(dtype: DType) -> tuple[int, int] | None:
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=stored(dtype))
    positive, negative = np.split(codes.view(dtype).astype(np.float32), 2)
    return (len(positive) - 1, int((~np.isnan(positive)).sum()) - 1) if negative[0] == 0 else None


def _constant(array: Array, name: str) -> Buffer:
    return Buffer(array.nbytes, "constant", array.itemsize, data=array.reshape(-1), name=f"self-test {name}")
