"""The driver of depthwise convolutions. Each row is cut into strips, whose padding is known at compile time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from aot.ir import Array
from aot.ir.window import Window
from aot.lowering.drivers.costs import CALL_BYTES, CALL_CYCLES, KERNEL_BYTES, fetch_stalls, read_stalls
from aot.lowering.drivers.epilogue import EpilogueLoops, finishing, finishing_cost
from aot.lowering.drivers.packing import as_words, channels_of_blocks, joined
from aot.lowering.drivers.request import Fused, Request
from aot.lowering.layers.layer import Layer
from aot.lowering.layers.windows import inside, sources
from aot.lowering.microkernels.output_stage import OutputStage
from aot.lowering.microkernels.records import Copy, Depthwise, DepthwiseMicrokernel, Strips
from aot.lowering.microkernels.routines import Job, Routine
from aot.lowering.program import Call, Candidate, Refusal, Template
from aot.lowering.statements import Element, For, Index, element, offset
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.rounding import ceil_div, even_parts, round_up
from aot.targets.timings import Timings

_MOST_PRODUCTS = 1500
"""That a layer's routine may spell out."""
_MOST_ROWS = 32
_CYCLES_TO_COPY_A_BYTE = 0.7
_ROW_CYCLES = 5
"""To find a row's inputs."""


@dataclass(frozen=True)
class _DepthwiseKernel(Template):
    file = "depthwise.c.j2"
    loops: list[For]
    rows: list[tuple[str, Index]]
    """For each row of taps, the test that it is no padding, and its first input."""
    results: Index
    stage: Job | None
    routine: Job
    pixels: For
    finish: EpilogueLoops


def depthwise_candidates(
    microkernels: Sequence[DepthwiseMicrokernel], request: Request
) -> Iterator[Candidate | Refusal]:
    layer = request.layer
    if layer.kind != "depthwise":
        return
    cuts = set()  # of the kernels that cut a row alike, the narrowest stands for all
    for microkernel in sorted(microkernels, key=lambda each: each.pixels):
        if request.objection(microkernel.inputs, microkernel.weights):
            continue
        strips = _strips(layer, microkernel.pixels)
        if reason := _objection(request, microkernel, strips):
            yield Refusal(microkernel.name, reason, layer.macs / microkernel.channels)
        elif (microkernel.write, strips) not in cuts:
            cuts.add((microkernel.write, strips))
            fused = request.fused(microkernel.output_stages)
            yield _candidate(request, fused, microkernel, strips, stages=False)
            if microkernel.stager and request.may_stage:
                yield _candidate(request, fused, microkernel, strips, stages=True)
            if fused.objection:
                yield Refusal("requantising in registers", fused.objection, 0)


def _objection(request: Request, microkernel: DepthwiseMicrokernel, strips: Sequence[Strips]) -> str:
    layer = request.layer
    if (weights := request.judged_weights) is None:
        return "the weights come at run time"
    if microkernel.objection and (reason := microkernel.objection(weights)):
        return reason
    if layer.channels < microkernel.channels:
        return f"it needs at least {microkernel.channels} channels"
    if sum(len(each.sources) for each in strips) * layer.reduction > _MOST_PRODUCTS or _rows(layer) > _MOST_ROWS:
        return "the window is too large to write out"
    return ""


def _rows(layer: Layer) -> int:
    return math.prod(window.size for window in layer.windows[:-1])


def _strips(layer: Layer, most: int) -> tuple[Strips, ...]:
    pitch = layer.x.strides[-2] * layer.x.dtype.itemsize
    return _cut(layer.windows[-1], layer.x.shape[-2], pitch, most)


@cache
def _cut(window: Window, inputs: int, pitch: int, most: int) -> tuple[Strips, ...]:
    sizes, found = even_parts(window.outputs(inputs), most), []
    for first, size in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False):
        columns = [[window.source(first + pixel, tap) for tap in range(window.size)] for pixel in range(size)]
        start = min((column for pixel in columns for column in pixel if 0 <= column < inputs), default=None)
        distances = tuple(
            tuple((column - start) * pitch if start is not None and 0 <= column < inputs else None for column in pixel)
            for pixel in columns
        )
        step = 0 if start is None else size * window.stride * pitch
        found.append(Strips(1, (start or 0) * pitch, step, distances))
    runs = (list(alike) for _, alike in itertools.groupby(found, key=lambda strip: strip.sources))
    return tuple(Strips(len(run), run[0].x_start, run[0].x_pitch, run[0].sources) for run in runs)


@cache
def _probe(kernel: DepthwiseMicrokernel, stage: OutputStage, rows: int, strip: Strips, timings: Timings) -> Routine:
    """Its one loop is over channels."""
    job = Depthwise(
        microkernel=kernel, stage=stage, rows=rows, strips=(strip,), channels=2 * kernel.channels, fill=1, y_pitch=4
    )
    return kernel.write(job, timings)


def _typical_strip(layer: Layer, pixels: int) -> Strips:
    """It has no padding, unless it is the whole row."""
    window, inputs = layer.windows[-1], layer.x.shape[-2]
    if pixels < layer.y.shape[-2]:
        window = Window(window.size, window.stride, window.dilation)
        inputs = (pixels - 1) * window.stride + window.reach
    return _cut(window, inputs, 4, pixels)[0]


