"""Operators that the user binds to a C function."""

import re

import numpy as np
from onnx import helper

from aot import ops
from aot.frontend.common import limits
from aot.frontend.onnx.registry import CUSTOM, OnnxNode, Operator
from aot.ir import TensorType, Value


def _result(node: OnnxNode, type_name: str, shape: tuple[int, ...]) -> TensorType:
    dtypes = {
        dtype.name: dtype
        for dtype in map(np.dtype, map(helper.tensor_dtype_to_np_dtype, helper.get_all_tensor_dtypes()))
    }
    dtype = dtypes.get(type_name)
    if dtype is None or dtype.kind in "cO":
        raise node.error(f"--custom-op: {type_name!r} is not an element type, such as float32 or int8")
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise node.error(f"--custom-op: an output cannot have the shape {list(shape)}")
    result = TensorType(dtype, tuple(map(int, shape)))
    limits.check_type(result, node.label)
    return result


def _custom(node: OnnxNode, *inputs: Value | None) -> tuple[Value, ...]:
    bindings = node.options.custom_ops
    binding = bindings.get(f"{node.domain}.{node.op_type}") or bindings[node.op_type]
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", binding.function):
        raise node.error(f"--custom-op: {binding.function!r} is not the name of a C function")
    if len(binding.outputs) != len(node.output_names):
        raise node.error(f"it has {len(node.output_names)} outputs, and --custom-op declares {len(binding.outputs)}")
    results = [_result(node, type_name, tuple(shape)) for type_name, shape in binding.outputs]
    return ops.custom(binding.function, [value for value in inputs if value], results)


CUSTOM["operator"] = Operator(_custom, "")
