"""Streams a window, and weighs what to keep of it against what to compute again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from aot import ops
from aot.ir import Graph, Model, Node
from aot.ir.model import Streaming
from aot.rounding import ceil_div
from aot.streams.calls import one_call
from aot.streams.clock import Clock
from aot.streams.operands import name_of
from aot.streams.schedule import Schedule
from aot.streams.timelines import Trace, with_fewest_frames

_MOST_CHOICES = 6
"""Each is lowered and planned to find its true size."""
_MOST_WEIGHED = 100_000
"""Nodes that are scheduled in the search for them."""


@dataclass(frozen=True)
class _Choice:
    dropped: frozenset[Node]
    keepers: tuple[Node, ...]
    work: float
    ram: int
    """An estimate: the state, and the largest operands and result of one step."""


def window_calls(model: Model, clock: Clock) -> Iterator[Model]:
    """Ways to make a call: first the one that computes least, and then some that keep less and less."""
    trace = Trace(model.graph, with_fewest_frames(model.graph, clock))
    yield _streamed(model, Schedule(trace))
    choices = _worthwhile([*_greedy(trace), *_cuts(trace)])
    spread = {choices[k * (len(choices) - 1) // (_MOST_CHOICES - 1)].dropped: None for k in range(_MOST_CHOICES)}
    # Rolling buffers may make the whole window smaller than any estimate says.
    for dropped in spread | {frozenset(trace.links): None}:
        if dropped:
            yield _streamed(model, Schedule(trace, dropped))


def _streamed(model: Model, schedule: Schedule) -> Model:
    feeds = schedule.trace.clock.feeds
    warmup = max(ceil_div(model.inputs[k].type.shape[feed.axis], feed.frames) for k, feed in feeds.items()) - 1
    call = one_call(model, schedule, warmup)
    share = _scheduled_work(schedule) / max(_graph_work(model.graph), 1)
    axes = {k: feed.axis for k, feed in feeds.items()}
    return replace(call, streaming=Streaming(axes, warmup, share=share, recomputed=tuple(_causes(schedule))))


def _causes(schedule: Schedule) -> Iterator[tuple[str, str]]:
    """The nodes from which on more than the new frames is computed, and why."""
    trace = schedule.trace
    breaks = {trace.breaks[y] for node in schedule.whole for y in node.outputs if y in trace.breaks and _work(node)}
    stops = {each.node: each.reason for each in breaks}
    for node in trace.graph.nodes:
        if node in stops:
            yield name_of(node), stops[node]
        elif node in trace.links and _has_edges(schedule, node):
            yield name_of(node), "pads the window, whose edges then change with each call"


def _has_edges(schedule: Schedule, node: Node) -> bool:
    link, y = schedule.trace.links[node], node.outputs[0]
    window, steady = link.operands[link.stream].window, schedule.trace.timelines[y].steady
    needed = [frames for frames in schedule.needed.get(y, ()) if frames]
    at_start = window.before > 0 and any(frames.start < steady.start for frames in needed)
    return at_start or (window.after > 0 and any(frames.stop > steady.stop for frames in needed))


def _work(node: Node) -> int:
    """Multiply-adds, and one more for each element that any operation reads or makes."""
    if isinstance(node, ops.View) or node.outputs[0].static:
        return 0
    elements = max(x.size for x in (*node.inputs, *node.outputs) if not x.static)
    if isinstance(node, ops.Product):
        weights = node.inputs[1].shape
        return elements + node.output.size * (math.prod(weights[1:]) if isinstance(node, ops.Conv) else weights[-2])
    if isinstance(node, ops.Fft):
        return elements * node.output.shape[-2].bit_length()
    return elements + node.trips * max(map(_graph_work, node.regions), default=0)


def _graph_work(graph: Graph) -> int:
    return sum(map(_work, graph.nodes))


def _shares(schedule: Schedule) -> Iterator[tuple[Node, float]]:
    """How much of each node a call computes."""
    yield from ((node, 1.0) for node in schedule.whole)
    for node, parts in schedule.computed.items():
        yield node, sum(map(len, parts)) / len(schedule.all_frames(node.outputs[0]))


def _scheduled_work(schedule: Schedule) -> float:
    return sum(_work(node) * share for node, share in _shares(schedule))


def _choice(trace: Trace, dropped: frozenset[Node]) -> _Choice:
    schedule = Schedule(trace, dropped)
    state = sum(x.nbytes * len(kept.old) // len(schedule.all_frames(x)) for x, kept in schedule.kept.items())
    steps = (
        share * sum(x.nbytes for x in (*node.inputs, *node.outputs) if x.node and not x.static)
        for node, share in _shares(schedule)
        if _work(node)
    )
    keepers = tuple(dict.fromkeys(x.node for x in schedule.kept if x.node))
    return _Choice(dropped, keepers, _scheduled_work(schedule), state + int(max(steps, default=0)))


def _greedy(trace: Trace) -> Iterator[_Choice]:
    """Stops keeping one value after another, each time that which frees most RAM for the work that it adds."""
    choice, effort = _choice(trace, frozenset()), 0
    yield choice
    while choice.keepers and effort < _MOST_WEIGHED:
        effort += len(choice.keepers) * len(trace.graph.nodes)
        offers = [_choice(trace, choice.dropped | {node}) for node in choice.keepers]
        gains = [(choice.ram - offer.ram) / max(offer.work - choice.work, 1) for offer in offers]
        choice = offers[gains.index(max(gains))]
        yield choice


def _cuts(trace: Trace) -> Iterator[_Choice]:
    """Keeps nothing after some node."""
    nodes = list(trace.links)
    stride = ceil_div(len(nodes) * len(trace.graph.nodes) + 1, _MOST_WEIGHED)
    return (_choice(trace, frozenset(nodes[cut:])) for cut in range(0, len(nodes), stride))


def _worthwhile(choices: list[_Choice]) -> list[_Choice]:
    """Each needs less RAM than all that compute less."""
    front: list[_Choice] = []
    for choice in sorted(choices, key=lambda choice: (choice.work, choice.ram)):
        if not front or choice.ram < front[-1].ram:
            front.append(choice)
    return front
