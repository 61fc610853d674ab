"""What ONNX's own definition of an operator tells: its inputs, its attributes and its function body."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError

from aot.errors import CompileError
from aot.frontend.common.values import Absent, AnyTensor, Item, Labels, TensorList
from aot.frontend.onnx.tensors import to_array
from aot.ir.types import is_float, is_integer
from aot.ops import IllFormedError

OLDEST_OPSET = 7
_KINDS = ("float", "int", "bool", "string")
_FLAGS = {
    "allowzero",
    "ceil_mode",
    "exclusive",
    "interleaved",
    "keepdims",
    "largest",
    "noop_with_empty_axes",
    "reverse",
}
"""Attributes for which runtimes disagree on any value but 0 and 1."""


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


@cache
def newest_opsets() -> dict[str, int]:
    return {domain: newest for domain, (_, newest) in defs.C.schema_version_map().items()}


class Schema:
    """One version of an operator. It keeps what it reads, as each read of an `OpSchema` copies."""

    def __init__(self, schema: defs.OpSchema) -> None:
        self._schema = schema
        attributes: Mapping[str, Any] = schema.attributes
        self._types = {name: attribute.type.name for name, attribute in attributes.items()}
        self.defaults = {name: a.default_value for name, a in attributes.items() if a.default_value.type}
        options = defs.OpSchema.FormalParameterOption
        self._inputs = [(each.name, each.option != options.Optional, _kinds(each.types)) for each in schema.inputs]
        self._counts = schema.min_input, schema.max_input
        self.has_body: bool = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]

    def check(self, node: NodeProto, inputs: Sequence[Item | None], label: str) -> None:
        fewest, most = self._counts
        if not fewest <= len(inputs) <= most:
            raise CompileError(f"{label}: it cannot take {len(inputs)} inputs in this opset")
        for position, item in enumerate(inputs):
            name, required, types = self._inputs[min(position, len(self._inputs) - 1)]
            if item is None and required:
                raise CompileError(f"{label}: the input {name} is missing")
            if item is not None and _kind(item) not in types:
                raise CompileError(f"{label}: the input {name} cannot be of type {_kind(item)}")
        for attribute in node.attribute:
            if attribute.name not in self._types and not str(attribute.name).startswith("_"):
                raise CompileError(f"{label}: it has no attribute {attribute.name!r} in this opset")
            wanted = self._types.get(attribute.name)
            if wanted and wanted != AttributeProto.AttributeType.Name(attribute.type):
                raise CompileError(f"{label}: the attribute {attribute.name!r} must be of type {wanted}")
            if attribute.name in _FLAGS and attribute.i not in (0, 1):
                raise CompileError(f"{label}: {attribute.name} is {attribute.i}, and must be 0 or 1")

    def body(self, node: NodeProto, inputs: Sequence[Item | None], opset: int) -> FunctionProto:
        schema: Any = self._schema
        dependent = schema.context_dependent_function_opset_versions
        versions = dependent or schema.function_opset_versions
        version = max((version for version in versions if version <= opset), default=min(versions))
        if dependent:
            types = [type_proto(item).SerializeToString() for item in inputs]
            try:
                generate = schema.get_context_dependent_function_with_opset_version
                content = generate(version, node.SerializeToString(), types)
            except (InferenceError, RuntimeError) as error:
                raise IllFormedError(f"its attributes and inputs do not fit: {error}") from None
        else:
            content = schema.get_function_with_opset_version(version)
        function: FunctionProto = FunctionProto.FromString(content)
        if not function.node:
            raise IllFormedError("ONNX does not define it for these attributes and inputs")
        return function


@cache
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    if not isinstance(op_type, str) or not isinstance(domain, str) or opset < 1:
        return None
    return Schema(defs.get_schema(op_type, opset, domain)) if defs.has(op_type, opset, domain) else None


def default_attributes(op_type: str, opset: int) -> dict[str, Any]:
    schema = find_schema("", op_type, opset)
    return decode_attributes(schema.defaults, op_type, Path()) if schema else {}


def is_outdated(domain: str, op_type: str, opset: int) -> bool:
    """Whether an operator changed between this opset and the oldest that builders know."""
    if domain or opset >= OLDEST_OPSET or not find_schema(domain, op_type, opset):
        return False
    return bool(defs.get_schema(op_type, OLDEST_OPSET, domain).since_version > opset)


def _kinds(types: Iterable[str]) -> set[str]:
    """What `_kind` may give for an input of one of these types. An optional that is not empty is its element."""
    kinds = set()
    for text in types:
        inner = text.removeprefix("optional(").replace("double", "float")
        if text.startswith("optional"):
            kinds.add("optional")
        kinds |= {"sequence"} if inner.startswith("seq") else {k for k in _KINDS if k in inner}
    return kinds


def _kind(item: Item) -> str:
    """Only the kind of an input is checked. A width that an old opset did not list does no harm."""
    if isinstance(item, Labels):
        return "string"
    if isinstance(item, TensorList):
        return "sequence"
    if isinstance(item, Absent):
        return "optional"
    return "float" if is_float(item.dtype) else "int" if is_integer(item.dtype) else "bool"


def type_proto(item: Item | None) -> TypeProto:
    if not isinstance(item, AnyTensor):
        return TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(item.dtype), item.shape)


def decode_attributes(attributes: Mapping[str, AttributeProto], label: str, model: Path) -> dict[str, Any]:
    return {name: _decode(attribute, f"{label}: attribute {name!r}", model) for name, attribute in attributes.items()}


def _decode(attribute: AttributeProto, where: str, model: Path) -> Any:
    value = helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in value]
        case AttributeProto.TENSOR | AttributeProto.SPARSE_TENSOR:
            return to_array(value, where, model)
        case AttributeProto.TENSORS:
            return [to_array(tensor, where, model) for tensor in value]
    return value


def bind_call(node: NodeProto, given: Mapping[str, AttributeProto], skipped: set[str]) -> NodeProto:
    """A function's node, with the caller's attributes for references to them, and without the inputs it skipped."""
    if skipped.isdisjoint(node.input) and not any(a.ref_attr_name or a.HasField("g") for a in node.attribute):
        return node
    bound = NodeProto()
    bound.CopyFrom(node)
    bound.input[:] = ["" if name in skipped else name for name in node.input]
    del bound.attribute[:]
    for attribute in node.attribute:
        if attribute.ref_attr_name and attribute.ref_attr_name not in given:
            continue
        copy = bound.attribute.add()
        copy.CopyFrom(given[attribute.ref_attr_name] if attribute.ref_attr_name else attribute)
        copy.name = attribute.name
        if attribute.HasField("g"):
            del copy.g.node[:]
            copy.g.node.extend(bind_call(inner, given, skipped) for inner in attribute.g.node)
    return bound
