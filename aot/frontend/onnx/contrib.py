"""Operators that ONNX has no schema for. A builder's signature and a table of its attributes stand in for one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, get_args, get_origin

from aot.frontend.common.values import AnyTensor, describe
from aot.frontend.onnx.registry import OPERATORS, OnnxNode, OperatorBuilder, operator
from aot.frontend.onnx.schemas import default_attributes
from aot.ir import Value

MICROSOFT = "com.microsoft"
AttributeTable = Mapping[str, Any]
"""For each name its default, or its type if it has none."""
T = TypeVar("T", Value, AnyTensor)

_OPSET = 24
_TYPE_NAMES = {
    int: "INT",
    float: "FLOAT",
    str: "STRING",
    list[int]: "INTS",
    list[float]: "FLOATS",
    list[str]: "STRINGS",
}


def contrib(
    *names: str, attributes: AttributeTable | None = None, domain: str = MICROSOFT, limits: str = ""
) -> Callable[[OperatorBuilder], OperatorBuilder]:
    """Registers a builder. An input is required unless its parameter allows None, and other attributes are refused.

    A builder whose first input is a `AnyTensor` also takes extents that depend on the data.
    """
    declared = attributes or {}
    types = {name: given if given in _TYPE_NAMES else type(given) for name, given in declared.items()}
    defaults = {name: given for name, given in declared.items() if given not in _TYPE_NAMES}

    def register(build: OperatorBuilder) -> OperatorBuilder:
        _, *parameters = inspect.signature(build).parameters.values()

        @operator(*names, domain=domain, limits=limits, structured=parameters[0].annotation == AnyTensor)
        def checked(node: OnnxNode, *inputs: Any) -> Any:
            _check_attributes(node, types)
            _check_inputs(node, parameters, inputs)
            return build(replace(node, attrs={**defaults, **node.attrs}), *inputs)

        return build

    return register


def _check_attributes(node: OnnxNode, types: Mapping[str, Any]) -> None:
    for name, value in node.attrs.items():
        if name in types and not _is_of_type(value, types[name]):
            raise node.error(f"the attribute {name!r} must be of type {_TYPE_NAMES[types[name]]}")
        if name not in types and not str(name).startswith("_"):
            raise node.error(f"the attribute {name!r} is not supported")


def _is_of_type(value: Any, wanted: Any) -> bool:
    if get_origin(wanted) is list:
        return isinstance(value, list) and all(isinstance(element, get_args(wanted)) for element in value)
    return isinstance(value, wanted)


def _check_inputs(node: OnnxNode, parameters: list[inspect.Parameter], inputs: tuple[Any, ...]) -> None:
    if parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL:
        parameters = parameters[:-1] + parameters[-1:] * (len(inputs) - len(parameters) + 1)
    if len(inputs) > len(parameters):
        raise node.error(f"it takes at most {len(parameters)} inputs, and is given {len(inputs)}")
    for position, parameter in enumerate(parameters):
        if position >= len(inputs):
            missing = parameter.default is inspect.Parameter.empty
        else:
            missing = inputs[position] is None and not isinstance(None, parameter.annotation)
        if missing:
            raise node.error(f"the input {parameter.name} is missing")
    for item in inputs:
        if not isinstance(item, AnyTensor | None):
            raise node.error(f"it takes tensors, and is given {describe(item)}")


def refuse_inputs(node: OnnxNode, **inputs: Value | None) -> None:
    for name, given in inputs.items():
        if given:
            raise node.error(f"the input {name} is not supported; export the model without it")


def standard(node: OnnxNode, op_type: str, *inputs: T | None, **attributes: Any) -> T:
    """What one of ONNX's own operators gives, with these attributes and its defaults for the others."""
    attrs = {**default_attributes(op_type, _OPSET), **attributes}
    view = replace(node, op_type=op_type, domain="", opset=_OPSET, attrs=attrs, output_names=node.output_names[:1])
    result: Any = node.scope.build(OPERATORS["", op_type], view, inputs)[0]
    return result  # type: ignore[no-any-return]
