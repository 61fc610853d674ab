"""Random operators. Each number is a hash of the seed and its position, as the generated C keeps no state."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.precision import widened
from aot.frontend.common.values import positions
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import DType, TensorType, Value, constant
from aot.ir.expr import Expr, call, literal, where
from aot.ir.types import BOOL, F32, I32, dense_strides

_REPEATS = "every run, and every trip of a loop, draws the same numbers"
_U32 = np.dtype(np.uint32)


def _mixed(bits: Expr) -> Expr:
    """MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def _uniform(node: OnnxNode, shape: Sequence[int], stream: int = 0) -> Value:
    """Floats strictly between 0 and 1. A node without a seed draws other numbers than any other node."""
    ops.require(min(shape, default=0) >= 0, f"the shape {list(shape)} has a negative size")
    limits.check_type(TensorType(F32, tuple(shape)), node.label)
    seed = node.get("seed", f"node {node.scope.library.nodes_imported}")
    key = zlib.crc32(f"{seed} {stream}".encode())

    def number(_: Expr, *index: Expr) -> Expr:
        position = sum((k * stride for k, stride in zip(index, dense_strides(shape), strict=True)), literal(key, _U32))
        return ((_mixed(_mixed(position) ^ key) >> 9).cast(F32) + 0.5) * 2.0**-23

    return ops.compute(number, constant(0), *(ops.cast(positions(shape, axis), _U32) for axis in range(len(shape))))


def _result_type(node: OnnxNode, like: Value | None) -> DType:
    return like.dtype if like and "dtype" not in node.attrs else node.dtype("dtype")


@operator("RandomUniform", "RandomUniformLike", limits=_REPEATS)
def _random_uniform(node: OnnxNode, like: Value | None = None) -> Value:
    low, high, dtype = node["low"], node["high"], _result_type(node, like)
    return ops.compute(
        lambda u: (u * (high - low) + low).cast(dtype), _uniform(node, like.shape if like else node["shape"])
    )


@operator("RandomNormal", "RandomNormalLike", limits=_REPEATS)
def _random_normal(node: OnnxNode, like: Value | None = None) -> Value:
    def box_muller(u: Expr, v: Expr) -> Expr:
        normal = call("sqrt", call("log", u) * -2) * call("cos", v * math.tau)
        return call("add", call("mul", normal, node["scale"]), node["mean"]).cast(_result_type(node, like))

    shape = like.shape if like else node["shape"]
    return ops.compute(box_muller, _uniform(node, shape), _uniform(node, shape, 1))


@operator("Bernoulli", limits=_REPEATS)
def _bernoulli(node: OnnxNode, p: Value) -> Value:
    dtype = _result_type(node, p)
    return ops.compute(lambda u, chance: (u < chance.cast(F32)).cast(dtype), _uniform(node, p.shape), p)


@operator("Multinomial", limits=_REPEATS)
def _multinomial(node: OnnxNode, logits: Value) -> Value:
    (batch, classes), count = logits.shape, node["sample_size"]
    totals = ops.reshape(ops.cumulate(ops.softmax(widened(logits), 1), "add", 1), (batch, 1, classes))
    draws, whole = _uniform(node, (batch, count, 1)), ops.slice_axis(totals, 2, -1, None)
    passed = ops.compute(lambda u, total, last: (total < u.cast(last.dtype) * last).cast(I32), draws, totals, whole)
    return ops.cast(ops.reshape(ops.reduce(passed, "add", [2]), (batch, count)), node.dtype("dtype"))


@operator("Dropout", limits=f"in training mode, {_REPEATS}")
def _dropout(node: OnnxNode, x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    if training is None or ((fixed := node.known(training)) is not None and not fixed.any()):
        return [x, ops.broadcast(constant(1, BOOL if node.opset >= 10 else x.dtype), x.shape)]
    ratio = ops.reshape(ratio, ()) if ratio else constant(0.5, F32)
    share = ops.compute(lambda on, r: where(on, r.cast(F32), 0), ops.reshape(training, ()), ratio)
    kept = ops.scalar("le", share, _uniform(node, x.shape))

    def scaled(keep: Expr, element: Expr, dropped: Expr) -> Expr:
        return where(keep, element / (1 - dropped.cast(element.dtype)), 0).cast(x.dtype)

    return [ops.compute(scaled, kept, widened(x), share), kept]
