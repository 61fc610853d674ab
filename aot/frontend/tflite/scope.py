"""Walks a subgraph, and builds each operator."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from aot import ops
from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.custom import custom_call
from aot.frontend.tflite.constants import tensor_data
from aot.frontend.tflite.items import Complex, Handle, TfliteItem, plain
from aot.frontend.tflite.operands import DeclaredTensor, Operand
from aot.frontend.tflite.records import OperatorRecord, Subgraph, TensorRecord
from aot.frontend.tflite.registry import INTEGER_KERNELS, OPERATORS, TfliteNode
from aot.frontend.tflite.support import check_supported, is_supported
from aot.frontend.tflite.variables import Variables
from aot.ir import Value, constant
from aot.ir.types import is_float
from aot.options import Options
from aot.reference import RunError

_REARRANGEMENTS = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "STRIDED_SLICE"}
_signature = cache(inspect.signature)


@dataclass
class ImportState:
    """What all the scopes of one import share."""

    subgraphs: Sequence[Subgraph]
    options: Options
    is_resized: bool
    """Whether an input has another shape than the file's, so that the shapes inside it no longer hold."""
    nodes_imported: int = 0


@dataclass
class Scope:
    """The tensors of one run of a subgraph."""

    shared: ImportState
    variables: Variables
    depth: int = 0
    items: dict[TensorRecord, TfliteItem] = field(default_factory=dict)

    @property
    def options(self) -> Options:
        return self.shared.options

    @property
    def is_resized(self) -> bool:
        return self.shared.is_resized

    @property
    def nodes_imported(self) -> int:
        return self.shared.nodes_imported

    def subgraph(self, number: int) -> Subgraph:
        ops.require(0 <= number < len(self.shared.subgraphs), f"there is no subgraph {number}")
        return self.shared.subgraphs[number]

    def call(self, number: int, arguments: Sequence[TfliteItem], variables: Variables) -> list[TfliteItem]:
        graph = self.subgraph(number)
        ops.require(len(graph.inputs) == len(arguments), f"subgraph {number} takes {len(graph.inputs)} inputs")
        limits.check(self.depth + 1, limits.NESTING, "the nesting of subgraphs")
        inner = Scope(self.shared, variables, self.depth + 1)
        return inner.run(graph, dict(zip(graph.inputs, arguments, strict=True)), graph.outputs)

    def run(
        self, graph: Subgraph, inputs: Mapping[TensorRecord, TfliteItem], outputs: Sequence[TensorRecord]
    ) -> list[TfliteItem]:
        self.items = dict(inputs)
        operators = _needed(graph, outputs, is_cut=bool(self.options.outputs) and not self.depth)
        check_supported(operators, self.options)
        for record in operators:
            self.shared.nodes_imported += 1
            limits.check(self.shared.nodes_imported, limits.NODES, "the number of nodes")
            try:
                with ops.standing_for([record.label]):
                    self._import(TfliteNode(record.name, record.label, record, self))
            except ops.IllFormedError as error:
                raise CompileError(str(error) if record.label in str(error) else f"{record.label}: {error}") from None
            except RunError as error:
                raise CompileError(f"{record.label}: computing a constant failed at {error}") from None
        return [self._read(tensor) for tensor in outputs]

    def _read(self, tensor: TensorRecord) -> TfliteItem:
        if tensor in self.items:
            return self.items[tensor]
        if tensor.is_variable:
            return self.variables.read(Handle(tensor, tensor.name), DeclaredTensor(tensor), tensor.shape)
        is_given = tensor.data is not None or tensor.sparsity or 0 in tensor.shape
        ops.require(is_given, f"{tensor.name!r} is not an input, a constant or the output of an earlier operator")
        value = self.items[tensor] = DeclaredTensor(tensor).held(constant(tensor_data(tensor)))
        value.name = tensor.name
        return value

    def operand(self, tensor: TensorRecord) -> Operand:
        value = plain(self._read(tensor))
        if value.dtype != DeclaredTensor(tensor).dtype:
            raise ops.IllFormedError(f"{tensor.name!r} is declared as {tensor.type_name}, and holds something else")
        return Operand(tensor, value)

    def _import(self, node: TfliteNode) -> None:
        results = self._build(node)
        results = [results] if isinstance(results, TfliteItem) else list(results)
        if len(results) != len(node.outputs):
            raise node.error(f"it has {len(node.outputs)} outputs, and must have {len(results)}")
        for declared, result in zip(node.outputs, results, strict=True):
            self.items[declared.record] = self._fitted(node, declared, result) if isinstance(result, Value) else result

    def _build(self, node: TfliteNode) -> Any:
        record = node.record
        if binding := self.options.custom_ops.get(record.name):
            given = [self.operand(tensor).stored for tensor in record.inputs if tensor]
            return custom_call(node, binding, given, len(record.outputs))
        operator = OPERATORS[record.name]
        if record.name in _REARRANGEMENTS and (number := self._complex_input(record)):
            return self._on_parts(node, number)
        read = self._read if operator.structured else self.operand
        inputs = [tensor and read(tensor) for tensor in record.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        _check_arity(node, operator.build, inputs)
        kernel = INTEGER_KERNELS.get(record.name)
        if kernel and self.options.rounding != "once" and _is_quantized(node, inputs):
            result = kernel(node, *inputs)
            if result is not None:
                return result
        return operator.build(node, *inputs)

    def _complex_input(self, record: OperatorRecord) -> Complex | None:
        item = self.items.get(record.inputs[0]) if record.inputs and record.inputs[0] else None
        return item if isinstance(item, Complex) else None

    def _on_parts(self, node: TfliteNode, number: Complex) -> Complex:
        whole, *others = node.record.inputs
        assert whole

        def rearranged(part: Value) -> Value:
            tensor = replace(whole, type_name="float32")
            self.items[tensor] = part
            return plain(self._build(replace(node, record=replace(node.record, inputs=(tensor, *others)))))

        return Complex(rearranged(number.real), rearranged(number.imaginary))

    def _fitted(self, node: TfliteNode, declared: DeclaredTensor, result: Value) -> Value:
        """In the type and shape that the file declares."""
        record = declared.record
        is_real = declared.is_quantized and is_float(result.dtype)
        value = declared.quantized(result) if is_real else declared.held(result)
        if value.dtype != declared.dtype:
            raise node.error(f"it gives {value.dtype}, and {record.name!r} is declared as {record.type_name}")
        limits.check_type(value.type, node.label)
        # Converters leave a shape empty, or its open axes 1, where they do not know it.
        if record.shape and not self.shared.is_resized:
            if value.size == math.prod(record.shape) and (value.rank != len(record.shape) or not record.open_axes):
                value = ops.reshape(value, record.shape)
            elif not record.open_axes:
                raise node.error(f"it gives {value.type}, and {record.name!r} is declared as {list(record.shape)}")
        if not value.name and not self.depth and not declared.is_unsigned:
            value.name = record.name
        return value


def _is_quantized(node: TfliteNode, inputs: Sequence[Any]) -> bool:
    data = inputs[2 if node.op_type == "TRANSPOSE_CONV" else 0]
    return isinstance(data, Operand) and data.is_quantized


def _check_arity(node: TfliteNode, build: Callable[..., Any], inputs: Sequence[object]) -> None:
    """The builder's parameters say how many inputs there may be, and their annotations which may be skipped."""
    try:
        bound = _signature(build).bind(node, *inputs)
    except TypeError:
        raise node.error(f"it cannot take {len(inputs)} inputs") from None
    for name, given in bound.arguments.items():
        is_skipped = None in given if isinstance(given, tuple) else given is None
        if is_skipped and "None" not in str(bound.signature.parameters[name].annotation):
            raise node.error(f"its input {name!r} is missing")


def _needed(graph: Subgraph, outputs: Sequence[TensorRecord], *, is_cut: bool) -> list[OperatorRecord]:
    """The operators that the outputs and the variables depend on. A cut that reads no variable updates none."""
    if is_cut:
        operators = _producers(graph, outputs, with_actions=False)
        if not any(_acts(record) or record.name == "READ_VARIABLE" for record in operators):
            return operators
    return _producers(graph, outputs, with_actions=True)


def _acts(record: OperatorRecord) -> bool:
    return is_supported(record) and OPERATORS[record.name].acts


def _producers(graph: Subgraph, outputs: Sequence[TensorRecord], *, with_actions: bool) -> list[OperatorRecord]:
    wanted: set[TensorRecord | None] = set(outputs)
    found = []
    for record in reversed(graph.operators):
        variables = [tensor for tensor in record.inputs if tensor and tensor.is_variable]
        if (with_actions and _acts(record)) or wanted.intersection([*record.outputs, *variables]):
            found.append(record)
            wanted.update(record.inputs)
    return found[::-1]
