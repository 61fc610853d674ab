"""Depthwise convolution: each row is cut into strips of a few pixels, whose padding is known at compile time."""

import itertools
from dataclasses import dataclass

import numpy as np

from aot.lowering.cortex.assembly import Routine
from aot.lowering.cortex.endings import Ending, finishing, is_finished, split
from aot.lowering.cortex.unit import Depthwise, Parameters, Strip, Unit
from aot.lowering.cortex.windows import inside, sources
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Call
from aot.lowering.sliding.tiling import even_parts
from aot.lowering.statements import ROWS, Block, Element, Index, Loop, element, offset
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.targets import Target

_MOST_PRODUCTS = 1500
"""That a layer's routines may spell out."""
_MOST_ROWS = 32

_Columns = tuple[tuple[int | None, ...], ...]
"""For each pixel and tap of a strip, the input's column counted from the first that it reads, or None on padding."""


@dataclass(frozen=True)
class _Segment:
    """Strips that follow each other and share their routine."""

    strips: Loop
    pixels: Loop
    rows: list[tuple[str, Index]]
    """For each row of taps, the test that it is no padding, and its first input."""
    out: Index
    routine: Routine | str
    finish: list[tuple[Loop, Block]]


def suits(layer: Layer, way: Depthwise) -> bool:
    """Whether the routines would be of a sensible size, whole or by rows."""

    def is_small(simple: Layer) -> bool:
        pixels = sum(len(columns) for _, _, _, columns in _strips(simple, way.pixels))
        return pixels * layer.reduction <= _MOST_PRODUCTS and layer.reduction <= _MOST_ROWS * simple.windows[-1].size

    forms = [layer.simplified(), layer.simplified(by_rows=True)]
    return layer.channels >= way.channels and all(map(is_small, forms))


def depthwise_call(given: Layer, unit: Unit, target: Target, *, takes_rows: bool) -> Call:
    simple = given.simplified(by_rows=takes_rows)
    ending, layer = split(simple) if unit.has_endings else (Ending(), simple)
    way, weights, bias = unit.depthwise, layer.constant("w"), layer.constant("bias")
    assert weights is not None and bias is not None
    multipliers = None if ending.multipliers is None else ending.multipliers.reshape(-1)
    packed = way.pack(
        Parameters(weights.reshape(-1, layer.windows[-1].size, layer.channels), bias.reshape(-1), multipliers)
    )
    operands = {name: given.operands[name] for name in ("x", *layer.extras, "y")}
    operands["w"] = constant_tensor(packed, target.align, given.operands["w"].buffer.name)
    strips = _strips(layer, way.pixels)
    most = max(len(columns) for *_, columns in strips)
    dtype, direct, pitch = ending.results(layer), is_finished(layer), layer.x.strides[-2] * layer.x.dtype.itemsize
    temporaries = {} if direct else {"tile": scratch_tensor(dtype, [most * layer.channels], target)}

    outer = [ROWS if takes_rows and axis == 1 else Loop(f"i{axis}", n) for axis, n in enumerate(layer.y.shape[:-2])]
    at, segments, span = [loop.index for loop in outer], [], 0
    taps = [[Index(tap) for tap in row] for row in np.ndindex(*(window.size for window in layer.windows[:-1]))]
    for first, count, start, columns in strips:
        loop, pixels = Loop("t", count), Loop("p", len(columns))
        column = loop.index * len(columns) + first
        source = loop.index * (len(columns) * layer.windows[-1].stride * any(map(_reached, columns))) + start
        rows = [
            (inside(layer, at, [(tap, tap) for tap in row]), offset(layer.x, [*sources(layer, at, row), source]))
            for row in taps
        ]
        distances = tuple(tuple(None if tap is None else tap * pitch for tap in pixel) for pixel in columns)
        span = max([span, *(distance for pixel in distances for distance in _reached(pixel))])
        spacing = (layer.y.strides[-2] if direct else layer.channels) * dtype.itemsize
        strip = Strip(
            len(rows), distances, layer.fill, spacing, layer.channels, ending.requantization, ending.rectifier
        )
        places = {name: element(name, tensor, [*at, column + pixels.index]) for name, tensor in layer.operands.items()}
        finish = (
            [] if direct else finishing(layer, Element("tile", dtype, pixels.index * layer.channels), places, target)
        )
        segments.append(_Segment(loop, pixels, rows, offset(layer.y, [*at, column]), way.build(strip), finish))
    if any(test for test, _ in segments[0].rows):
        operands["padding"] = constant_tensor(
            np.full(span // layer.x.dtype.itemsize + layer.channels, layer.fill, layer.x.dtype)
        )
    params = {"outer": outer, "segments": segments}
    call = Call("cortex_depthwise.c.j2", operands | temporaries, params, temporaries=tuple(temporaries))
    if not takes_rows:
        call.overlap_distances = simple.overlap_distances(most)
    return call


def _reached(taps: tuple[int | None, ...]) -> list[int]:
    return [tap for tap in taps if tap is not None]


def _strips(layer: Layer, most: int) -> list[tuple[int, int, int, _Columns]]:
    """For each stretch of like strips: its first output, its strips, its first input, and the columns of a strip."""
    window, inputs, sizes = layer.windows[-1], layer.x.shape[-2], even_parts(layer.y.shape[-2], most)
    found = []
    for first, size in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False):
        columns = [[window.source(first + pixel, tap) for tap in range(window.size)] for pixel in range(size)]
        start = min((column for pixel in columns for column in pixel if 0 <= column < inputs), default=0)
        relative = tuple(tuple(c - start if 0 <= c < inputs else None for c in pixel) for pixel in columns)
        found.append((first, start, relative))
    stretches = [list(alike) for _, alike in itertools.groupby(found, key=lambda strip: strip[2])]
    return [(alike[0][0], len(alike), *alike[0][1:]) for alike in stretches]
