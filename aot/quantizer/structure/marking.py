"""Puts a `FakeQuantize` wherever the integer graph will store a tensor."""

from collections.abc import Sequence
from dataclasses import replace

from aot import ops
from aot.ir import Graph, Model, Node, Value
from aot.ops.core import translated
from aot.ops.views import behind_views
from aot.passes.quantization.operands import Quantized, integers_behind, subexpression
from aot.quantizer import gates
from aot.quantizer.grids import Grid
from aot.quantizer.matrices import has_weights
from aot.quantizer.sites import FakeQuantize, Site
from aot.quantizer.structure import kinds
from aot.quantizer.structure.floats import Survey
from aot.quantizer.structure.flow import Flow, region_results, updates_of
from aot.quantizer.structure.masks import relevant_to
from aot.quantizer.structure.widths import Widths, is_attention


def mark(model: Model, survey: Survey, *, wide: bool, integer_ports: bool) -> Model:
    """The model with its `FakeQuantize` nodes. With `wide`, every tensor has 16 bits.

    A state, an integer port and whatever enters or leaves a region have one of the same site on either side.
    """
    marker = _Marker(model, survey, wide, integer_ports)
    graph, inputs = model.graph, model.graph.inputs[: len(model.inputs)]
    ports = [marker.input_port(value) for value in inputs]
    states = [marker.crossing(value, is_state=True) for value in graph.inputs[len(inputs) :]]
    results = marker.graph(graph, [*ports, *states])
    outputs = list(map(marker.output_port, results[: len(model.outputs)]))
    updates = list(map(marker.stored_in, results[len(outputs) :][: len(updates_of(model))], states))
    return replace(model, graph=Graph(graph.inputs, (*outputs, *updates, *results[len(outputs) + len(updates) :])))


