"""Time as the batch of a layer or loop that runs along another axis, as in a dual-path network."""

from collections.abc import Mapping

from aot import ops
from aot.ir import Graph, Node, Value, placeholder
from aot.ops import Along
from aot.passes.boxes import boxed, within
from aot.passes.layouts import composed_view, sliced
from aot.streams.operands import box_of, equal_frames, shape_with

TimeAxes = dict[Value, int]


def batch_axes(loop: ops.Loop, moving: Mapping[int, int]) -> TimeAxes | None:
    """Where each frame has a recurrence of its own, the time axis of each value of the body that has one.

    `moving` has that of some of the loop's operands. A state that starts as a constant may get one from those.
    """
    (body,), count = loop.regions, loop.carried
    scanned = loop.split(range(1, len(loop.inputs)))[1]
    given = {body.inputs[k - 1]: axis - (k in scanned) for k, axis in moving.items() if k}
    if not loop.makes_all_trips or not given or min(given.values()) < 0:
        return None
    (size, *_) = (x.shape[axis] for x, axis in given.items())
    for x in body.inputs[:count]:
        if x not in given and size in x.shape:
            given[x] = x.shape.index(size)
    axes = _followed(body, given)
    if axes is None or not all(y in axes for y in body.outputs[1:]):
        return None
    pairs = zip(body.inputs[:count], body.outputs[1:], strict=False)
    return axes if all(axes.get(old) == axes[new] for old, new in pairs) else None


def _followed(body: Graph, given: TimeAxes) -> TimeAxes | None:
    axes = dict(given)
    for node in body.nodes:
        wanted = {position: Along(axes[x]) for position, x in enumerate(node.inputs) if x in axes}
        if not wanted:
            continue
        found = (axis for axis in range(node.outputs[0].rank) if _is_framewise(node, axis, wanted))
        if (axis := next(found, None)) is None:
            return None
        axes.update(dict.fromkeys(node.outputs, axis))
    return axes


def _is_framewise(node: Node, axis: int, wanted: Mapping[int, Along]) -> bool:
    followed = (isinstance(node, ops.Primitive) and node.follows(axis)) or {}
    others = [(node.inputs[position], along.axis) for position, along in followed.items() if position not in wanted]
    are_alike = all(x.static and len(equal_frames(x, own)) == x.shape[own] for x, own in others)
    return wanted.items() <= followed.items() and are_alike and all(along.is_one_to_one for along in followed.values())


def with_frames(body: Graph, axes: TimeAxes, count: int) -> Graph:
    """The body for so many frames."""
    new = {x: placeholder(x.dtype, shape_with(x, axes[x], count)) for x in body.inputs if x in axes}
    for node in body.nodes:
        if not isinstance(node, ops.Primitive) or node.outputs[0] not in axes:
            continue
        x, axis = node.inputs[0], axes[node.outputs[0]]
        with ops.standing_for(node.origin):
            if isinstance(node, ops.View):
                taken = boxed(node.layout, box_of(node.output, axis, range(count)))
                layout = within(box_of(x, axes[x], range(count)), x.shape, taken)
                assert layout, "the axis mapping says that these frames hold all that is taken"
                new[node.output] = composed_view(new[x], layout)
                continue
            followed = node.follows(axis) or {}
            inputs = [
                new.get(x) or (sliced(x, followed[k].axis, 0, count) if k in followed else x)
                for k, x in enumerate(node.inputs)
            ]
            new.update(zip(node.outputs, node.resized(inputs, {}).outputs, strict=True))
    return Graph(*(tuple(new.get(x, x) for x in side) for side in (body.inputs, body.outputs)))
