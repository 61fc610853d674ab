"""Builds the graph of one call from a schedule."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from aot import ops
from aot.ir import Graph, Model, Node, Value, constant, placeholder
from aot.ir.expr import arg, call
from aot.ir.strided import Strided
from aot.ir.types import I32
from aot.ir.window import Window
from aot.passes.boxes import boxed, within
from aot.passes.layouts import broadcast, composed_view, sliced
from aot.reference import known
from aot.state import StateVariable, variables_of, with_variables
from aot.streams.batches import with_frames
from aot.streams.operands import box_of, equal_frames, is_same_constant, padding_of, shape_with, source_name
from aot.streams.recurrences import continued_cumulate, continued_loop
from aot.streams.schedule import FrameSchedule, start_padding
from aot.streams.start import Start

_SPARSE = 4
"""A window whose dilation is at least this many times the frames to compute reads each tap by itself."""


def one_call(model: Model, schedule: FrameSchedule, warmup: int = 0) -> Model:
    """The model's own state is left as it is until the call `warmup`."""
    model = replace(model, graph=schedule.trace.graph)
    graph, count = model.graph, len(model.inputs)
    built = _Call(schedule)
    with ops.standing_for(["the outputs"]):
        results = {y: built.read(y, schedule.given(y)) for y in graph.outputs}
        own = [
            replace(each, new=built.start.from_call(warmup, each.old, results[each.new]))
            for each in variables_of(model)
        ]
    inputs = tuple(built.arguments.get(x, x) for x in graph.inputs)
    streamed = replace(
        model,
        graph=Graph(inputs, graph.outputs),
        inputs=tuple(replace(port, type=x.type) for port, x in zip(model.inputs, inputs[:count], strict=True)),
        outputs=tuple(
            replace(port, type=results[y].type) for port, y in zip(model.outputs, graph.outputs, strict=False)
        ),
    )
    return with_variables(streamed, [*own, *built.variables, *built.start.variables()], results)


