"""Streams a window, and says what a call computes again."""

from collections.abc import Iterator
from dataclasses import replace

from aot.ir import Model, Node
from aot.ir.model import Streaming
from aot.rounding import ceil_div
from aot.streams.calls import one_call
from aot.streams.clock import Clock
from aot.streams.operands import source_name
from aot.streams.savings import choices, graph_work, scheduled_work, work_of
from aot.streams.schedule import FrameSchedule
from aot.streams.untangle import untangled


def window_calls(model: Model, clock: Clock) -> Iterator[Model]:
    """Ways to make a call: first the fastest, and then some that keep less and less."""
    trace = untangled(model.graph, clock)
    return (_streamed(model, FrameSchedule(trace, savings)) for savings in choices(trace))


def _streamed(model: Model, schedule: FrameSchedule) -> Model:
    feeds = schedule.trace.clock.feeds
    warmup = max(ceil_div(model.inputs[k].type.shape[feed.axis], feed.frames) for k, feed in feeds.items()) - 1
    call = one_call(model, schedule, warmup)
    share = scheduled_work(schedule) / max(graph_work(model.graph), 1)
    axes = {k: feed.axis for k, feed in feeds.items()}
    return replace(call, streaming=Streaming(axes, warmup, share=share, recomputed=tuple(_causes(schedule))))


def _causes(schedule: FrameSchedule) -> Iterator[tuple[str, str]]:
    """The nodes from which on more than the new frames is computed, and why."""
    trace = schedule.trace
    breaks = {trace.breaks[y] for node in schedule.whole for y in node.outputs if y in trace.breaks and work_of(node)}
    stops = {each.node: each.reason for each in breaks}
    for node in trace.graph.nodes:
        if node in stops:
            yield source_name(node), stops[node]
        elif node in trace.links and _has_edges(schedule, node):
            yield source_name(node), "pads the window, whose edges then change with each call"


def _has_edges(schedule: FrameSchedule, node: Node) -> bool:
    link, y = schedule.trace.links[node], node.outputs[0]
    window, steady = link.operands[link.stream].window, schedule.trace.timelines[y].steady
    needed = [frames for frames in schedule.needed.get(y, ()) if frames]
    at_start = window.before > 0 and any(frames.start < steady.start for frames in needed)
    return at_start or (window.after > 0 and any(frames.stop > steady.stop for frames in needed))
