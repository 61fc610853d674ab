"""Weighs what a window keeps against what it computes again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from aot import ops
from aot.ir import Graph, Node
from aot.rounding import ceil_div
from aot.streams.schedule import FrameSchedule, Keep
from aot.streams.timelines import Trace

Savings = Mapping[Node, Keep]

_MOST_CHOICES = 6
"""Each is lowered and planned to find its true size."""
_MOST_WEIGHED = 50_000
"""Nodes that one search schedules."""
_BARGAIN = 8
"""Even for speed, 1% more work is worth this many percent of the RAM."""


@dataclass(frozen=True)
class _Choice:
    savings: Savings
    keepers: tuple[Node, ...]
    work: float
    ram: int
    """An estimate: the state, and the operands and result of the largest step."""

    def worth_of(self, other: "_Choice") -> float:
        """The share of the RAM that the other frees, over the share of the work that it adds."""
        return (1 - other.ram / max(self.ram, 1)) / (max(other.work - self.work, 1) / max(self.work, 1))


def choices(trace: Trace) -> Iterator[Savings]:
    """From the fastest to those that keep least."""
    fastest = _with_bargains(trace)
    yield fastest.savings
    front = _pareto_front([*_greedy(trace, fastest), *_cuts(trace)])
    front = [choice for choice in front if choice.ram < fastest.ram]
    count = min(len(front), _MOST_CHOICES - 1)
    for k in range(1, count + 1):  # evenly spaced, up to the last
        yield front[k * len(front) // count - 1].savings
    # Rolling buffers may make the whole window smaller than any estimate says.
    yield dict.fromkeys(trace.links, Keep.NOTHING)


def _choice(trace: Trace, savings: Savings) -> _Choice:
    schedule = FrameSchedule(trace, savings)
    state = sum(x.nbytes * len(kept.old) // len(schedule.all_frames(x)) for x, kept in schedule.kept.items())
    steps = (
        share * sum(x.nbytes for x in (*node.inputs, *node.outputs) if x.node and not x.static)
        for node, share in _shares(schedule)
        if work_of(node)
    )
    keepers = tuple(dict.fromkeys(x.node for x in schedule.kept if x.node))
    return _Choice(savings, keepers, scheduled_work(schedule), state + int(max(steps, default=0)))


def _offers(trace: Trace, choice: _Choice, node: Node) -> list[_Choice]:
    return [_choice(trace, {**choice.savings, node: keep}) for keep in Keep if keep is not choice.savings.get(node)]


def _with_bargains(trace: Trace) -> _Choice:
    """The last node first, as what it does not keep, earlier ones may have to."""
    choice = _choice(trace, {})
    for node in choice.keepers[: _MOST_WEIGHED // (len(Keep) * len(trace.graph.nodes) + 1)]:
        best = max(_offers(trace, choice, node), key=choice.worth_of)
        choice = best if choice.worth_of(best) > _BARGAIN else choice
    return choice


def _greedy(trace: Trace, choice: _Choice) -> Iterator[_Choice]:
    """Keeps less of one value after another, each time of that which frees most RAM for the work that it adds."""
    effort = 0
    while choice.keepers and effort < _MOST_WEIGHED:
        offers = [offer for node in choice.keepers for offer in _offers(trace, choice, node)]
        effort += len(offers) * len(trace.graph.nodes)
        yield (choice := max(offers, key=choice.worth_of))


def _cuts(trace: Trace) -> Iterator[_Choice]:
    """Keeps nothing after some node."""
    nodes = list(trace.links)
    stride = ceil_div(len(nodes) * len(trace.graph.nodes) + 1, _MOST_WEIGHED)
    return (_choice(trace, dict.fromkeys(nodes[cut:], Keep.NOTHING)) for cut in range(0, len(nodes), stride))


def _pareto_front(choices: list[_Choice]) -> list[_Choice]:
    """Each needs less RAM than all that compute less."""
    front: list[_Choice] = []
    for choice in sorted(choices, key=lambda choice: (choice.work, choice.ram)):
        if not front or choice.ram < front[-1].ram:
            front.append(choice)
    return front


def work_of(node: Node) -> int:
    """Multiply-adds, and one more for each element that it reads or makes, and for each term of its formula."""
    if isinstance(node, ops.View) or node.outputs[0].static:
        return 0
    elements = max(x.size for x in (*node.inputs, *node.outputs) if not x.static)
    if (formula := ops.formula_of(node)) is not None:
        elements += node.output.size * sum(bool(term.args) for term in formula.terms())
    if isinstance(node, ops.Product):
        return elements + node.multiply_adds
    if isinstance(node, ops.Fft):
        return elements * node.output.shape[-2].bit_length()
    return elements + node.trips * max(map(graph_work, node.regions), default=0)


def graph_work(graph: Graph) -> int:
    return sum(map(work_of, graph.nodes))


def _shares(schedule: FrameSchedule) -> Iterator[tuple[Node, float]]:
    """How much of each node a call computes."""
    yield from ((node, 1.0) for node in schedule.whole)
    for node, parts in schedule.computed.items():
        yield node, sum(map(len, parts)) / len(schedule.all_frames(node.outputs[0]))


def scheduled_work(schedule: FrameSchedule) -> float:
    return sum(work_of(node) * share for node, share in _shares(schedule))