class _Call:
    def __init__(self, schedule: FrameSchedule) -> None:
        self._schedule, self._trace = schedule, schedule.trace
        self._timelines = schedule.trace.timelines
        self.start = Start()
        self.variables: list[StateVariable] = []
        self.arguments: dict[Value, Value] = {}
        self._whole: dict[Value, Value] = {}
        self._parts: dict[Value, dict[range, Value]] = {}
        """The frames that this call computes."""
        self._fifos: dict[Value, Value] = {}
        """The frames that are kept, old and new."""
        for x in (x for x in self._trace.graph.inputs if x in self._timelines):
            timeline = self._timelines[x]
            self.arguments[x] = placeholder(x.dtype, shape_with(x, timeline.axis, timeline.step), x.name)
            with ops.standing_for([f"input {x.name!r}"]):
                self._add(x, {timeline.steady[-timeline.step :]: self.arguments[x]})
        whole = set(schedule.whole)
        for node in self._trace.graph.nodes:
            with ops.standing_for(node.origin):
                if node in whole:
                    self._whole.update(zip(node.outputs, self._in_full(node), strict=True))
                elif node in schedule.computed:
                    made = {frames: self._in_part(node, frames) for frames in schedule.computed[node]}
                    for position, y in enumerate(node.outputs):
                        self._add(y, {frames: results[position] for frames, results in made.items()})

    def read(self, x: Value, frames: range, fill: Value | None = None) -> Value:
        """Some frames of a value, or all of one that is not along time. `fill` stands before a signal's start."""
        if x not in self._timelines:
            return self._whole.get(x, x)
        kept, timeline = self._schedule.kept.get(x), self._timelines[x]
        is_filled = bool(kept and kept.fill and fill and is_same_constant(kept.fill, fill))
        if x in self._parts:
            result = self._assembled(x, frames, from_fifo=is_filled)
        else:
            assert x.node
            with ops.standing_for(x.node.origin):
                (result,) = self._in_part(x.node, frames)
        if fill is None or is_filled:
            return result
        return self.start.padded(
            result, timeline.axis, self._at_first_call(x, frames), timeline.step, self._whole.get(fill, fill)
        )

    def _at_first_call(self, x: Value, frames: range) -> range:
        return _moved(frames, -self._trace.origin(x))

    def _add(self, x: Value, parts: dict[range, Value]) -> None:
        self._parts[x] = parts
        if not (kept := self._schedule.kept.get(x)):
            return
        axis, new = self._timelines[x].axis, self._assembled(x, kept.new)
        if kept.fill is not None:
            new = self.start.padded(new, axis, self._at_first_call(x, kept.new), len(kept.new), kept.fill)
        name = source_name(x.node) if x.node else x.name
        old = placeholder(x.dtype, shape_with(x, axis, len(kept.old)), f"frames of {name}")
        self._fifos[x] = ops.concat([old, new], axis)
        first = known(kept.fill) if kept.fill else None
        self.variables.append(StateVariable.of(old, sliced(self._fifos[x], axis, len(kept.new), len(kept.old)), first))

    def _assembled(self, x: Value, frames: range, *, from_fifo: bool = False) -> Value:
        return _joined(self._pieces(x, frames, from_fifo=from_fifo), self._timelines[x].axis)

    def _pieces(self, x: Value, frames: range, *, from_fifo: bool = False) -> list[Value]:
        axis, kept = self._timelines[x].axis, self._schedule.kept.get(x)
        sources = {} if from_fifo else dict(self._parts[x])
        if kept and x in self._fifos:
            both = range(kept.old.start, kept.new.stop)
            is_enough = frames[0] in both and frames[-1] in both
            sources.setdefault(both if is_enough else kept.old, self._fifos[x])
        pieces, first = [], frames.start
        while first < frames.stop:
            held = max((held for held in sources if first in held), key=lambda held: min(held.stop, frames.stop))
            count = min(held.stop, frames.stop) - first
            pieces.append(sliced(sources[held], axis, first - held.start, count))
            first += count
        return pieces

    def _in_full(self, node: Node) -> Sequence[Value]:
        if isinstance(node, ops.View) and node.inputs[0] in self._timelines:
            return [self._view(node.inputs[0], self._schedule.viewed(node), node.layout)]
        if isinstance(node, ops.Reduce) and node.kind in ("add", "min", "max") and (x := node.inputs[0]) in self._parts:
            pieces = self._pieces(x, self._schedule.all_frames(x))
            if self._timelines[x].axis in node.axes and len(pieces) > 1:
                extras = [self.read(extra, self._schedule.all_frames(extra)) for extra in node.extras]
                return [_reduced(node, pieces, extras)]
        inputs = [self.read(x, self._schedule.all_frames(x)) for x in node.inputs]
        if inputs == list(node.inputs):
            return node.outputs
        results = (
            [composed_view(inputs[0], node.layout)] if isinstance(node, ops.View) else ops.rebuild(node, inputs).outputs
        )
        for old, new in zip(node.outputs, results, strict=True):
            new.name = new.name or old.name
        return results

    def _view(self, x: Value, frames: range, layout: Strided) -> Value:
        inside = within(box_of(x, self._timelines[x].axis, frames), x.shape, layout)
        assert inside, "the axis mapping says that these frames hold all that is taken"
        return composed_view(self.read(x, frames), inside)

    def _in_part(self, node: Node, frames: range) -> Sequence[Value]:
        y, link = node.outputs[-1], self._trace.links[node]
        timeline, reads = self._timelines[y], self._schedule.reads(node, frames)
        if isinstance(node, ops.View):
            return [self._view(node.inputs[0], reads[0], boxed(node.layout, box_of(y, timeline.axis, frames)))]
        if isinstance(node, ops.Concat) and node.axis == timeline.axis and self._trace.clock.is_signal:
            return [self._after_prefix(node, frames, reads[link.stream])]
        if isinstance(node, ops.Concat):
            return [_joined([self._operand(node, k, read) for k, read in reads.items() if read], node.axis)]
        first, windows = self._first_operand(node, frames)
        inputs = []
        for position, x in enumerate(node.inputs):
            if first and position == 0:
                inputs.append(first)
            elif position in reads:
                inputs.append(self._operand(node, position, reads[position]))
            else:
                inputs.append(self.read(x, range(0)))
        if link.batch:
            body = with_frames(node.regions[0], link.batch, len(frames))
            return replace(node, inputs=tuple(inputs), regions=(body,)).outputs
        if link.recurs:
            return self._continued(node, inputs, self._at_first_call(y, frames))
        assert isinstance(node, ops.Primitive)
        if isinstance(node, ops.Pad) and node.resized(inputs, windows).output.shape == inputs[0].shape:
            return inputs[:1]
        return node.resized(inputs, windows).outputs

    def _operand(self, node: Node, position: int, frames: range) -> Value:
        x, along = node.inputs[position], self._trace.links[node].operands[position]
        if x in self._timelines:
            return self.read(x, frames)
        if self._trace.clock.is_signal and (start := equal_frames(x, along.axis).start):
            y = node.outputs[-1]
            table = sliced(x, along.axis, 0, start + 1)
            return self.start.table_frames(table, along.axis, self._at_first_call(y, frames), self._timelines[y].step)
        return sliced(self.read(x, frames), along.axis, frames.start, len(frames))

    def _first_operand(self, node: Node, frames: range) -> tuple[Value | None, dict[int, Window]]:
        """Of a node that has a window or padding over it: what is under that, and the window over that alone."""
        x, along = node.inputs[0], self._trace.links[node].operands.get(0)
        if along is None or not isinstance(node, ops.Conv | ops.Pool | ops.Pad):
            return None, {}
        axis, (read, window) = along.axis, along.needed(frames, x.shape[along.axis])
        if not read and (fill := padding_of(node)):
            length = (len(frames) - 1) * window.stride + window.reach
            padding = broadcast(self._whole.get(fill, fill), shape_with(x, axis, length))
            return padding, {axis: replace(window, before=0, after=0)}
        if x not in self._timelines:
            return self._operand(node, 0, read), {axis: window}
        fill = start_padding(self._trace, node) if self._trace.clock.is_signal else None
        if window.stride > 1 or window.is_padded or window.dilation < _SPARSE * len(frames):
            return self.read(x, read, fill), {axis: window}
        taps = [self.read(x, read[tap * window.dilation :][: len(frames)], fill) for tap in range(window.size)]
        return _joined(taps, axis), {axis: replace(window, dilation=len(frames))}

    def _continued(self, node: Node, inputs: Sequence[Value], frames: range) -> Sequence[Value]:
        if isinstance(node, ops.Loop):
            results, variables = continued_loop(node, inputs, frames, self.start)
        else:
            assert isinstance(node, ops.Cumulate)
            results, variables = continued_cumulate(node, inputs[0], frames, self.start)
        self.variables += variables
        return results

    def _after_prefix(self, node: ops.Concat, frames: range, read: range) -> Value:
        """Frames of a signal that other frames are put before. Those after it never come."""
        link, axis, step = self._trace.links[node], node.axis, self._timelines[node.output].step
        stream, frames_now = node.inputs[link.stream], self._at_first_call(node.output, frames)
        held = self.read(stream, read)
        result = sliced(held, axis, link.operands[link.stream].window.source(frames.start, 0) - read.start, len(frames))
        for position in reversed(range(link.stream)):
            part, start = node.inputs[position], link.operands[position].window.before
            if position in link.copies:
                sources = self.start.table_frames(
                    constant(link.copies[position], I32), 0, _moved(frames_now, -start), step
                )
                early = self.start.copied(sources, held, axis, self._at_first_call(stream, read), step)
            else:
                early = self.start.table_frames(self.read(part, range(0)), axis, _moved(frames_now, -start), step)
            result = self.start.until(start + part.shape[axis], early, result, axis, frames_now, step)
        return result


def _reduced(node: ops.Reduce, pieces: Sequence[Value], extras: Sequence[Value]) -> Value:
    """Piece by piece, so that the window is never put together."""
    partials = [ops.reduce(piece, node.kind, node.axes) for piece in pieces]
    arguments = [arg(position, x.dtype) for position, x in enumerate([*partials, *extras])]
    total = reduce(partial(call, node.kind), arguments[: len(partials)])
    formula = total if node.epilogue is None else node.epilogue.substitute([total, *arguments[len(partials) :]])
    return ops.map_expr(formula, [*partials, *extras])


def _moved(frames: range, distance: int) -> range:
    return range(frames.start + distance, frames.stop + distance)


def _joined(parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else ops.concat(parts, axis)
