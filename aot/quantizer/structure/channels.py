"""Which sites may have a scale for each channel, and which layers take those scales into their weights."""

import math
from dataclasses import dataclass, field

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Node, Shape, Value
from aot.passes.layouts import compact, is_permutation
from aot.quantizer.matrices import has_weights
from aot.quantizer.sites import FakeQuantize, Site, sites_of
from aot.quantizer.structure import kinds
from aot.reference import run_node


@dataclass
class Channels:
    shape: Shape
    """The last axes of a site's tensors. Each position in them is a channel."""
    groups: Array
    """A number for each channel. Those with the same number must have one scale."""
    layers: dict[ops.Product, Array] = field(default_factory=dict)
    """The layers that read the site, each with the site's channel for each channel of its input."""
    has_other_readers: bool = False

    def merge(self, channels: Array) -> None:
        merged = np.isin(self.groups, self.groups[channels])
        self.groups[merged] = self.groups[merged].min()


def channels_of(graph: Graph) -> dict[Site, Channels]:
    found = {site: _unread(site, nodes) for site, nodes in sites_of(graph).items()}
    held: dict[Value, tuple[Channels, Array]] = {}
    """The channel of each element of a value, in an array that broadcasts to it."""
    for node in graph.all_nodes():
        if isinstance(node, FakeQuantize):
            channels = found[node.site]
            ones = (1,) * (node.output.rank - len(channels.shape))
            held[node.output] = channels, np.arange(channels.groups.size).reshape(ones + channels.shape)
            continue
        for position, value in enumerate(node.inputs):
            if value in held and value.size and (passed := _read(node, position, *held[value])) is not None:
                held[node.output] = held[value][0], passed
    return found


def _unread(site: Site, nodes: list[FakeQuantize]) -> Channels:
    """A state that packs several tensors has a channel for each element."""
    values = [node.inputs[0] for node in nodes]
    is_packed = site.is_state and site.wide and len({value.shape for value in values}) == 1
    shapes = {value.shape if is_packed else value.shape[-1:] for value in values}
    allowed = (
        len(shapes) == 1 and site.function is None and not (site.is_port or site.fixed) and all(map(_can_scale, values))
    )
    shape = shapes.pop() if allowed else ()
    return Channels(shape, np.arange(math.prod(shape)))


def _can_scale(value: Value) -> bool:
    """Whether what makes the value can round each element to a scale of its own."""
    node = value.node
    if node is None or isinstance(node, FakeQuantize | ops.Product | ops.Loop | ops.If | ops.Normalize):
        return True
    if isinstance(node, ops.View):
        source = node.inputs[0]
        is_whole = (
            source.node is None or isinstance(source.node, FakeQuantize) or is_permutation(node.layout, source.size)
        )
        return is_whole and _can_scale(source)
    if isinstance(node, ops.Concat):
        return all(map(_can_scale, node.inputs))
    return kinds.is_sum(node) or kinds.is_linear(node)


def _read(node: Node, position: int, channels: Channels, index: Array) -> Array | None:
    """Notes what a reader needs. Gives the result's channels if the node only passes them on."""
    x = node.inputs[position]
    varying = {axis for axis, size in enumerate(index.shape) if size > 1}
    if isinstance(node, ops.View):
        return compact(run_node(node, [np.broadcast_to(index, x.shape)])[0]).astype(int)
    if isinstance(node, ops.Product) and has_weights(node) and position == 0:
        if not varying <= {x.rank - 1}:
            channels.merge(index)
        channels.layers[node] = np.broadcast_to(index.reshape(-1, index.shape[-1])[0], x.shape[-1:])
        return None
    keeps_scales = isinstance(node, ops.Pool | ops.Reduce) and not node.kind.startswith("arg")
    if keeps_scales and varying <= {x.rank - 1} and not (isinstance(node, ops.Reduce) and varying & set(node.axes)):
        if kinds.only_selects(node):
            return index
    elif not (kinds.is_linear(node) or node.regions or isinstance(node, ops.Concat)):
        channels.merge(index)
        if kinds.only_selects(node):
            return np.full((1,) * node.output.rank, index.flat[0])
    channels.has_other_readers = True
    return None
