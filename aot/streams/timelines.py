"""Follows the time axis through a graph, by asking each primitive's axis mapping."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from aot import ops
from aot.ir import Array, Graph, Node, Value
from aot.ops import Along, AxisMap
from aot.rounding import ceil_div
from aot.streams.batches import TimeAxes, batch_axes
from aot.streams.clock import Clock
from aot.streams.operands import copied_frames, equal_frames, is_fixed

MOVEMENTS = (ops.View, ops.Pad, ops.Concat)
"""They cost no more than keeping their results would."""
_WHOLE = "takes all frames at once"


@dataclass(frozen=True)
class Timeline:
    """How a value moves from one call to the next."""

    axis: int
    step: int
    """The frames that it gains at each call."""
    steady: range
    """The frames that only move: each is what the frame `step` later was at the call before.

    The others have seen padding, or in a signal, have not arrived.
    """
    ready: int = 0
    """The first call at which a signal may be read, where its start is a reflection of frames that come later."""


@dataclass(frozen=True)
class Break:
    """Why nothing can be carried over at a node, nor at those after it."""

    node: Node
    reason: str
    multiple: int = 1
    """The factor by which a call would need more frames, for a stride to fit."""
    is_short: bool = False
    """Whether the cause may only be that the signal was imported too short."""


@dataclass(frozen=True)
class TimeLink:
    """How a node's results run along time."""

    operands: AxisMap
    stream: int
    """The position of an operand that moves. In a concat along time, the others only come before or after it."""
    copies: Mapping[int, Array] = field(default_factory=dict)
    """For each part of a concat that pads a signal with copies of its own frames, which frames those are."""
    recurs: bool = False
    """Whether each frame of a result depends on all earlier ones."""
    batch: TimeAxes | None = None
    """For a loop that takes the frames side by side: the time axes in its body."""


class _BreakError(Exception):
    def __init__(self, reason: str, multiple: int = 1, *, is_short: bool = False) -> None:
        self.details = reason, multiple, is_short


