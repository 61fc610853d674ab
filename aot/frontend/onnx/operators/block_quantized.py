"""onnxruntime's weights of 2 to 8 bits with a scale for each block: MatMulNBits and GatherBlockQuantized."""

import math

import ml_dtypes
import numpy as np

from aot import ops
from aot.frontend.onnx.contrib import contrib, standard
from aot.frontend.onnx.operators.quantized import (
    dequantized,
    with_bias,
)
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import DType, Shape, Value, constant
from aot.ir.types import F32, U8
from aot.rounding import ceil_div


def _unpacked(node: OnnxNode, packed: Value, what: str, shape: Shape) -> Value:
    """Integers of the node's `bits`, from bytes whose lowest bits come first. Each row starts a byte."""
    bits = node["bits"]
    ops.require(bits in (2, 4, 8), f"bits is {bits}, and must be 2, 4 or 8")
    data = node.constant(packed, what)
    rows = math.prod(shape[:-1])
    row_bytes = ceil_div(shape[-1] * bits, 8)
    if data.dtype != U8 or data.size != rows * row_bytes:
        raise node.error(f"{what} must be {rows * row_bytes} bytes, not {packed.type}")
    fields = data.reshape(rows, row_bytes, 1) >> np.arange(0, 8, bits, dtype=U8) & (2**bits - 1)
    integers = fields.reshape(rows, row_bytes * 8 // bits)[:, : shape[-1]].reshape(shape)
    return constant(integers, U8 if bits == 8 else ml_dtypes.uint4)


def _packed_zero_points(node: OnnxNode, packed: Value | None, shape: Shape, dtype: DType) -> Value:
    return _unpacked(node, packed, "the zero points", shape) if packed else constant(2 ** (node["bits"] - 1), dtype)


@contrib(
    "GatherBlockQuantized",
    attributes={"bits": 4, "block_size": 128, "gather_axis": 0, "quantize_axis": 1},
    limits="int4 or uint4 data, or constant bytes",
)
def gather_block_quantized(
    node: OnnxNode, data: Value, indices: Value, scales: Value, zero_points: Value | None = None
) -> Value:
    if data.dtype.name not in ("int4", "uint4", "uint8"):
        raise node.error(f"only int4, uint4 and uint8 data are supported, not {data.dtype}")
    ops.require(data.rank == scales.rank > 0, f"the scales {scales.type} do not fit {data.type}")
    if data.dtype == U8:
        data = _unpacked(node, data, "the table", (*data.shape[:-1], data.shape[-1] * 8 // max(node["bits"], 1)))
        zero_points = _packed_zero_points(node, zero_points, scales.shape, data.dtype)
    table = dequantized(node, data, scales, zero_points, node["quantize_axis"], node["block_size"])
    return ops.cast(ops.gather(table, indices, node.axis(node["gather_axis"], data.rank)), scales.dtype)


@contrib(
    "MatMulNBits",
    attributes={"K": int, "N": int, "block_size": int, "bits": 4, "accuracy_level": 0, "weight_prepacked": 0},
    limits="constant weights of 2, 4 or 8 bits; packed zero points; no g_idx; not prepacked",
)
def matmul_nbits(
    node: OnnxNode,
    a: Value,
    packed: Value,
    scales: Value,
    zero_points: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
) -> Value:
    bits, block, depth, columns = node["bits"], node["block_size"], node["K"], node["N"]
    if bits not in (2, 4, 8) or groups or (zero_points and zero_points.dtype != U8):
        raise node.error("only weights of 2, 4 or 8 bits with packed zero points and no g_idx are supported")
    if node.get("weight_prepacked"):
        raise node.error("its weights are prepacked for CUDA; export it without weight_prepacked")
    if min(block, depth, columns) < 1:
        raise node.error("block_size, K and N must be positive")
    blocks = ceil_div(depth, block)
    integers = _unpacked(node, packed, "the weights", (columns, blocks * block))
    middle = _packed_zero_points(node, zero_points, (columns, blocks), integers.dtype)
    weights = dequantized(node, integers, ops.reshape(scales, (columns, blocks)), middle, axis=1, block=block)
    matrix = ops.transpose(ops.slice_axis(weights, 1, 0, depth), (1, 0))
    return ops.cast(with_bias(standard(node, "MatMul", ops.cast(a, F32), matrix), bias), a.dtype)
