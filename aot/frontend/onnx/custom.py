"""Operators that the user binds to a C function."""

from aot.frontend.common.custom import custom_call
from aot.frontend.onnx.registry import OnnxNode, Operator
from aot.ir import Value


def _custom(node: OnnxNode, *inputs: Value | None) -> tuple[Value, ...]:
    bindings = node.options.custom_ops
    binding = bindings.get(f"{node.domain}.{node.op_type}") or bindings[node.op_type]
    return custom_call(node, binding, [value for value in inputs if value], len(node.output_names))


CUSTOM = Operator(_custom, "")
