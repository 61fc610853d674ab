"""What a node's operands hold along time, besides the stream itself."""

import numpy as np

from aot import ops
from aot.ir import Array, Node, Shape, Value, constant
from aot.ir.graph import producers
from aot.ops.reductions import neutral
from aot.ops.views import behind_views
from aot.passes.boxes import Box, all_of
from aot.passes.layouts import compact
from aot.reference import elements, run_node


def source_name(node: Node | None) -> str:
    """Of the model's nodes that it stands for, the first, which is the layer of a fused one."""
    return node.origin[0] if node and node.origin else "the model"


def padding_of(node: Node) -> Value | None:
    """The scalar that stands outside the first operand, if any does."""
    dtype = node.inputs[0].dtype
    match node:
        case ops.Conv():
            return constant(node.fill, dtype)
        case ops.Pool():
            return constant(neutral(node.kind, dtype), dtype)
        case ops.Pad():
            return node.inputs[1]
    return None


def is_fixed(x: Value) -> bool:
    """Whether it is the same at every call: a constant, or a number that --updatable reads from the weights."""
    x = behind_views(x)
    return x.static or x.made_by(ops.Parameter) is not None


def is_same_constant(x: Value, other: Value) -> bool:
    return x.static and other.static and elements(x).tobytes() == elements(other).tobytes()


def equal_frames(x: Value, axis: int) -> range:
    """The frames of a constant that equal its middle one, as the divisors of an average do away from the edges."""
    data, size = compact(elements(x)), x.shape[axis]
    if data.shape[axis] == 1:
        return range(size)
    frames = np.moveaxis(data.view(f"u{data.itemsize}"), axis, 0).reshape(size, -1)
    others = np.flatnonzero((frames != frames[size // 2]).any(axis=1))
    return range(others[others < size // 2].max(initial=-1) + 1, others[others > size // 2].min(initial=size))


def copied_frames(part: Value, x: Value, axis: int) -> Array | None:
    """Which frame of `x` each frame of `part` is a copy of, as when padding reflects."""
    twins = _twin_maps(part, x)
    base = behind_views(twins[-1].inputs[0] if twins else x)
    places = {base: np.arange(base.size).reshape(base.shape)}
    for node in producers([part, x], places):
        if node.outputs[0].static:
            continue
        if node in twins and node.inputs[0] in places:
            places[node.output] = places[node.inputs[0]]
            continue
        if node.inputs[0] not in places or not isinstance(node, ops.View | ops.Gather):
            return None
        if not all(index.static for index in node.inputs[1:]):
            return None
        source = places[node.inputs[0]]
        numbered = ops.rebuild(node, [ops.cast(node.inputs[0], source.dtype), *node.inputs[1:]])
        (places[node.output],) = run_node(numbered, [source, *(elements(index) for index in node.inputs[1:])])
    if part not in places:
        return None
    copies, frames = (np.moveaxis(places[value], axis, 0).reshape(value.shape[axis], -1) for value in (part, x))
    found = np.searchsorted(frames[:, 0], copies[:, 0]).clip(max=len(frames) - 1)
    return found if (frames[found] == copies).all() else None


def _twin_maps(part: Value, x: Value) -> list[ops.Map]:
    """The maps that make the two, if they are one function, as where each part of a concat is requantised."""
    first, second = (behind_views(value).made_by(ops.Map) for value in (part, x))
    if not (first and second) or first is second:
        return []
    return [first, second] if first.expr is second.expr and len(first.inputs) == len(second.inputs) == 1 else []


def box_of(x: Value, axis: int, frames: range) -> Box:
    return (*all_of(x.shape[:axis]), frames, *all_of(x.shape[axis + 1 :]))


def shape_with(x: Value, axis: int, frames: int) -> Shape:
    return (*x.shape[:axis], frames, *x.shape[axis + 1 :])
