"""Writes a scheme into the graph as `quantize` and `dequantize`, which `rewrite_quantization` turns into integers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Model, Node, Port, Value, constant, placeholder
from aot.ir.expr import quantize
from aot.ir.types import F32, I16
from aot.ops.core import translated
from aot.ops.views import behind_views
from aot.passes.quantization.operands import Quantized, integers_behind
from aot.quantizer import gates
from aot.quantizer.fitting.weights import RoundedWeights
from aot.quantizer.grids import Grid
from aot.quantizer.scheme import Scheme
from aot.quantizer.sites import FakeQuantize
from aot.quantizer.structure.flow import region_results
from aot.quantizer.structure.kinds import is_function, is_gate
from aot.quantizer.tables import interpolated

_UNIT_BITS = 14
"""A unit with no more digits than these is exact as a multiplier, even beside far larger ones."""


def apply_scheme(model: Model, scheme: Scheme, *, updatable: bool = False) -> Model:
    """States are integers, and so are the ports that have a site for that."""
    writer, graph = _Writer(scheme, updatable), model.graph
    entries = {node.inputs[0]: node for node in graph.nodes if isinstance(node, FakeQuantize)}
    inputs = [writer.port_grid(entries.get(x)) for x in graph.inputs[: len(model.inputs)]]
    states = [writer.grid(entries.get(x)) for x in graph.inputs[len(model.inputs) :]]
    outputs = [writer.port_grid(y.made_by(FakeQuantize)) for y in graph.outputs[: len(model.outputs)]]
    shapes = [None] * (len(graph.outputs) - len(outputs) - len(states))
    return replace(
        model,
        graph=writer.graph(graph, [*inputs, *states], [*outputs, *states, *shapes]),
        inputs=tuple(map(_port, model.inputs, inputs)),
        outputs=tuple(map(_port, model.outputs, outputs)),
        states=tuple(map(_port, model.states, states)),
    )


def _port(port: Port, grid: Grid | None) -> Port:
    if grid is None:
        return port
    initial = None if port.initial is None else grid.integers(port.initial)
    port = replace(port, type=replace(port.type, dtype=grid.dtype), initial=initial)
    return replace(port, scale=float(grid.scale), zero_point=grid.zero_point) if grid.scale.ndim == 0 else port


def _on(grid: Grid, integers: Value) -> Quantized:
    scale, zero_point = constant(grid.scale), constant(grid.zero_point, grid.dtype)
    return Quantized(integers, ops.with_rank(scale, integers.rank), ops.with_rank(zero_point, integers.rank))


def _integers(x: Value, grid: Grid, *, updatable: bool = False) -> Value:
    if (source := integers_behind(x)) and grid.is_that_of(source):
        return source.integers
    if grid.shift:
        x = ops.compute(lambda element: element - grid.shift, x)
    elif behind_views(x).node is None and not x.static and not updatable:
        # An exact quotient would cost several products, or a division.
        x, grid = ops.scalar("mul", x, constant(1 / grid.scale)), replace(grid, scale=np.ones((), F32))
    if from_table := _from_table(x, grid, updatable):
        return from_table
    return ops.compute(quantize, x, constant(grid.scale), constant(grid.zero_point, grid.dtype))


def _from_table(y: Value, grid: Grid, updatable: bool) -> Value | None:
    """For a function of 16 bits. The rewrite holds those to a small part of a step, which takes far longer to run."""
    function = y.made_by(ops.Map)
    source = integers_behind(function.inputs[0]) if function and is_function(function) else None
    own = Grid.of(source)
    if function is None or source is None or own is None or own.dtype != I16 or grid.scale.ndim:
        return None
    with ops.standing_for(function.origin):
        if is_gate(function) and gates.ARGUMENTS[function.expr.op].is_that_of(source):
            return _integers(_real(gates.gate(function.expr.op, source.integers), gates.RESULT), grid)
        return interpolated(function.expr, source.integers, own, grid, finest=updatable)


class _Writer:
    def __init__(self, scheme: Scheme, updatable: bool) -> None:
        self._scheme = scheme
        self._updatable = updatable

    def grid(self, node: FakeQuantize | None) -> Grid | None:
        return self._scheme.grids[node.site] if node else None

    def port_grid(self, node: FakeQuantize | None) -> Grid | None:
        return self.grid(node) if node and node.site.is_port else None

    def graph(self, graph: Graph, taken: Sequence[Grid | None], given: Sequence[Grid | None]) -> Graph:
        """The inputs and outputs that have a grid are its integers."""
        inputs = [
            placeholder(grid.dtype, x.shape, x.name) if grid else x for x, grid in zip(graph.inputs, taken, strict=True)
        ]
        outputs = translated(graph, map(_real, inputs, taken), self._node)
        return Graph(tuple(inputs), tuple(map(_stored, outputs, given)))

    def _node(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        if isinstance(node, FakeQuantize):
            grid = self._scheme.grids[node.site]
            return [_real(_integers(inputs[0], grid, updatable=self._updatable), grid)]
        if isinstance(node, ops.Product) and node in self._scheme.weights:
            return [_layer(node, inputs[0], self._scheme.weights[node])]
        if not node.regions:
            return ops.rebuild(node, inputs).outputs
        taken = [
            self.grid(value.made_by(FakeQuantize)) if self._crosses(node, k) else None
            for k, value in enumerate(node.inputs[1:])
        ]
        given = [self._result_grid(node, k) for k in range(len(node.outputs))]
        flags = [None] if isinstance(node, ops.Loop) else []
        regions = tuple(self.graph(region, taken, [*flags, *given]) for region in node.regions)
        operands = (inputs[0], *map(_stored, inputs[1:], taken))
        return list(map(_real, replace(node, inputs=operands, regions=regions).outputs, given))

    def _crosses(self, node: Node, position: int) -> bool:
        """Whether an operand of a region enters it as integers."""
        outer = node.inputs[1 + position].made_by(FakeQuantize)
        return outer is not None and any(
            isinstance(inner, FakeQuantize) and inner.inputs[0] is region.inputs[position] and inner.site is outer.site
            for region in node.regions
            for inner in region.nodes
        )

    def _result_grid(self, node: Node, position: int) -> Grid | None:
        if isinstance(node, ops.Loop) and position < node.carried:
            return self.grid(node.inputs[1 + position].made_by(FakeQuantize)) if self._crosses(node, position) else None
        rounds = [region_results(node, region)[position].made_by(FakeQuantize) for region in node.regions]
        return self.grid(rounds[0]) if len({own and own.site for own in rounds}) == 1 else None


def _real(value: Value, grid: Grid | None) -> Value:
    return _on(grid, value).real() if grid else value


def _stored(value: Value, grid: Grid | None) -> Value:
    return _integers(value, grid) if grid else value


def _layer(node: ops.Product, x: Value, weights: RoundedWeights) -> Value:
    """The input counts steps, as its scales are in the weights' units."""
    source = integers_behind(x)
    if source is None:
        return ops.rebuild(node, [x, constant(weights.effective), constant(weights.bias)]).output
    steps = replace(source, scale=constant(np.ones((1,) * x.rank, F32))).real()
    units = _shortened(weights.units)
    scales = constant(node.along_outputs(units))
    factors = Quantized(constant(weights.integers), scales, constant(0, weights.integers.dtype))
    bias = constant(np.rint(weights.bias / units.astype(float)) * units, F32)
    return ops.rebuild(node, [steps, factors.real(), bias]).output


def _shortened(numbers: Array) -> Array:
    fractions, exponents = np.frexp(numbers)
    return np.asarray(np.ldexp(np.rint(np.ldexp(fractions, _UNIT_BITS)), exponents - _UNIT_BITS), F32)
