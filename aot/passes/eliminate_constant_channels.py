"""Removes the channels that no input can change, or that nothing reads, between one dense layer and the next."""

from collections import defaultdict

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Value, constant
from aot.ir.types import is_float
from aot.passes.channels import (
    channel_axes,
    dense_operands,
    dense_source,
    dense_weights,
    is_dense,
    with_channels,
)
from aot.reference import elements, run_node
from aot.rounding import round_up
from aot.targets import Target

_LEAST_MULTIPLE = 4


def eliminate_constant_channels(graph: Graph, target: Target) -> Graph:
    if not any(_has_empty_channel(node) for node in graph.nodes if isinstance(node, ops.Product)):
        return graph
    weights = {node: dense_weights(node) for node in graph.nodes if is_dense(node) and channel_axes(node)}
    constants = _Constants()
    for node in graph.nodes:
        constants.follow(node)
    folds = {node: constants.foldable(node) for node in weights}
    reads = {node: (weights[node] != 0).any(axis=1) & ~folds[node] for node in weights}
    multiple = max(target.lanes, _LEAST_MULTIPLE)
    needed = _needed_channels(graph, reads, multiple)

    def kept(value: Value) -> Array:
        """The first channel is repeated to fill a vector."""
        positions = np.flatnonzero(needed[value])
        return np.append(positions, [positions[0]] * (-len(positions) % multiple)).astype(np.intp)

    new: dict[Value, Value] = {}
    for node in graph.nodes:
        inputs = [new.get(value, value) for value in node.inputs]
        with ops.standing_for(node.origin):
            if node in weights and (source := dense_source(node)) in needed:
                fewer = np.where(folds[node], np.zeros((), weights[node].dtype), weights[node])[..., kept(source)]
                fewer[..., needed[source].sum() :] = 0
                inputs[:3] = [*dense_operands(node, new[source], fewer), constants.folded_bias(node)]
            elif isinstance(node, ops.View) and node.inputs[0] in needed and node.output not in needed:
                continue  # only dense nodes read it, and they take its source
            if node.outputs[0] in needed:
                new[node.output] = with_channels(node, inputs, channel_axes(node) or {}, kept(node.output))
            elif tuple(inputs) != node.inputs:
                for before, after in zip(node.outputs, ops.rebuild(node, inputs).outputs, strict=True):
                    after.name = before.name
                    new[before] = after
    return Graph(graph.inputs, tuple(new.get(value, value) for value in graph.outputs))


def _has_empty_channel(node: Node) -> bool:
    if not node.inputs[1].static or not node.inputs[1].size or not node.output.size:
        return False
    used = (dense_weights(node) if is_dense(node) else elements(node.inputs[1])) != 0
    return not (used.reshape(len(used), -1).any(axis=1).all() and used.reshape(-1, used.shape[-1]).any(axis=0).all())


class _Constants:
    """Which channels of each value no input can change, and a sample of the value that is zero in the others."""

    def __init__(self) -> None:
        self._masks: dict[Value, Array] = {}
        self._samples: dict[Value, Array] = {}

    def _mask(self, value: Value) -> Array:
        return self._masks.get(value, np.array(value.static))

    def _sample(self, value: Value) -> Array:
        if value.static:
            return elements(value)
        return self._samples[value] if value in self._samples else np.zeros(value.shape, value.dtype)

    def follow(self, node: Node) -> None:
        if channel_axes(node) is None:
            return
        operands = [self._sample(value) for value in node.inputs]
        masks = [self._mask(value) for value in node.inputs]
        if is_dense(node):
            operands[0] = self._sample(dense_source(node)).reshape(node.inputs[0].shape)
            masks[0] = ((dense_weights(node) == 0) | self._mask(dense_source(node))).all(axis=(1, 2))
        elif isinstance(node, ops.Conv):
            masks[0] = masks[0] | (operands[1] == 0).reshape(len(operands[1]), -1).all(axis=1)
        mask = np.logical_and.reduce([np.broadcast_to(mask, node.output.shape[-1:]) for mask in masks])
        if mask.any():
            # What the other channels make of zeros may be infinite, and would be NaN even after a weight of zero.
            (sample,) = run_node(node, operands)
            self._masks[node.output] = mask
            self._samples[node.output] = np.where(mask, sample, np.zeros((), sample.dtype))

    def _pixels(self, node: Node) -> Array:
        source = dense_source(node)
        return self._sample(source).reshape(-1, source.shape[-1])

    def foldable(self, node: Node) -> Array:
        """The input channels of a dense node that every tap sees as the same number, in the padding too."""
        pixels = self._pixels(node)
        common = node.fill if isinstance(node, ops.Conv) and node.is_padded else pixels[0]
        uniform = (pixels == common).all(axis=0)
        return np.asarray(self._mask(dense_source(node)) & uniform & np.isfinite(pixels[0]))

    def folded_bias(self, node: Node) -> Value:
        folds, bias = self.foldable(node), elements(node.inputs[2])
        wide = np.float64 if is_float(bias.dtype) else np.int64
        share = dense_weights(node)[..., folds].astype(wide).sum(axis=1) @ self._pixels(node)[0, folds].astype(wide)
        return constant((bias.astype(wide) + share).astype(bias.dtype))


def _needed_channels(graph: Graph, reads: dict[Node, Array], multiple: int) -> dict[Value, Array]:
    """For each value that can lose channels, those that must stay. `reads` has dense nodes' [outputs, inputs]."""
    groups, whole = _channel_groups(graph, reads)
    needed = {group: np.full(group.shape[-1], group in whole) for group in groups.values()}

    def spread() -> bool:
        before = sum(mask.sum() for mask in needed.values())
        for node in reversed(reads):
            needed[groups[dense_source(node)]] |= reads[node][needed[groups[node.output]]].any(axis=0)
        for mask in needed.values():
            mask |= round_up(int(mask.sum()), multiple) >= len(mask)
        return bool(sum(mask.sum() for mask in needed.values()) > before)

    while spread():
        pass
    for mask in needed.values():
        mask[0] |= not mask.any()
    while spread():
        pass
    return {value: needed[group] for value, group in groups.items() if not needed[group].all()}


def _channel_groups(graph: Graph, dense: dict[Node, Array]) -> tuple[dict[Value, Value], set[Value]]:
    """Names each set of values that keep the same channels by one of them. Also gives the sets that keep all."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    whole = {*graph.inputs, *graph.outputs}
    for node in reversed(graph.nodes):
        axes = channel_axes(node)
        if axes is None:
            only_flattens = isinstance(node, ops.View) and node.output not in whole and node.output not in neighbours
            if not only_flattens:
                whole.update(node.inputs, node.outputs)
            continue
        neighbours.setdefault(node.output, [])
        for position, value in enumerate(node.inputs):
            if node in dense and position == 0:
                neighbours.setdefault(dense_source(node), [])
                if value.static:
                    whole.add(dense_source(node))
            elif position not in axes:
                whole.add(value)
            elif not value.static:
                neighbours[value].append(node.output)
                neighbours[node.output].append(value)
    groups: dict[Value, Value] = {}
    for first in neighbours:
        stack = [first]
        while stack:
            if (value := stack.pop()) not in groups:
                groups[value] = first
                stack += neighbours[value]
    return groups, {groups[value] for value in whole if value in groups}