class Trace:
    """Each value that depends on a streamed input has a timeline, or else the break that it comes after."""

    def __init__(self, graph: Graph, clock: Clock) -> None:
        self.graph, self.clock = graph, clock
        self.timelines: dict[Value, Timeline] = {}
        self.links: dict[Node, TimeLink] = {}
        self.breaks: dict[Value, Break] = {}
        for position, feed in clock.feeds.items():
            x = graph.inputs[position]
            arrived = x.shape[feed.axis] if clock.call is None else (clock.call + 1) * feed.frames
            self.timelines[x] = Timeline(feed.axis, feed.frames, range(arrived))
        for node in graph.nodes:
            if any(x in self.timelines or x in self.breaks for x in node.inputs):
                self._visit(node)

    def origin(self, x: Value) -> int:
        """How far a signal has moved by the call at which it is planned."""
        return (self.clock.call or 0) * self.timelines[x].step

    def tails(self) -> dict[Value, int]:
        """How many of each value's last frames would be others if the streamed inputs went on."""
        stops = {x: x.shape[self.timelines[x].axis] for x in self.graph.inputs if x in self.timelines}
        for node, link in self.links.items():
            ends = [
                _through(along, range(stops[x]) if x in stops else equal_frames(x, along.axis)).stop
                for position, along in link.operands.items()
                if (x := node.inputs[position]) and (position == link.stream or not self._joins_frames(node))
            ]
            stops |= {y: min(y.shape[self.timelines[y].axis], *ends) for y in node.outputs if y in self.timelines}
        return {x: x.shape[self.timelines[x].axis] - stop for x, stop in stops.items()}

    def _visit(self, node: Node) -> None:
        earlier = next((self.breaks[x] for x in node.inputs if x in self.breaks), None)
        try:
            if earlier and not self._joins_frames(node):
                raise _BreakError(earlier.reason)
            axis, link = self._link(node)
            timeline = self._timeline(node, axis, link)
        except _BreakError as error:
            self.breaks.update(dict.fromkeys(node.outputs, self._cause(Break(node, *error.details), earlier)))
            return
        self.links[node] = link
        if isinstance(node, ops.Loop) and link.batch:
            axes = _result_axes(node, link.batch)
            self.timelines.update({y: replace(timeline, axis=axis) for y, axis in zip(node.outputs, axes, strict=True)})
            return
        carried = node.carried if isinstance(node, ops.Loop) else 0
        self.breaks.update(dict.fromkeys(node.outputs[:carried], Break(node, "gives its state after the last frame")))
        self.timelines.update(dict.fromkeys(node.outputs[carried:], timeline))

    def _cause(self, own: Break, earlier: Break | None) -> Break:
        return replace(earlier, is_short=earlier.is_short or own.is_short) if earlier else own

    def _joins_frames(self, node: Node) -> bool:
        moving = (self.timelines[x].axis for x in node.inputs if x in self.timelines)
        return isinstance(node, ops.Concat) and node.axis in moving

    def _link(self, node: Node) -> tuple[int, TimeLink]:
        """The axis of the results along which time runs."""
        moving = {k: self.timelines[x] for k, x in enumerate(node.inputs) if x in self.timelines}
        for axis in range(max(y.rank for y in node.outputs)):
            operands = self._follows(node, axis) or {}
            if not all(k in operands and operands[k].axis == timeline.axis for k, timeline in moving.items()):
                continue
            if not self._joins_frames(node):
                return axis, TimeLink(
                    operands, min(moving), recurs=self.clock.is_signal and axis == _recurrence_axis(node)
                )
            if not self.clock.is_signal:
                return axis, TimeLink(operands, max(moving, key=lambda k: len(moving[k].steady)))
            return axis, TimeLink(operands, min(moving), self._copies(node, min(moving), axis))
        if isinstance(node, ops.Loop) and (batch := batch_axes(node, {k: each.axis for k, each in moving.items()})):
            scanned, taken = node.split(range(1, len(node.inputs)))[1], enumerate(node.regions[0].inputs, 1)
            operands = {k: Along(batch[x] + (k in scanned)) for k, x in taken if x in batch}
            return _result_axes(node, batch)[-1], TimeLink(operands, min(moving), batch=batch)
        if isinstance(node, ops.Loop):
            raise _BreakError(_WHOLE if self.clock.is_signal else "is recurrent, and starts again with each window")
        raise _BreakError(_why_not_followed(node))

    def _follows(self, node: Node, axis: int) -> AxisMap | None:
        """A signal's recurrences never start again, so that each frame is one more step."""
        if not self.clock.is_signal or axis != _recurrence_axis(node):
            return node.follows(axis) if isinstance(node, ops.Primitive) and axis < node.outputs[0].rank else None
        scanned = node.split(range(1, len(node.inputs)))[1] if isinstance(node, ops.Loop) else [0]
        return dict.fromkeys(scanned, Along(axis))

    def _copies(self, node: Node, stream: int, axis: int) -> dict[int, Array]:
        copies = {}
        for position, part in enumerate(node.inputs[:stream]):
            if part in self.breaks:
                frames = copied_frames(part, node.inputs[stream], axis)
                if frames is None or frames.max() >= self.origin(node.inputs[stream]):
                    raise _BreakError("puts later frames first", is_short=frames is not None)
                copies[position] = frames
        return copies

    def _timeline(self, node: Node, axis: int, link: TimeLink) -> Timeline:
        operands = {link.stream: link.operands[link.stream]} if self._joins_frames(node) else link.operands
        steady = range(size := node.outputs[-1].shape[axis])
        for position, along in operands.items():
            steady = intersection(steady, _through(along, self._steady(node.inputs[position], along.axis)))
        if not self._joins_frames(node):
            self._check_still(node, operands)

        moving = [
            (self.timelines[x], operands[k]) for k, x in enumerate(node.inputs) if k in operands and x in self.timelines
        ]
        steps = {Fraction(timeline.step * along.upsampling, along.window.stride) for timeline, along in moving}
        step = max(steps)
        if len(steady) <= step.numerator or (self.clock.is_signal and steady.stop == size):
            varies = any(
                node.inputs[k].static and len(self._steady(node.inputs[k], along.axis)) < 2 < size
                for k, along in operands.items()
            )
            raise _BreakError("treats each position in its own way" if varies else _WHOLE, is_short=not varies)
        if len(steps) > 1:
            raise _BreakError("joins frames that come at different rates")
        if step.denominator > 1:
            raise _BreakError(
                f"has a stride that needs {step.denominator} times the frames to a call", step.denominator
            )
        timeline = Timeline(axis, int(step), steady, max(timeline.ready for timeline, _ in moving))
        return timeline if self.clock.call is None else self._causal(node, link, timeline, self.clock.call)

    def _steady(self, x: Value, axis: int) -> range:
        if x in self.timelines:
            return self.timelines[x].steady
        if not x.static:
            raise _BreakError("has frames of an input that is not streamed")
        return equal_frames(x, axis)

    def _check_still(self, node: Node, operands: AxisMap) -> None:
        """A window's outputs are those for the other inputs as they are now. A signal's frame keeps what it met."""
        others = (x for position, x in enumerate(node.inputs) if position not in operands)
        if not self.clock.is_signal and not all(map(is_fixed, others)):
            raise _BreakError("reads a value that may change from call to call")

    def _causal(self, node: Node, link: TimeLink, timeline: Timeline, call: int) -> Timeline:
        """A frame is made no sooner than what the signal's start is made of has come, and by some call."""
        ready, stream = timeline.ready, node.inputs[link.stream]
        for frames in link.copies.values():
            at_first_call = self.timelines[stream].steady.stop - self.origin(stream)
            ready = max(ready, ceil_div(int(frames.max()) + 1 - at_first_call, timeline.step))
        if isinstance(node, (*MOVEMENTS, ops.Map)) or not (ready or link.recurs):
            return replace(timeline, ready=ready)
        return replace(
            timeline, steady=intersection(timeline.steady, range((call + 1 - ready) * timeline.step)), ready=0
        )


def _why_not_followed(node: Node) -> str:
    if isinstance(node, ops.View) and min(node.layout.strides, default=0) < 0:
        return "reverses time"
    if isinstance(node, ops.View) and node.output.size < node.inputs[0].size:
        return "takes frames at fixed places"
    return _WHOLE


def _result_axes(loop: ops.Loop, batch: TimeAxes) -> list[int]:
    return [batch[y] + (position >= loop.carried) for position, y in enumerate(loop.regions[0].outputs[1:])]


def _recurrence_axis(node: Node) -> int | None:
    if isinstance(node, ops.Loop) and node.makes_all_trips and len(node.outputs) > node.carried:
        return 0
    return node.axis if isinstance(node, ops.Cumulate) else None


def intersection(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _through(along: Along, frames: range) -> range:
    """The results whose every tap is on these frames."""
    window, start, stop = along.window, frames.start * along.upsampling, frames.stop * along.upsampling
    first = ceil_div(start + window.before, window.stride)
    return range(first, (stop + window.before - window.reach) // window.stride + 1)
