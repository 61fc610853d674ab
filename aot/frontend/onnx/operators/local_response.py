"""Local response normalisation."""

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value
from aot.ir.expr import Expr, call

_LONGEST_WINDOW = 255


@operator("LRN", limits=f"a window spans at most {_LONGEST_WINDOW} channels")
def _lrn(node: OnnxNode, x: Value) -> Value:
    ops.require(x.rank >= 2, f"{x.type} has no axis of channels")
    size, channels = node["size"], x.shape[1]
    ops.require(size > 0, f"the size is {size}, and must be positive")
    before, after = min((size - 1) // 2, channels), min(size // 2, channels)
    limits.check(before + after + 1, _LONGEST_WINDOW, f"{node.label}: the size")
    padded = ops.pad(widened(x), [(before, after) if axis == 1 else (0, 0) for axis in range(x.rank)])

    def normalized(*window: Expr) -> Expr:
        squares = [element * element for element in window]
        base = sum(squares[1:], squares[0]) * (node["alpha"] / size) + node["bias"]
        root = call("sqrt", base)
        power = root * call("sqrt", root) if node["beta"] == 0.75 else call("pow", base, node["beta"])
        return (window[before] / power).cast(x.dtype)

    return ops.compute(normalized, *(ops.slice_axis(padded, 1, k, k + channels) for k in range(before + after + 1)))