class _Marker:
    def __init__(self, model: Model, survey: Survey, wide: bool, integer_ports: bool) -> None:
        self.floats, self.wide, self.integer_ports = survey.floats, wide, integer_ports
        self.inputs = model.graph.inputs
        self.flow = Flow(model)
        self.widths = Widths(model.graph, self.flow, survey)
        self.sites: dict[Value, Site] = {}
        """Of the new values that are rounded."""
        self._stayed: list[Node] = []
        """The new nodes that are not quantised."""
        self._on_demand: dict[tuple[Value, bool], Value] = {}

    def graph(self, graph: Graph, sites: Sequence[Site | None]) -> list[Value]:
        """The new outputs, for inputs that are stored in these sites."""
        return translated(graph, map(self.stored_in, graph.inputs, sites), self._node)

    def stored_in(self, value: Value, site: Site | None) -> Value:
        if site is None:
            return value
        if own := self.sites.get(value):
            site.join(own)
        return self._round(value, site)

    def crossing(self, value: Value, *, is_state: bool = False) -> Site | None:
        """The site of an input of a region, or of a state."""
        if not kinds.is_real(value) or not self._is_read_in_integers(value):
            return None
        return Site(self._is_wide(value), is_state=is_state, is_symmetric=is_state)

    def input_port(self, value: Value) -> Site | None:
        readers = self.flow.readers(value).nodes
        if not self.integer_ports or not kinds.is_real(value):
            return None
        if len(readers) == 1 and kinds.is_quantize(readers[0]) and (grid := Grid.of(_result_of(readers[0]))):
            return Site(grid.dtype.itemsize > 1, fixed=grid, is_port=True)
        needs_range = value in self.widths.cells or not self.floats.isdisjoint(readers)
        return Site(self.wide or (needs_range and self._is_wide(value)), relevant=relevant_to(readers), is_port=True)

    def output_port(self, value: Value) -> Value:
        if not self.integer_ports or not kinds.is_real(value):
            return value
        own = self.sites.get(value)
        if own and own.fixed and own.fixed is not gates.RESULT:
            return self._round(value, replace(own, is_port=True))
        return self.stored_in(value, Site(self.wide or self._has_wide_part(value), is_port=True))

    def _has_wide_part(self, value: Value) -> bool:
        node = value.node
        if value in self.sites:
            return self.sites[value].wide
        if node and (kinds.joins(node) or kinds.only_selects(node)):
            return any(map(self._has_wide_part, node.inputs))
        return node in self._stayed

    def _round(self, value: Value, site: Site) -> Value:
        result = FakeQuantize((value,), site).output
        self.sites[result] = site
        return result

    def _is_wide(self, old: Value) -> bool:
        readers = self.flow.readers(old)
        if self.integer_ports and readers.is_output and not readers.nodes and old not in self.widths.cells:
            return self.wide
        return self.wide or self.widths.is_wide(old)

    def _is_read_in_integers(self, old: Value) -> bool:
        readers = self.flow.readers(old)
        return not self.floats >= set(readers.nodes) or (self.integer_ports and readers.is_output)

    def _node(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        if node.outputs[0].static:
            return node.outputs
        if node.regions:
            return self._control(node, inputs)
        if kinds.only_selects(node):
            result = ops.rebuild(node, inputs).output
            if inputs[0] in self.sites:
                self.sites[result] = self.sites[inputs[0]]
            return [result]
        if kinds.joins(node):
            return [self._joined(node, inputs)]
        if node in self.floats or not any(map(kinds.is_real, (*node.inputs, *node.outputs))):
            self._stayed.append(ops.rebuild(node, inputs))
            return self._stayed[-1].outputs
        operands = [self._operand(node, position, value) for position, value in enumerate(inputs)]
        if isinstance(node, ops.Product) and not has_weights(node):
            # Their zero points would cost a sum of each row and of each column.
            for site in filter(None, map(self.sites.get, operands)):
                site.root.is_symmetric = True
        return [self._result(node, ops.rebuild(node, operands).output)]

    def _joined(self, node: Node, parts: list[Value]) -> Value:
        result, old = ops.rebuild(node, parts).output, node.output
        if not kinds.is_real(old) or self.floats >= set(self.flow.readers(old).nodes) or self._is_packing(old):
            return result
        site = Site(self._is_wide(old))
        for part in parts:
            # 16 bits are enough to rescale the parts of a concat, so that each keeps a range of its own.
            if part in self.sites and not (site.wide and isinstance(node, ops.Concat)):
                site.join(self.sites[part])
        return self._round(result, site)

    def _is_packing(self, old: Value) -> bool:
        """Whether it is on its way to a state or a region's result, which rounds it, and nothing reads it before."""
        places = self.flow.moves[old]
        return not self.flow.direct[old] and all(not place.node or self._is_packing(place) for place in places)

    def _operand(self, node: Node, position: int, value: Value) -> Value:
        old = node.inputs[position]
        is_factor = isinstance(node, ops.Product) and position < 2 and not (position == 1 and has_weights(node))
        if not kinds.is_real(value) or (value.static and not is_factor) or self._goes_unrounded(old):
            return value
        site = self.sites.get(value)
        is_indexable = site is not None and (site.function is not None or not site.wide)
        if isinstance(node, ops.Map) and kinds.is_function(node) and not is_indexable:
            return self._round(value, _argument_site(node, wide=site.wide if site else self._is_wide(old)))
        if kinds.is_quantize(node) or (site and (self.wide or not is_factor or not site.wide or is_attention(old))):
            return value
        wide = self.wide or (not is_factor and self._is_wide(old))
        if (value, wide) not in self._on_demand:
            source, readers = behind_views(value), self.flow.direct[old]
            with ops.standing_for([f"input {source.name!r}"] if source in self.inputs else node.origin):
                self._on_demand[value, wide] = self._round(value, Site(wide, relevant=relevant_to(readers)))
        return self._on_demand[value, wide]

    def _goes_unrounded(self, old: Value) -> bool:
        """Whether its only reader can take it as exact as it is made."""
        node, reader = old.node, self.flow.only_reader(old)
        if node is None or reader is None or node in self.floats or reader in self.floats:
            return False
        is_exact = isinstance(node, ops.Product | ops.Normalize) or kinds.is_sum(node) or kinds.is_conversion(node)
        return kinds.is_quantize(reader) or (is_exact and kinds.is_output_stage(reader))

    def _result(self, node: Node, value: Value) -> Value:
        old = node.output
        if not kinds.is_real(old) or self._goes_unrounded(old):
            return value
        if grid := Grid.of(integers_behind(value)):
            return self._round(value, Site(grid.dtype.itemsize > 1, fixed=grid))
        ends_layer = isinstance(node, ops.Product) or any(map(self._goes_unrounded, node.inputs))
        if ends_layer and not _normalizes(node) and not self._is_read_in_integers(old):
            return value  # a float straight from the sum
        site = self._site_for_readers(old)
        if site.wide and kinds.is_gate(node) and self._is_wide(node.inputs[0]):
            site.fixed = gates.RESULT
        return self._round(value, site)

    def _site_for_readers(self, old: Value) -> Site:
        wide, reader = self._is_wide(old), self.flow.only_reader(old)
        if isinstance(reader, ops.Map) and kinds.is_function(reader) and reader not in self.floats:
            return _argument_site(reader, wide=wide)
        return Site(wide, relevant=relevant_to([reader]) if reader else None)

    def _control(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        arguments = [self._crossing_into([region.inputs[k] for region in node.regions]) for k in range(len(inputs) - 1)]
        carried = node.carried if isinstance(node, ops.Loop) else 0
        results = [*arguments[:carried], *map(self.crossing, node.outputs[carried:])]
        regions = []
        for region in node.regions:
            outputs = self.graph(region, arguments)
            flags = len(outputs) - len(region_results(node, region))
            regions.append(Graph(region.inputs, (*outputs[:flags], *map(self.stored_in, outputs[flags:], results))))
        operands = (inputs[0], *map(self.stored_in, inputs[1:], arguments))
        return list(map(self.stored_in, replace(node, inputs=operands, regions=tuple(regions)).outputs, results))

    def _crossing_into(self, placeholders: Sequence[Value]) -> Site | None:
        return max(filter(None, map(self.crossing, placeholders)), key=lambda site: site.wide, default=None)


def _argument_site(function: ops.Map, *, wide: bool) -> Site:
    fixed = gates.ARGUMENTS[function.expr.op] if wide and kinds.is_gate(function) else None
    return Site(wide, function=function.expr, fixed=fixed)


def _normalizes(node: Node) -> bool:
    return any(value.made_by(ops.Normalize) for value in node.inputs) and isinstance(node, ops.Map)


def _result_of(node: Node) -> Quantized:
    """Of a `quantize`."""
    assert isinstance(node, ops.Map)
    return Quantized(node.output, *(subexpression(node, term) for term in node.expr.args[1:]))
