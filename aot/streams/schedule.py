"""Goes back from the outputs, to find which frames of each value a call computes and which it finds kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from aot import ops
from aot.ir import Node, Value
from aot.passes.boxes import bounding_box, within
from aot.streams.operands import box_of, padding_of
from aot.streams.timelines import MOVEMENTS, Trace, intersection


@dataclass(frozen=True)
class Kept:
    """Frames that earlier calls made, and after them those that this one adds."""

    old: range
    new: range
    fill: Value | None = None
    """What a signal's readers want to find before its start."""


class Keep(Enum):
    """How much of a node's result a window keeps, where that is less than all that later calls need."""

    RECENT = "the frames that lead up to the new ones, and not those at the other end"
    NOTHING = "none"


class FrameSchedule:
    def __init__(self, trace: Trace, savings: Mapping[Node, Keep] | None = None) -> None:
        self.trace = trace
        self.computed: dict[Node, list[range]] = {}
        """For each node along time, but for views that are only made where they are read."""
        self.whole: list[Node] = []
        """The other nodes that the outputs need, last first."""
        self.kept: dict[Value, Kept] = {}
        self.needed: dict[Value, list[range]] = defaultdict(list)
        self._fills: dict[Value, Value] = {}
        for y in trace.graph.outputs:
            self.needed[y].append(self.given(y))
        for node in reversed(trace.graph.nodes):
            if any(y in self.needed for y in node.outputs):
                self._visit(node, (savings or {}).get(node))
        for x in trace.graph.inputs:
            if x in trace.timelines and x in self.needed:
                steady = trace.timelines[x].steady
                oldest = min((frames.start for frames in self.needed[x] if frames), default=steady.stop)
                self._keep(x, range(oldest, steady.stop))

    def given(self, y: Value) -> range:
        """The frames of an output that a call gives: all of a window's, and the latest of a signal's."""
        if not (timeline := self.trace.timelines.get(y)) or self.trace.clock.call is None:
            return self.all_frames(y)
        stop = min(timeline.steady.stop, (self.trace.clock.call + 1 - timeline.ready) * timeline.step)
        return range(stop - timeline.step, stop)

    def all_frames(self, x: Value) -> range:
        return range(x.shape[self.trace.timelines[x].axis] if x in self.trace.timelines else 0)

    def viewed(self, view: ops.View) -> range:
        """The frames that a view which is not along time takes of a value that is."""
        (x,), axis = view.inputs, self.trace.timelines[view.inputs[0]].axis
        frames = bounding_box(x.shape, [view.layout])[axis] if view.output.size else self.all_frames(x)
        return frames if within(box_of(x, axis, frames), x.shape, view.layout) else self.all_frames(x)

    def reads(self, node: Node, frames: range) -> dict[int, range]:
        """What these frames of its results need of each operand that runs along time."""
        link = self.trace.links[node]
        found = {k: along.needed(frames, node.inputs[k].shape[along.axis])[0] for k, along in link.operands.items()}
        if link.copies:
            found[link.stream] = _hull([found[link.stream], *self._copied_at_start(node, frames)])
        return found

    def _copied_at_start(self, node: Node, frames: range) -> Iterator[range]:
        """Where the first calls find the frames that the start of a signal is a copy of."""
        link, timeline = self.trace.links[node], self.trace.timelines[node.output]
        for position, sources in link.copies.items():
            start = link.operands[position].window.before
            for call in range(timeline.ready, 2 * (self.trace.clock.call or 0)):
                moved = self.trace.origin(node.output) - call * timeline.step
                read = intersection(
                    range(frames.start - moved - start, frames.stop - moved - start), range(len(sources))
                )
                if read:
                    taken = sources[read.start : read.stop] + moved
                    yield range(int(np.min(taken)), int(np.max(taken)) + 1)

    def _visit(self, node: Node, keep: Keep | None) -> None:
        if node not in self.trace.links:
            self.whole.append(node)
            for x in node.inputs:
                if isinstance(node, ops.View) and x in self.trace.timelines:
                    self.needed[x].append(self.viewed(node))
                else:
                    self.needed[x].append(self.all_frames(x))
            return
        results = [y for y in node.outputs if y in self.needed]
        parts = _merged(frames for y in results for frames in self.needed[y])
        if keep is not Keep.NOTHING and self._may_keep(node, parts[-1].stop):
            parts = self._computed(node, results, parts, keep)
        if not isinstance(node, ops.View) or results[0] in self.kept:
            self.computed[node] = parts
        link = self.trace.links[node]
        for frames in parts:
            for position, read in self.reads(node, frames).items():
                if read:
                    self.needed[node.inputs[position]].append(read)
        for position, x in enumerate(node.inputs):
            if position not in link.operands or (x not in self.trace.breaks and x not in self.trace.timelines):
                self.needed[x].append(range(0))
        if self.trace.clock.is_signal and (fill := start_padding(self.trace, node)) and fill.static:
            self._fills.setdefault(node.inputs[0], fill)

    def _may_keep(self, node: Node, stop: int) -> bool:
        """No call would make the first frames of a signal that padding has put ahead."""
        y, call = node.outputs[-1], self.trace.clock.call
        if isinstance(node, MOVEMENTS) and y not in self._fills:
            return False
        timeline = self.trace.timelines[y]
        return call is None or (not timeline.ready and stop <= (call + 1) * timeline.step)

    def _computed(self, node: Node, results: Sequence[Value], parts: list[range], keep: Keep | None) -> list[range]:
        """Of the parts that are needed, the edges and the new frames. It keeps the rest."""
        timeline = self.trace.timelines[results[0]]
        steady = parts if self.trace.clock.is_signal else [intersection(frames, timeline.steady) for frames in parts]
        if not (steady := list(filter(None, steady))):
            return parts
        span = steady[-1] if keep is Keep.RECENT else _hull(steady)
        if len(span) <= timeline.step and not self.trace.links[node].recurs:
            return parts
        for y in results:
            self._keep(y, span)
        edges = [edge for frames in parts for edge in _outside(frames, intersection(frames, span))]
        return _merged([*edges, range(span.stop - timeline.step, span.stop)])

    def _keep(self, x: Value, span: range) -> None:
        new = range(span.stop - self.trace.timelines[x].step, span.stop)
        if span.start < new.start:
            self.kept[x] = Kept(range(span.start, new.start), new, self._fills.get(x))


def start_padding(trace: Trace, node: Node) -> Value | None:
    """What the node finds before the first frame of its first operand, if it looks there."""
    along = trace.links[node].operands.get(0)
    return padding_of(node) if along and along.window.before > 0 else None


def _hull(parts: Sequence[range]) -> range:
    return range(min(part.start for part in parts), max(part.stop for part in parts))


def _outside(frames: range, inside: range) -> list[range]:
    return [range(frames.start, inside.start), range(inside.stop, frames.stop)] if inside else [frames]


def _merged(parts: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for part in sorted(filter(None, parts), key=lambda part: part.start):
        if merged and part.start <= merged[-1].stop:
            merged[-1] = _hull([merged[-1], part])
        else:
            merged.append(part)
    return merged
