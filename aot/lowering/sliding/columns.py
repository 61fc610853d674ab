"""Cuts a row of outputs into tiles, and settles at compile time which taps of each tile fall on padding."""

import itertools
from dataclasses import dataclass, replace

from aot.ir.window import Window
from aot.lowering.program import Limit
from aot.lowering.statements import For, Index
from aot.rounding import ceil_div, even_sizes

_MOST_RUNS = 16
"""Past this many, a row's borders work out their taps at run time, to keep the code small."""
_MOST_RUNS_IF_COMPACT = 3


@dataclass(frozen=True)
class TapRun:
    """Neighbouring taps that reach the input from the same pixels of a tile."""

    taps: range
    pixels: tuple[int, ...]


@dataclass(frozen=True)
class Segment:
    """Tiles that follow each other and share their code."""

    first: int
    tiles: int
    pixels: int
    runs: tuple[TapRun, ...] | None
    """None for single pixels whose taps are found at run time."""
    columns: For | None = None
    """Over the first pixel of each tile, counted from `first`, if the row ends at run time."""


def segments(window: Window, inputs: int, outputs: int, most: int, *, compact: bool = False) -> list[Segment]:
    """A row of `outputs` pixels, in tiles of at `most` so many."""
    found = _tiled(window, inputs, 0, outputs, most)
    runs = sum(len(segment.runs or ()) for segment in found)
    if not window.is_padded or runs <= (_MOST_RUNS_IF_COMPACT if compact else _MOST_RUNS):
        return found
    inner = _unpadded(window, inputs)
    if not inner or most == 1:
        return [Segment(0, outputs, 1, None)]
    left, right = Segment(0, inner.start, 1, None), Segment(inner.stop, outputs - inner.stop, 1, None)
    return [s for s in (left, *_tiled(window, inputs, inner.start, len(inner), most), right) if s.tiles]


def limited_segments(row: list[Segment], window: Window, limit: Limit, *, compact: bool) -> list[Segment]:
    """Those of a row that ends at run time. Without padding, tiles of halving sizes take it exactly to its end."""
    if window.is_padded:
        return [replace(each, columns=_columns_up_to(each, limit)) for each in row]
    most = row[0].pixels
    left = f"{limit} % {most}"
    loops_by_size = {most: For("column", f"{limit} - {left}", 0, most)}
    if compact and most > 1:
        loops_by_size[1] = For("column", str(limit), f"{limit} - {left}")
    else:
        for bit in reversed(range((most - 1).bit_length())):
            size = 2**bit  # one tile, if this bit is set in what is left
            loops_by_size[size] = For("column", f"{limit} - {left} % {size}", f"{limit} - {left} % {2 * size}", size)
    taps = range(window.size)
    return [Segment(0, 1, size, (TapRun(taps, tuple(range(size))),), loop) for size, loop in loops_by_size.items()]


def _columns_up_to(segment: Segment, limit: Limit) -> For:
    left = Index.of(str(limit)) - segment.first
    return For("column", segment.tiles * segment.pixels, 0, segment.pixels).until(str(left))


def _unpadded(window: Window, inputs: int) -> range:
    """The outputs whose taps all reach the input."""
    return range(ceil_div(window.before, window.stride), (inputs + window.before - window.reach) // window.stride + 1)


def _taps(window: Window, inputs: int, output: int) -> range:
    """Those that reach the input from one output."""
    first, end = (ceil_div(edge - window.source(output, 0), window.dilation) for edge in (0, inputs))
    return range(max(first, 0), min(end, window.size))


def _tiled(window: Window, inputs: int, first: int, outputs: int, most: int) -> list[Segment]:
    # Tiles within one of these are alike: they lie wholly before the input, on it or after it.
    before = range(ceil_div(window.before - window.reach + 1, window.stride))
    after = range(ceil_div(inputs + window.before, window.stride), first + outputs)
    zones, found = (before, _unpadded(window, inputs), after), list[Segment]()
    for size, left in even_sizes(outputs, most).items():
        while left:
            end = next((zone.stop for zone in zones if first in zone), first)
            tiles = min(max((end - first) // size, 1), left)
            runs = _runs(window, inputs, first, size)
            if found and (found[-1].pixels, found[-1].runs) == (size, runs):
                found[-1] = replace(found[-1], tiles=found[-1].tiles + tiles)
            else:
                found.append(Segment(first, tiles, size, runs))
            first, left = first + tiles * size, left - tiles
    return found


def _runs(window: Window, inputs: int, start: int, size: int) -> tuple[TapRun, ...]:
    by_pixel = [_taps(window, inputs, start + pixel) for pixel in range(size)]
    edges = sorted({edge for taps in by_pixel if taps for edge in (taps.start, taps.stop)})
    runs = (
        TapRun(range(first, end), tuple(pixel for pixel, taps in enumerate(by_pixel) if first in taps))
        for first, end in itertools.pairwise(edges)
    )
    return tuple(run for run in runs if run.pixels)


def tap_loop(variable: str, window: Window, inputs: int, outputs: int, output: Index) -> For:
    """Over the taps that reach the input from one output position."""
    if not output.terms:
        taps = _taps(window, inputs, output.constant)
        return For(variable, taps.stop, taps.start) if taps else For(variable, 0)
    origin = output * window.stride - window.before
    overhangs = window.source(outputs - 1, window.size - 1) >= inputs
    stop = f"aot_end_tap({origin}, {window.dilation}, {inputs}, {window.size})" if overhangs else window.size
    return For(variable, stop, f"aot_first_tap({origin}, {window.dilation})" if window.before else 0)
