"""Finds state that gains frames at one end and loses them at the other, and updates it where it lies.

A FIFO that is read whole slides down, which is one copy and leaves its frames in order for a layer. One that is read
here and there is a ring: nothing moves, and only the frames that are read are copied out.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Model, Node, Shape, Value, constant, placeholder
from aot.ir.expr import Expr, where
from aot.ir.strided import Strided
from aot.ir.types import I32, dense_strides
from aot.ops.views import indices_along, moving_axes
from aot.options import Options
from aot.passes.absorb_transposes import absorb_transposes
from aot.passes.boxes import all_of, within
from aot.passes.layouts import composed_view, inverse, is_permutation, sliced, source, transposed
from aot.state.variables import StateVariable, rebuild_nodes, variables_of, with_variables

_FRAME_COST = 32
_READ_COST = 96
"""What a ring pays for each frame that it copies out and for each read, in bytes copied."""


@dataclass(frozen=True)
class _Fifo:
    """A state that a `concat` joins with new frames, and that next holds the newest frames of the result.

    Frames are numbered from the oldest that the state holds, with the new ones last.
    """

    variable: StateVariable
    concat: ops.Concat
    layout: Strided
    """Gives the state from its frames, laid out as the concat has them."""
    newest_first: bool

    @property
    def axis(self) -> int:
        return self.concat.axis

    @property
    def added(self) -> tuple[Value, ...]:
        return self.concat.inputs[:-1] if self.newest_first else self.concat.inputs[1:]

    @property
    def frame_size(self) -> int:
        return self.concat.output.size // self.concat.output.shape[self.axis]

    @property
    def held(self) -> int:
        """The number of frames in the state."""
        return self.variable.old.size // self.frame_size

    @property
    def gained(self) -> int:
        """The number of frames that a call adds, and drops."""
        return sum(x.shape[self.axis] for x in self.added)

    @property
    def length(self) -> int:
        return self.held + self.gained

    def shape(self, frames: int) -> Shape:
        shape = self.concat.output.shape
        return (*shape[: self.axis], frames, *shape[self.axis + 1 :])

    def frames_of(self, x: Value) -> range:
        """Those of the state or of the concat, in their order there."""
        frames = range(self.held) if x is self.variable.old else range(self.length)[-x.shape[self.axis] :]
        return frames[::-1] if self.newest_first else frames


def update_fifos_in_place(model: Model, options: Options) -> Model:
    variables, graph = variables_of(model), model.graph
    # In place, the state also holds the new frames. That does not pay where they are many.
    fewest_calls = 4 if options.optimize == "ram" else 1
    found = (_fifo(variable) for variable in variables)
    fifos = {fifo.concat: fifo for fifo in found if fifo and fifo.held >= fewest_calls * fifo.gained}
    if not fifos:
        return model
    heads: dict[tuple[int, int], StateVariable] = {}
    stores = [_store(fifo, graph, heads) for fifo in fifos.values()]
    holders = {x: store for store in stores for x in (store.fifo.variable.old, store.fifo.concat.output)}
    changed = {x: store.read(x, Strided.dense(x.shape)) for x, store in holders.items() if x.node is None}

    def rule(node: Node) -> Value | None:
        if isinstance(node, ops.View) and (store := holders.get(node.inputs[0])):
            return store.read(node.inputs[0], node.layout)
        if not (store := holders.get(node.outputs[0])):
            return None
        store.push([changed.get(x, x) for x in store.fifo.added])
        old = store.fifo.variable.old
        changed[old] = store.read(old, Strided.dense(old.shape))
        return store.read(node.output, Strided.dense(node.output.shape))

    rebuild_nodes(graph, changed, rule)
    variables = [holders[each.old].variable() if each.old in holders else each.after(changed) for each in variables]
    model = with_variables(model, [*variables, *heads.values()], changed)
    return replace(model, graph=absorb_transposes(model.graph))  # a dense layer's weights follow the frames' new order


def _fifo(variable: StateVariable) -> _Fifo | None:
    joined, taken = source(variable.new)
    concat = joined.made_by(ops.Concat)
    if concat is None or len(concat.inputs) < 2 or not all(x.size for x in concat.inputs):
        return None
    axis, total = concat.axis, joined.shape[concat.axis]
    held = taken.size // (joined.size // total)
    for newest_first in (False, True):
        base, part = source(concat.inputs[-1 if newest_first else 0])
        if base is not variable.old or not part.shape[axis] <= held <= total:
            continue
        kept = range(held) if newest_first else range(total - held, total)
        box = (*all_of(joined.shape[:axis]), kept, *all_of(joined.shape[axis + 1 :]))
        index = indices_along(joined.shape, axis, taken)
        is_inside = held == total or (index is not None and index.span == (kept.start, kept.stop))
        layout = within(box, joined.shape, taken) if is_inside else None
        # The next state must be these frames, each element once.
        if layout is None or not is_permutation(layout, math.prod(map(len, box))):
            continue
        # The concat must take the newest frames of the state, laid out as they were kept.
        start = 0 if newest_first else held - part.shape[axis]
        newest = Strided.dense([len(side) for side in box]).sliced(axis, start, part.shape[axis])
        if (joining := layout.then(part)) and joining.merged() == newest.merged():
            return _Fifo(variable, concat, layout, newest_first)
    return None


@dataclass
class _Store:
    """Where a FIFO's frames are kept: one after another, each with its axes in the order that its reader wants."""

    fifo: _Fifo
    order: list[int]
    head: Value | None = None
    """For a ring, the row of frame 0."""

    def __post_init__(self) -> None:
        shape = self.fifo.shape(self.fifo.length)
        original = self.fifo.variable.old
        self.old = placeholder(original.dtype, [shape[k] for k in self.order], original.name)
        self.now = self.old  # until the new frames are pushed

    def push(self, parts: list[Value]) -> None:
        fifo = self.fifo
        parts = [transposed(x, self.order) for x in parts]
        if self.head is None:
            self.now = ops.concat([sliced(self.old, 0, fifo.gained, fifo.held), *parts], 0)
        else:
            rows = _rows(self.head, range(fifo.held, fifo.length)[:: -1 if fifo.newest_first else 1], fifo.length)
            self.now = ops.scatter(self.old, rows, ops.concat(parts, 0) if parts[1:] else parts[0])

    def read(self, x: Value, layout: Strided) -> Value:
        """A view of the state or of the concat."""
        frames, inside = self.selection(x, layout)
        if inside:
            return composed_view(self._frames(frames), inside)
        whole = transposed(self._frames(frames), inverse(self.order))
        return composed_view(composed_view(whole, self.fifo.layout) if x is self.fifo.variable.old else whole, layout)

    def selection(self, x: Value, view: Strided) -> tuple[range, Strided | None]:
        """The frames that a view takes, and the view of those alone, if strides can say it."""
        fifo = self.fifo
        frames = fifo.frames_of(x)
        shape = fifo.shape(len(frames))
        layout = fifo.layout.then(view) if x is fifo.variable.old else view
        # For each element of the view: the `index` of its frame, and its `inner` offset in the stored frame.
        stored = (0, *dense_strides(self.old.shape[1:]))
        index = layout and indices_along(shape, fifo.axis, layout)
        inner = layout and Strided(shape, tuple(stored[k] for k in inverse(self.order))).then(layout)
        if not index or not inner or not view.size:
            return frames, None
        low, high = index.span
        moving = moving_axes(index)
        step = math.gcd(*(index.strides[axis] for axis in moving)) or 1
        strides = [
            stride + (index.strides[axis] // step * fifo.frame_size if axis in moving else 0)
            for axis, stride in enumerate(inner.strides)
        ]
        offset = inner.offset + (index.offset - low) // step * fifo.frame_size
        return frames[low:high:step], Strided(view.shape, tuple(strides), offset)

    def variable(self) -> StateVariable:
        return StateVariable.of(self.old, self.now, self._initial())

    def _frames(self, frames: range) -> Value:
        if self.head is not None:
            return ops.gather(self.now, _rows(self.head, frames, self.fifo.length))
        start = frames.start + (self.fifo.gained if self.now is self.old else 0)
        return sliced(self.now, 0, start, len(frames), frames.step)

    def _initial(self) -> Array | None:
        """The first call finds frame 0 after the rows that it drops."""
        fifo = self.fifo
        initial = fifo.variable.port.initial
        if initial is None:
            return None
        frames = np.empty(fifo.shape(fifo.held), initial.dtype)
        frames.flat[np.asarray(composed_view(constant(np.arange(frames.size)), fifo.layout).data)] = initial
        rows = frames.transpose(self.order)[:: -1 if fifo.newest_first else 1]
        return np.concatenate([rows[: fifo.gained], rows])


def _store(fifo: _Fifo, graph: Graph, heads: dict[tuple[int, int], StateVariable]) -> _Store:
    """A ring, if that copies less. Rings that turn alike share one of the `heads`."""
    reads = _reads(fifo, graph)
    store = _Store(fifo, _axis_order(fifo, reads))
    frame_bytes = fifo.frame_size * fifo.variable.old.dtype.itemsize
    copied = [fifo.gained, *(len(store.selection(x, layout)[0]) for x, layout in reads)]
    ring_cost = sum(_READ_COST + frames * (frame_bytes + _FRAME_COST) for frames in copied)
    if fifo.newest_first or ring_cost < fifo.length * frame_bytes:
        turn = (fifo.length, fifo.gained)
        if turn not in heads:
            head = placeholder(I32, (1,), f"head of {fifo.variable.old.name}")
            with ops.standing_for(fifo.concat.origin):
                heads[turn] = StateVariable.of(head, _rows(head, range(fifo.gained, fifo.gained + 1), fifo.length))
        store.head = heads[turn].new
    return store


def _reads(fifo: _Fifo, graph: Graph) -> list[tuple[Value, Strided]]:
    """What the graph takes of the state and of the concat, other than to make the next state."""
    holders = (fifo.variable.old, fifo.concat.output)
    outputs = list(graph.outputs)
    outputs.remove(fifo.variable.new)
    readers = (node for node in graph.nodes if node is not fifo.concat and node.outputs[0] is not fifo.variable.new)
    used = [*(x for node in readers if not _is_view_of(node, holders) for x in node.inputs), *outputs]
    return [source(x) for x in dict.fromkeys(used) if source(x)[0] in holders]


def _is_view_of(node: Node, values: tuple[Value, ...]) -> bool:
    return isinstance(node, ops.View) and node.inputs[0] in values


def _axis_order(fifo: _Fifo, reads: list[tuple[Value, Strided]]) -> list[int]:
    """Time first, and the other axes as the first reader of the concat has them."""
    joined = fifo.concat.output
    views = [ops.View((x,), layout) for x, layout in reads if x is joined][:1]
    followed = (view.follows(axis) for view in views for axis in range(view.output.rank))
    wanted = [each[0].axis for each in followed if each]
    return list(dict.fromkeys([fifo.axis, *(axis for axis in range(joined.rank) if axis not in wanted), *wanted]))


def _rows(head: Value, frames: range, length: int) -> Value:
    """Where a ring holds these frames. The head only ever counts up to the length, so nothing overflows."""

    def wrapped(first: Expr, frame: Expr) -> Expr:
        return where(first + frame < length, first + frame, first + frame - length)

    return ops.compute(wrapped, head, constant(frames, I32))
