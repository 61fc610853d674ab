"""Walks ONNX graphs and functions, and builds each node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, Bounded, Item, Labels, backing, extents_of, map_values, settled
from aot.frontend.onnx.custom import CUSTOM
from aot.frontend.onnx.extents import build_with_extents
from aot.frontend.onnx.labels import build_with_labels, stored_labels
from aot.frontend.onnx.library import OperatorLibrary, Opsets, UnsupportedError, opsets_of
from aot.frontend.onnx.old_opsets import in_oldest_opset
from aot.frontend.onnx.order import label_of, needed_nodes
from aot.frontend.onnx.registry import OnnxNode, Operator
from aot.frontend.onnx.schemas import OLDEST_OPSET, Schema, bind_call, decode_attributes, domain_of, is_outdated
from aot.frontend.onnx.tensors import NO_STRINGS, to_array
from aot.ir import Value, constant
from aot.ops import IllFormedError, require, standing_for
from aot.reference import RunError


@dataclass
class Scope:
    """The names of one graph or function call."""

    library: OperatorLibrary
    opsets: Opsets
    depth: int = 0
    outer: Callable[[str], Item | None] = lambda name: None
    caller: str = ""
    """The label of the node whose function this is."""
    hidden: bool = False
    """Inside the body of a standard operator, whose nodes the user has never seen."""
    items: dict[str, Item] = field(default_factory=dict)
    stored: dict[str, TensorProto | SparseTensorProto] = field(default_factory=dict)

    def find(self, name: str) -> Item | None:
        if name not in self.items and name in self.stored:
            self.items[name] = self._initializer(name)
        return self.items[name] if name in self.items else self.outer(name)

    def _initializer(self, name: str) -> Item:
        tensor = self.stored[name]
        where = f"initializer {name!r}"
        if isinstance(tensor, TensorProto) and tensor.data_type == TensorProto.STRING:
            return stored_labels(tensor, where)
        return constant(to_array(tensor, where, self.library.path), name=str(name))

    def run_graph(self, graph: GraphProto, inputs: Mapping[str, Item], outputs: Sequence[str]) -> list[Item]:
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.items = dict(inputs)
        return self._run(graph.node, outputs)

    def run_subgraph(self, graph: GraphProto, inputs: Sequence[Item], capture: Callable[[Value], Value]) -> list[Item]:
        """What the subgraph reads of this scope passes through `capture`."""

        def outer(name: str) -> Item | None:
            item = self.find(name)
            return item and map_values(item, capture)

        stored = {tensor.name for tensor in graph.initializer}
        names = [value.name for k, value in enumerate(graph.input) if k < len(inputs) or value.name not in stored]
        if len(names) != len(inputs):
            raise IllFormedError(f"its subgraph takes {len(names)} inputs, and is given {len(inputs)}")
        inner = replace(self, depth=self.depth + 1, outer=outer)
        results = inner.run_graph(graph, dict(zip(names, inputs, strict=True)), [value.name for value in graph.output])
        require(not any(isinstance(item, Labels) for item in results), NO_STRINGS)
        return results

    def _run(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Item]:
        limits.check(self.depth, limits.NESTING, "the nesting of subgraphs and functions")
        for node in needed_nodes(nodes, outputs):
            self._import(node)
        return [self._read(name, self.caller or "the graph's output") for name in outputs]

    def _read(self, name: str, reader: str) -> Item:
        item = self.find(name)
        if item is None:
            raise CompileError(f"{reader}: {name!r} is not an input, an initializer or the output of any node")
        return item

    def _import(self, node: NodeProto) -> None:
        self.library.nodes_imported += 1
        limits.check(self.library.nodes_imported, limits.NODES, "the number of nodes")
        label = self._label(node)
        inputs = [self._read(name, label) if name else None for name in node.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        try:
            with standing_for([label]):
                results = [result and settled(result) for result in self._build(node, inputs, label)]
        except IllFormedError as error:
            raise CompileError(str(error) if label in str(error) else f"{label}: {error}") from None
        except RunError as error:
            raise CompileError(f"{label}: computing a constant failed at {error}") from None
        for position, name in enumerate(node.output):
            result = results[position] if position < len(results) else None
            if name and result is None:
                raise CompileError(f"{label}: it has no output {position} for {name!r}")
            if name and result:
                self._define(name, result, label)

    def _label(self, node: NodeProto) -> str:
        if self.hidden:
            return self.caller
        return f"{label_of(node)} in {self.caller}" if self.caller else label_of(node)

    def _define(self, name: str, item: Item, label: str) -> None:
        if isinstance(item, Value | Bounded):
            limits.check_type(backing(item).type, label)
            # `verify` finds a tensor by its name, and can follow a size unless the data decides it.
            can_follow = all(symbols().is_given(extent) for extent in extents_of(item) if extent)
            if can_follow and not self.caller and not backing(item).name:
                backing(item).name = str(name)
        self.items[name] = item

    def _build(self, node: NodeProto, inputs: Sequence[Item | None], label: str) -> Sequence[Item | None]:
        meaning = self.library.find(node, self.opsets)
        if meaning is None:
            raise UnsupportedError(f"{label}: the operator {node.op_type!r} is not supported")
        schema = self.library.schema(node, self.opsets)
        opset = self.library.opset(node, self.opsets)
        if schema:
            schema.check(node, inputs, label)
        domain = domain_of(node.domain)
        if is_outdated(domain, node.op_type, opset) and meaning is not CUSTOM:
            return self._run_upgraded(in_oldest_opset(node, inputs, opset), inputs, label)
        attributes = {**(schema.defaults if schema else {}), **{given.name: given for given in node.attribute}}
        if isinstance(meaning, Operator):
            attrs = decode_attributes(attributes, label, self.library.path)
            decoded = OnnxNode(node.op_type, label, opset, attrs, node.output, self.library.options, domain, self)
            return self.build(meaning, decoded, inputs)
        function = meaning.body(node, inputs, opset) if isinstance(meaning, Schema) else meaning
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        inner = Scope(self.library, opsets, self.depth + 1, caller=label, hidden=self.hidden or meaning is schema)
        return inner._call(function, inputs, attributes, node.output)

    def _run_upgraded(self, graph: GraphProto, inputs: Sequence[Item | None], label: str) -> list[Item]:
        """The graph that stands for a node of an opset older than the builders know."""
        inner = Scope(self.library, {"": OLDEST_OPSET}, self.depth + 1, caller=label, hidden=True)
        given = {value.name: item for value, item in zip(graph.input, filter(None, inputs), strict=False)}
        return inner.run_graph(graph, given, [value.name for value in graph.output])

    def _call(
        self,
        function: FunctionProto,
        inputs: Sequence[Item | None],
        attributes: Mapping[str, AttributeProto],
        wanted: Sequence[str],
    ) -> list[Item | None]:
        if len(inputs) > len(function.input):
            raise IllFormedError(f"its function takes {len(function.input)} inputs, and is given {len(inputs)}")
        self.items = {name: item for name, item in zip(function.input, inputs, strict=False) if item}
        given = {**{default.name: default for default in function.attribute_proto}, **attributes}
        skipped = set(function.input) - self.items.keys()
        outputs = [name for name, outside in zip(function.output, wanted, strict=False) if outside]
        results = iter(self._run([bind_call(node, given, skipped) for node in function.node], outputs))
        return [next(results, None) if outside else None for outside in wanted]

    def build(self, operator: Operator, node: OnnxNode, inputs: Sequence[Item | None]) -> Sequence[Item]:
        if any(isinstance(item, Labels) for item in inputs):
            return [build_with_labels(operator, node, inputs)]
        tensors = [item for item in inputs if isinstance(item, AnyTensor | None)]
        if operator.structured:
            results = operator.build(node, *inputs)
        elif len(tensors) == len(inputs):
            results = build_with_extents(operator, node, tensors)
        else:
            raise node.error("it takes tensors, and is given a sequence or an empty optional")
        return [results] if isinstance(results, Item) else list(results)
