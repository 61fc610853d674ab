"""Operators that the user binds to a C function."""

import re
from collections.abc import Sequence

import ml_dtypes  # noqa: F401  (it gives numpy the names of the narrow types)
import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.node import SourceNode
from aot.ir import TensorType, Value
from aot.options import CustomOp

_ELEMENT_TYPE = re.compile(r"bool|u?int(2|4|8|16|32|64)|b?float16|float(32|64)|float[468]_e\dm\d(fn|fnu|fnuz)?")


def _result(node: SourceNode, type_name: str, shape: tuple[int, ...]) -> TensorType:
    if not _ELEMENT_TYPE.fullmatch(str(type_name)) or type_name not in np.sctypeDict:
        raise node.error(f"--custom-op: {type_name!r} is not an element type, such as float32 or int8")
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise node.error(f"--custom-op: an output cannot have the shape {list(shape)}")
    result = TensorType(np.dtype(type_name), tuple(map(int, shape)))
    limits.check_type(result, node.label)
    return result


def custom_call(node: SourceNode, binding: CustomOp, inputs: Sequence[Value], outputs: int) -> tuple[Value, ...]:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", binding.function):
        raise node.error(f"--custom-op: {binding.function!r} is not the name of a C function")
    if len(binding.outputs) != outputs:
        raise node.error(f"it has {outputs} outputs, and --custom-op declares {len(binding.outputs)}")
    results = [_result(node, type_name, tuple(shape)) for type_name, shape in binding.outputs]
    return ops.custom(binding.function, inputs, results)
