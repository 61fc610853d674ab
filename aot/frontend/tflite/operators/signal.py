"""The Fourier transform, and the operators that turn its complex result into real numbers."""

from aot import ops
from aot.frontend.common.layouts import cut_or_padded
from aot.frontend.common.regions import stack
from aot.frontend.tflite.items import Complex, TfliteItem
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.operators.shapes import constant_sizes
from aot.frontend.tflite.registry import TfliteNode, operator
from aot.ir import Value
from aot.ir.expr import call
from aot.ir.types import F32


@operator("RFFT2D", limits="its result must end in REAL, IMAG or COMPLEX_ABS")
def _rfft_2d(node: TfliteNode, x: Operand, lengths: Operand) -> Complex:
    sizes = constant_sizes(node, lengths, "the lengths")
    ops.require(x.rank >= 2 and x.dtype == F32 and len(sizes) == 2 and all(sizes), f"it cannot take {x.value.type}")
    samples = stack([cut_or_padded(cut_or_padded(x.value, -2, sizes[0]), -1, sizes[1])], x.rank)
    y = ops.slice_axis(ops.fft(cut_or_padded(samples, -1, 2)), x.rank - 1, 0, sizes[1] // 2 + 1)
    if sizes[0] > 1:
        y = ops.move_axis(ops.fft(ops.move_axis(y, -3, -2)), -2, -3)
    return Complex(*(ops.reshape(ops.slice_axis(y, x.rank, k, k + 1), y.shape[:-1]) for k in range(2)))


@operator("REAL", "IMAG", "COMPLEX_ABS", structured=True)
def _of_complex(node: TfliteNode, x: TfliteItem) -> Value:
    if not isinstance(x, Complex):
        raise node.error("its input must come from RFFT2D")
    if node.op_type == "COMPLEX_ABS":
        return ops.compute(
            lambda real, imaginary: call("sqrt", real * real + imaginary * imaginary), x.real, x.imaginary
        )
    return x.real if node.op_type == "REAL" else x.imaginary