def _candidate(
    request: Request, fused: Fused, kernel: DepthwiseMicrokernel, strips: tuple[Strips, ...], *, stages: bool
) -> Candidate:
    layer, target, rows = fused.layer, request.target, _rows(fused.layer)
    window = layer.windows[-1]
    widest = max(len(each.sources) for each in strips)
    probe = _probe(kernel, fused.stage.typical, rows, _typical_strip(layer, widest), target.tuning)
    blocks, output_rows = ceil_div(layer.channels, kernel.channels), layer.pixels // layer.y.shape[-2]
    weights = blocks * (4 * len(fused.stage.rows) * kernel.channels + _packed_bytes(kernel, rows, window.size))
    is_cached = stages or (target.flash is not None and weights < target.flash.data_cache_bytes)

    cycles, stalls, code = float(CALL_CYCLES + rows * _ROW_CYCLES), 0.0, KERNEL_BYTES + CALL_BYTES + 20 * rows
    for each in strips:
        share = (len(each.sources) + 1) / (widest + 1)
        cycles += each.count * (blocks * probe.trip_cycles * share + probe.cycles - probe.trip_cycles)
        stalls += each.count * blocks * fetch_stalls(target.flash, int(probe.loop_size * share))
        stalls += each.count * read_stalls(target.flash, 0 if is_cached else weights)
        code += int(probe.size * share)
    stalls += fetch_stalls(target.flash, code)
    cycles, stalls, temporaries = cycles * output_rows, stalls * output_rows, []
    if stages:
        calls = layer.y.shape[1] if request.takes_rows else 1
        cycles += calls * (CALL_CYCLES + weights * _CYCLES_TO_COPY_A_BYTE)
        stalls += calls * read_stalls(target.flash, weights)
        code += 4 * CALL_BYTES
        temporaries.append(round_up(weights, 4))
    if not layer.is_finished:
        rest, rest_code = finishing_cost(layer, target)
        cycles += rest
        code += rest_code
        temporaries.append(layer.y.shape[-2] * layer.channels * fused.stage.dtype.itemsize)
    return Candidate(
        name=kernel.name + ", all weights in RAM" * stages,
        cycles=cycles,
        stalls=stalls,
        code=code,
        weights=weights,
        temporaries=tuple(temporaries),
        overlap_distance=request.overlap_distance(widest if layer.is_finished else 0),
        build=partial(_call, request, fused, kernel, strips, stages=stages),
    )


@cache
def _packed_bytes(kernel: DepthwiseMicrokernel, rows: int, columns: int) -> int:
    """Of the weights of one block of channels."""
    return kernel.pack(np.ones((1, rows, columns, kernel.channels), kernel.weights)).nbytes


def depthwise_blocks(fused: Fused, kernel: DepthwiseMicrokernel, rows: int) -> Array:
    """With the window taken as so many rows."""
    layer = fused.layer
    weights, bias = layer.constant("w"), layer.constant("bias")
    assert weights is not None and bias is not None
    blocks = channels_of_blocks(layer.channels, kernel.channels, padded=False)
    constants = [row.reshape(-1)[blocks[:, kernel.lanes]] for row in (bias, *fused.constants.rows)]
    taps = weights.reshape(rows, -1, layer.channels)[:, :, blocks].transpose(2, 0, 1, 3)
    return as_words(joined([*constants, kernel.pack(taps)]))


def _call(
    request: Request, fused: Fused, kernel: DepthwiseMicrokernel, strips: tuple[Strips, ...], *, stages: bool
) -> Call:
    layer, target, dtype = fused.layer, request.target, fused.stage.dtype
    *loops, pixels = request.loops(layer)
    at = [loop.index for loop in loops]
    taps = [[Index(tap) for tap in row] for row in np.ndindex(*(window.size for window in layer.windows[:-1]))]
    rows = [(inside(layer, at, [(tap, tap) for tap in row]), offset(layer.x, sources(layer, at, row))) for row in taps]

    operands = request.operands(layer)
    packed = depthwise_blocks(fused, kernel, len(rows))
    operands["w"] = constant_tensor(packed, target.align, request.given.operands["w"].buffer.name)
    if any(test for test, _ in rows):
        reach = max(source or 0 for each in strips for pixel in each.sources for source in pixel)
        size = reach // layer.x.dtype.itemsize + layer.channels
        operands["padding"] = constant_tensor(np.full(size, layer.fill, layer.x.dtype), 4)
    temporaries, stage = {}, None
    if stages and kernel.stager:
        temporaries["staged"] = scratch_tensor(packed.dtype, packed.shape, target)
        stage = Job(kernel.stager.write, Copy(packed.dtype, packed.size), target.tuning)
    finish: EpilogueLoops = []
    if not layer.is_finished:
        temporaries["tile"] = scratch_tensor(dtype, [layer.y.shape[-2], layer.channels], target)
        places = {name: element(name, layer.operands[name], [*at, pixels.index]) for name in (*layer.extras, "y")}
        finish = finishing(layer, Element("tile", dtype, pixels.index * layer.channels), places, request)
    job = Depthwise(
        microkernel=kernel,
        stage=fused.stage,
        rows=len(rows),
        strips=strips,
        channels=layer.channels,
        fill=layer.fill,
        y_pitch=(layer.channels if finish else layer.y.strides[-2]) * dtype.itemsize,
    )
    template = _DepthwiseKernel(
        loops, rows, offset(layer.y, at), stage, Job(kernel.write, job, target.tuning), pixels, finish
    )
    return Call(template, operands | temporaries, temporaries=tuple(temporaries))
