"""Runs a recurrence a few steps at a time, together with the layers before and after it that take each step alone.

What passes between them, such as the projected inputs or the output of a lower layer, is then never whole.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from aot import ops
from aot.ir import Graph, Node, Value, constant, placeholder
from aot.ir.expr import call
from aot.ir.types import I8, I32
from aot.ops.core import substituted
from aot.options import Options
from aot.passes.boxes import all_of, within
from aot.passes.chunks import ChunkInputs, chunk_size, in_chunks
from aot.passes.layouts import composed_view, sliced, source
from aot.passes.rewrite import in_every_region
from aot.passes.time_axes import StepAxes, TimeAxis, stage_making, stage_reading, unflipped
from aot.rounding import round_up
from aot.targets import Target

_LEAST_SAVING = 1 << 10
"""The bytes that a tensor must exceed to be worth cutting up."""
_BEST_ROWS = 8
"""A product is a few percent slower on this many rows than on all. A smaller share of the work can do with fewer."""
_BEST_ROWS_OF_4_BITS = 24
"""Such weights are unpacked again for each chunk."""
_FEWEST_ROWS_WITH_CACHE = 64


def chunk_recurrences(graph: Graph, options: Options, target: Target) -> Graph:
    # Threads need large steps, and streamed weights would come again for each chunk.
    if options.optimize != "ram" and (options.threads > 1 or options.stream_weights):
        return graph
    return in_every_region(graph, partial(_chunk_all, options=options, target=target))


def _chunk_all(graph: Graph, options: Options, target: Target) -> Graph:
    least_saving = target.cache if target.cache and options.optimize != "ram" else _LEAST_SAVING
    settled = 0
    while loops := [node for node in graph.nodes if isinstance(node, ops.Loop) and _is_recurrence(node)][settled:]:
        group = _Group(graph, loops[0])
        rows = _rows(group, options, target)
        if 2 * rows <= group.steps and group.largest_private > least_saving:
            graph = _replaced(graph, group, rows)
        settled += 1
    return graph


def _is_recurrence(loop: ops.Loop) -> bool:
    return loop.makes_all_trips and loop.trips > 1 and loop.carried > 0


class _Group:
    """A loop, and the nodes around it that can go through time with it."""

    def __init__(self, graph: Graph, loop: ops.Loop) -> None:
        self.steps = loop.trips
        self._readers = defaultdict[Value, list[Node | None]](list, {y: [None] for y in graph.outputs})
        for node in graph.nodes:
            for x in node.inputs:
                self._readers[x].append(node)
        stages: dict[Node, StepAxes] = {loop: StepAxes.of_loop(loop)}
        self._add_producers(graph, stages)
        self._add_readers(graph, stages)
        for node in reversed(graph.nodes):
            if node in stages and isinstance(node, ops.View) and not stages.keys() & self._readers[node.output]:
                del stages[node]
        self.stages = {node: stages[node] for node in graph.nodes if node in stages}
        self.times = {y: time for stage in self.stages.values() for y, time in stage.results.items()}
        self.escaping = [y for y in self.times if set(self._readers[y]) - self.stages.keys()]

    @property
    def largest_private(self) -> int:
        whole = {source(y)[0] for y in self.escaping}
        private = (y for y in self.times if y not in whole and self._readers[y] and not y.made_by(ops.View))
        return max((y.nbytes for y in private), default=0)

    def _add_producers(self, graph: Graph, stages: dict[Node, StepAxes]) -> None:
        """Those whose result only the group reads, and all in one way."""
        for node in reversed(graph.nodes):
            if node in stages or len(node.outputs) != 1 or node.output.static:
                continue
            wanted = {
                stages[reader].operands.get(position) if reader and reader in stages else None
                for reader in self._readers[node.output]
                for position, x in enumerate(reader.inputs if reader else [node.output])
                if x is node.output
            }
            if len(wanted) == 1 and (time := wanted.pop()) and (stage := stage_making(node, time, self.steps)):
                stages[node] = stage

    def _add_readers(self, graph: Graph, stages: dict[Node, StepAxes]) -> None:
        """Those that need nothing which is known only once the group has finished."""
        times: dict[Value, TimeAxis] = {}
        later: set[Value] = set()
        for node in graph.nodes:
            read = {position: times[x] for position, x in enumerate(node.inputs) if x in times}
            waits = not later.isdisjoint(node.inputs)
            if node not in stages and read and not waits and (stage := stage_reading(node, read, self.steps)):
                stages[node] = stage
            if node in stages:
                times |= stages[node].results
            if node in stages or read or waits:
                later.update(y for y in node.outputs if y not in times)


def _rows(group: _Group, options: Options, target: Target) -> int:
    """As few as leave the products outside the recurrence about as fast as they are on the whole sequence."""
    if options.optimize == "ram":
        return 1
    outside = sum(_macs(node) for node in group.stages if not node.regions)
    share = outside / max(1, sum(map(_macs, group.stages)))
    best = _BEST_ROWS_OF_4_BITS if any(map(_has_4_bit_weights, group.stages)) else _BEST_ROWS
    rows = _FEWEST_ROWS_WITH_CACHE if target.cache else max(1, math.ceil(best * share))
    return chunk_size(group.steps, (rows + 1) // 2, rows)


def _has_4_bit_weights(node: Node) -> bool:
    weights = node.inputs[1].data if isinstance(node, ops.Product) else None
    return weights is not None and weights.dtype == I8 and bool(((weights >= -8) & (weights < 8)).all())


def _macs(node: Node) -> int:
    if isinstance(node, ops.Product):
        return node.output.size * node.inputs[0].shape[-1] // node.groups
    return node.trips * sum(_macs(inner) for body in node.regions for inner in body.nodes)


def _replaced(graph: Graph, group: _Group, rows: int) -> Graph:
    with ops.standing_for(*(node.origin for node in group.stages)):
        new = _Chunking(group, rows).results()
    return Graph(graph.inputs, substituted(graph.outputs, new))


class _Chunking:
    """Inside a chunk, time runs forwards in every value."""

    def __init__(self, group: _Group, rows: int) -> None:
        self._group, self._rows = group, rows
        self._loops = [node for node in group.stages if isinstance(node, ops.Loop)]
        read = [
            (x, stage.operands.get(position))
            for node, stage in group.stages.items()
            for position, x in enumerate(node.inputs)
            if x not in group.times and not (isinstance(node, ops.Loop) and 1 <= position <= node.carried)
        ]
        self._sequences = list(dict.fromkeys((x, time) for x, time in read if time))
        self._captured = list(dict.fromkeys(x for x, time in read if not time and source(x)[0].data is None))

    def results(self) -> dict[Value, Value]:
        group, steps = self._group, self._group.steps
        initial = [x for loop in self._loops for x in loop.inputs[1 : 1 + loop.carried]]
        if steps % self._rows:
            wholes = [x for x, _ in self._sequences]
            whole = ChunkInputs([*initial, constant([0], I32)], [], [*self._captured, *wholes])
            made = in_chunks(self._uneven_chunk, whole, round_up(steps, self._rows), self._rows)
        else:
            sequences = [(_in_order(x, time), time.axis) for x, time in self._sequences]
            made = in_chunks(self._chunk, ChunkInputs(initial, sequences, self._captured), steps, self._rows)
        states = [y for loop in self._loops for y in loop.outputs[: loop.carried]]
        return dict(zip(states, made.carried, strict=False)) | {
            y: _in_order(sliced(sequence, axis, 0, y.shape[axis]), group.times[y])
            for y, (sequence, axis) in zip(group.escaping, made.sequences, strict=True)
        }

    def _uneven_chunk(self, given: ChunkInputs, rows: int) -> ChunkInputs:
        """The last chunk is filled up with copies of the last step, and its recurrences stop early.

        Code of its own for a remainder would get other kernels, and store their weights a second time.
        """
        (*states, first), steps, count = given.carried, self._group.steps, len(self._captured)
        numbers = ops.scalar("add", first, constant(range(rows), I32))
        taken = ops.compute(lambda number: call("min", number, steps - 1), numbers)
        wholes = zip(given.captured[count:], self._sequences, strict=True)
        sequences = [(_steps_of(x, time, steps, taken), time.axis) for x, (_, time) in wholes]
        goes_on = ops.compute(lambda number: number < steps - 1, numbers)
        made = self._chunk(ChunkInputs(states, sequences, given.captured[:count]), rows, goes_on)
        return ChunkInputs([*made.carried, ops.compute(lambda number: number + rows, first)], made.sequences)

    def _chunk(self, given: ChunkInputs, rows: int, goes_on: Value | None = None) -> ChunkInputs:
        group, states, carried = self._group, iter(given.carried), list[Value]()
        inner: dict[tuple[Value, TimeAxis | None], Value] = {}
        inner.update((key, x) for key, (x, _) in zip(self._sequences, given.sequences, strict=True))
        inner.update(((whole, None), x) for whole, x in zip(self._captured, given.captured, strict=True))
        for node, stage in group.stages.items():
            inputs = [inner.get((x, stage.operands.get(position)), x) for position, x in enumerate(node.inputs)]
            with ops.standing_for(node.origin):
                if isinstance(node, ops.Loop):
                    inputs[1 : 1 + node.carried] = [next(states) for _ in range(node.carried)]
                    loop = replace(node, inputs=tuple(inputs), trips=rows)
                    outputs = _stopping(loop, goes_on) if goes_on else loop.outputs
                    carried += outputs[: node.carried]
                else:
                    outputs = (self._shortened(node, stage.results[node.output].axis, inputs),)
            inner.update(((y, stage.results.get(y)), own) for y, own in zip(node.outputs, outputs, strict=True))
        return ChunkInputs(carried, [(inner[y, group.times[y]], group.times[y].axis) for y in group.escaping])

    def _shortened(self, node: Node, axis: int, inputs: Sequence[Value]) -> Value:
        assert isinstance(node, ops.Primitive)
        if not isinstance(node, ops.View):
            return node.resized(inputs, {}).output
        length = node.output.shape[axis] // self._group.steps * self._rows
        layout = unflipped(node.layout, axis).sliced(axis, 0, length)
        inside = within(all_of(inputs[0].shape), node.inputs[0].shape, layout)
        assert inside
        return composed_view(inputs[0], inside)


def _in_order(x: Value, time: TimeAxis) -> Value:
    return sliced(x, time.axis, x.shape[time.axis] - 1, x.shape[time.axis], -1) if time.backwards else x


def _steps_of(x: Value, time: TimeAxis, steps: int, taken: Value) -> Value:
    before, after = x.shape[: time.axis], x.shape[time.axis + 1 :]
    places = ops.compute(lambda number: steps - 1 - number, taken) if time.backwards else taken
    rows = ops.gather(ops.reshape(x, (*before, steps, -1, *after)), places, time.axis)
    return ops.reshape(rows, (*before, -1, *after))


def _stopping(loop: ops.Loop, goes_on: Value) -> tuple[Value, ...]:
    """The loop with a flag for each trip, which says whether another follows."""
    (body,), flag = loop.regions, placeholder(goes_on.dtype, ())
    carried, scanned, captured = loop.split(loop.inputs[1:])
    first = loop.carried + loop.scanned
    stopping = Graph((*body.inputs[:first], flag, *body.inputs[first:]), (flag, *body.outputs[1:]))
    return ops.loop(stopping, loop.trips, loop.inputs[0], carried, [*scanned, goes_on], captured)
