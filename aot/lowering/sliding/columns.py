"""Cuts a row of outputs into tiles, and settles at compile time which taps of each tile fall on padding."""

import itertools
from dataclasses import dataclass

from aot.ir.window import Window
from aot.lowering.sliding.tiling import even_parts
from aot.lowering.statements import Index, Loop

_MOST_RUNS = 16
"""Past this many, a row's borders work out their taps at run time, to keep the code small."""


@dataclass(frozen=True)
class Run:
    """Neighbouring taps that reach the input from the same pixels of a tile."""

    taps: range
    pixels: tuple[int, ...]


@dataclass(frozen=True)
class Segment:
    """Tiles that follow each other and share their code."""

    first: int
    tiles: int
    pixels: int
    runs: tuple[Run, ...] | None
    """None for single pixels whose taps are found at run time."""


def segments(window: Window, inputs: int, outputs: int, most: int, *, compact: bool = False) -> list[Segment]:
    found = _tiled(window, inputs, 0, outputs, most)
    if not window.is_padded or sum(len(segment.runs or ()) for segment in found) <= (3 if compact else _MOST_RUNS):
        return found
    inner = [at for at in range(outputs) if window.source(at, 0) >= 0 and window.source(at, window.size - 1) < inputs]
    if not inner or most == 1:
        return [Segment(0, outputs, 1, None)]
    first, last = inner[0], inner[-1] + 1
    middle = _tiled(window, inputs, first, last - first, most)
    return [s for s in (Segment(0, first, 1, None), *middle, Segment(last, outputs - last, 1, None)) if s.tiles]


def _tiled(window: Window, inputs: int, first: int, outputs: int, most: int) -> list[Segment]:
    sizes = even_parts(outputs, most)
    starts = itertools.accumulate(sizes, initial=first)
    shapes = [(size, _runs(window, inputs, start, size)) for start, size in zip(starts, sizes, strict=False)]
    found = []
    for (size, runs), alike in itertools.groupby(shapes):
        found.append(Segment(first, len(list(alike)), size, runs))
        first += found[-1].tiles * size
    return found


def _runs(window: Window, inputs: int, start: int, size: int) -> tuple[Run, ...]:
    if window.source(start, 0) >= 0 and window.source(start + size - 1, window.size - 1) < inputs:
        return (Run(range(window.size), tuple(range(size))),)

    def reaching(tap: int) -> tuple[int, ...]:
        return tuple(pixel for pixel in range(size) if 0 <= window.source(start + pixel, tap) < inputs)

    groups = [(pixels, list(taps)) for pixels, taps in itertools.groupby(range(window.size), reaching)]
    return tuple(Run(range(taps[0], taps[-1] + 1), pixels) for pixels, taps in groups if pixels)


def tap_loop(variable: str, window: Window, inputs: int, outputs: int, output: Index) -> Loop:
    """Over the taps that reach the input from one output position."""
    if not output.terms:
        taps = [tap for tap in range(window.size) if 0 <= window.source(output.constant, tap) < inputs]
        return Loop(variable, taps[-1] + 1, taps[0]) if taps else Loop(variable, 0)
    origin = output * window.stride - window.before
    overhangs = window.source(outputs - 1, window.size - 1) >= inputs
    stop = f"aot_end_tap({origin}, {window.dilation}, {inputs}, {window.size})" if overhangs else window.size
    return Loop(variable, stop, f"aot_first_tap({origin}, {window.dilation})" if window.before else 0)
