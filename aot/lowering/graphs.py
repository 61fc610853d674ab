"""Lowers one graph, or the body of a branch or loop."""

from collections.abc import Mapping, Sequence

from aot import ops
from aot.ir import Graph, Value
from aot.ir.types import I8
from aot.lowering.builder import Builder
from aot.lowering.demands import Demand, find_demands, with_extents_first
from aot.lowering.destinations import find_destinations
from aot.lowering.program import Step, Tensor
from aot.options import Options
from aot.targets import Target


def lower_graph(
    graph: Graph,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    options: Options,
    target: Target,
    price: float,
    wanted: Sequence[Demand] = (),
    extents: Mapping[Value, Tensor] = {},
) -> list[Step]:
    """Steps that leave the graph's results in `outputs`, which may be the very tensors of some `inputs`.

    Of a region's results, only what is `wanted` need be right. Those demands rest on `extents` from outside it.
    """
    graph = with_extents_first(graph)
    tensors = {**extents, **dict(zip(graph.inputs, inputs, strict=True))}
    destinations = find_destinations(graph, inputs, outputs, target)
    builder = Builder(options, target, graph, price, tensors, destinations, find_demands(graph, wanted))
    if options.updatable:
        builder.least_weight = _least_weight(graph)
    for position, node in enumerate(graph.nodes):
        builder.position = position
        if any(value.size for value in node.outputs):
            builder.lower(node)
        else:
            builder.tensors.update({value: builder.temporary(value.dtype, value.shape) for value in node.outputs})
    _move_results(builder, outputs)
    return builder.steps


def _move_results(builder: Builder, outputs: Sequence[Tensor]) -> None:
    """All results move at once, so one that lies where another is going is first copied aside."""
    results = zip(builder.graph.outputs, outputs, strict=True)
    moves = [(value, builder.read(value), output) for value, output in results]
    moves = [(value, source, output) for value, source, output in moves if not source.coincides_with(output)]
    overwritten = {output.buffer for _, _, output in moves}
    builder.origin = ()
    sources = [builder.copied(source) if source.buffer in overwritten else source for _, source, _ in moves]
    for source, (value, _, output) in zip(sources, moves, strict=True):
        builder.origin = value.node.origin if value.node else ()
        builder.copy(source, builder.limited(output, builder.demands.of(value)))


def _least_weight(graph: Graph) -> int:
    """A quantiser that uses -128 at all uses it somewhere, though not in every layer."""
    weights = [node.inputs[1].data for node in graph.nodes if isinstance(node, ops.Product)]
    return -128 if any(w is not None and w.dtype == I8 and (w == -128).any() for w in weights) else -127
