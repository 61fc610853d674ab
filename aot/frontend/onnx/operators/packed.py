"""DequantizePacked: GGUF's blocks of quantised weights."""

import math

import numpy as np
from onnx import TensorProto, helper

from aot import ops
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import F32, I8, U8

_BLOCK = 32
_BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}
_CODEBOOKS = {
    "iq4_nl": [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113],
    "mxfp4": [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12],  # doubled, as the scale is halved
}


def _fields(data: Value, bits: int) -> Value:
    """[blocks, bytes, fields]: each byte's fields, lowest first."""
    shifts = constant(np.arange(0, 8, bits), U8)
    return ops.compute(lambda byte, shift: (byte >> shift) & (2**bits - 1), ops.reshape(data, (*data.shape, 1)), shifts)


def _half(blocks: Value, start: int) -> Value:
    def joined(low: Expr, high: Expr) -> Expr:
        return call("bitcast", low.cast(np.uint16) | (high.cast(np.uint16) << 8), dtype=np.float16).cast(F32)

    return ops.compute(joined, *(ops.slice_axis(blocks, 1, k, k + 1) for k in (start, start + 1)))


def _halved_power(byte: Expr) -> Expr:
    """2 to the power of byte - 128."""
    exponent = byte.cast(np.uint32)
    return call("bitcast", where(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23), dtype=F32)


def _decoded(blocks: Value, name: str) -> Value:
    """A block is a scale, then perhaps a minimum and 32 fifth bits, then its codes."""
    shape = (blocks.shape[0], _BLOCK)
    scale = ops.compute(_halved_power, ops.slice_axis(blocks, 1, 0, 1)) if name == "mxfp4" else _half(blocks, 0)
    if name.startswith("q8"):
        return ops.compute(lambda q, d: q.cast(I8).cast(F32) * d, ops.slice_axis(blocks, 1, -_BLOCK, None), scale)
    codes = ops.reshape(ops.transpose(_fields(ops.slice_axis(blocks, 1, -16, None), 4), (0, 2, 1)), shape)
    if name in _CODEBOOKS:
        return ops.scalar("mul", ops.gather(constant(_CODEBOOKS[name], F32), codes), scale)
    if name.startswith("q5"):
        fifths = ops.reshape(_fields(ops.slice_axis(blocks, 1, -20, -16), 1), shape)
        codes = ops.compute(lambda low, high: low | (high << 4), codes, fifths)
    if name.endswith("_1"):
        return ops.compute(lambda q, d, least: q.cast(F32) * d + least, codes, scale, _half(blocks, 2))
    return ops.compute(lambda q, d: (q.cast(F32) - (16 if name == "q5_0" else 8)) * d, codes, scale)


def _expanded(node: OnnxNode, payload: Array) -> Value:
    """The other formats need the codebooks that the onnx package holds."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and rarely needed

    attributes = {"format": node["format"], "shape": node["shape"], "output_dtype": TensorProto.FLOAT}
    evaluator = ReferenceEvaluator(helper.make_node(node.op_type, ["x"], ["y"], **attributes))
    return constant(next(iter(evaluator.run(None, {"x": payload}))))


@operator(
    "DequantizePacked", limits="formats whose block is not 32 elements must be constant, and are stored as floats"
)
def _dequantize_packed(node: OnnxNode, x: Value) -> Value:
    name, shape = node["format"].removeprefix("gguf:"), node["shape"]
    if name in _BYTES:
        count = math.prod(shape) // _BLOCK
        fits = x.dtype == U8 and x.shape == (count * _BYTES[name],) and shape[-1] % _BLOCK == 0
        ops.require(fits, f"{x.type} does not hold the {name} blocks of the shape {shape}")
        y = ops.reshape(_decoded(ops.reshape(x, (count, _BYTES[name])), name), shape)
    elif (payload := node.known(x) if x.size else np.zeros(0, U8)) is not None:
        y = _expanded(node, payload)
    else:
        raise node.error(f"the format {node['format']!r} is only supported for a constant")
    return ops.cast(y, node.dtype("output_dtype"))
