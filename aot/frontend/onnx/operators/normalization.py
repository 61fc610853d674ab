"""Batch, instance, group, layer, RMS and Lp normalisation."""

from collections.abc import Sequence

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.onnx.operators.reductions import REDUCERS
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import call, where


def along_channels(parameter: Value, x: Value) -> Value:
    """Lines a parameter up with axis 1. Before opset 9, batch normalisation may have one for each position too."""
    fits = x.rank > 1 and parameter.shape in (x.shape[1:2], x.shape[1:])
    ops.require(fits, f"a parameter of {parameter.type} does not fit the channels of {x.type}")
    return ops.reshape(ops.cast(parameter, x.dtype), (*parameter.shape, *[1] * (x.rank - 1 - parameter.rank)))


def affine(x: Value, scale: Value, bias: Value | None) -> Value:
    scale = ops.cast(scale, x.dtype)
    if bias:
        y = ops.compute(lambda v, a, b: v * a + b, x, scale, ops.cast(bias, x.dtype))
    else:
        y = ops.scalar("mul", x, scale)
    ops.require(y.shape == x.shape, f"the scale or the bias does not broadcast to {x.type}")
    return y


def _statistics(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = REDUCERS["ReduceMean"](x, axes)
    return mean, REDUCERS["ReduceMean"](ops.compute(lambda v, m: (v - m) * (v - m), x, mean), axes)


@operator("BatchNormalization")
def _batch_normalization(node: OnnxNode, x: Value, *parameters: Value) -> list[Value]:
    wide = ops.reshape(widened(x), (-1, 1)) if x.rank == 1 else widened(x)
    scale, bias, mean, variance = (along_channels(parameter, wide) for parameter in parameters)
    running = []
    if node.get("training_mode") or (node.opset < 14 and node.wants(1)):
        shared = [axis for axis in range(2, wide.rank) if mean.shape[axis - 1] == 1]
        current, keep = _statistics(wide, [0, *shared]), node["momentum"]
        for old, new, given in zip((mean, variance), current, parameters[2:], strict=True):
            blended = ops.compute(lambda a, b: a * keep + b * (1 - keep), old, new)
            running.append(ops.cast(ops.reshape(blended, given.shape), given.dtype))
        mean, variance = current
    factor = ops.compute(lambda s, v: s / call("sqrt", v + node["epsilon"]), scale, variance)
    y = affine(wide, factor, ops.compute(lambda b, m, f: b - m * f, bias, mean, factor))
    return [ops.cast(ops.reshape(y, x.shape), x.dtype), *running]


@operator("InstanceNormalization")
def _instance_normalization(node: OnnxNode, x: Value, scale: Value, bias: Value) -> Value:
    y = ops.normalize(widened(x), range(2, x.rank), node["epsilon"])
    return ops.cast(affine(y, along_channels(scale, y), along_channels(bias, y)), x.dtype)


@operator("GroupNormalization")
def _group_normalization(node: OnnxNode, x: Value, scale: Value, bias: Value) -> Value:
    groups = node["num_groups"]
    ops.require(x.rank > 1 and groups > 0 and x.shape[1] % groups == 0, f"{x.type} does not make {groups} groups")
    grouped = ops.reshape(widened(x), (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    y = ops.normalize(grouped, range(2, grouped.rank), node["epsilon"])
    if node.opset >= 21:  # earlier, the scale and bias are those of a group
        y = ops.reshape(y, x.shape)
    return ops.cast(ops.reshape(affine(y, along_channels(scale, y), along_channels(bias, y)), x.shape), x.dtype)


def layer_normalized(
    x: Value, axes: Sequence[int], epsilon: float, scale: Value, bias: Value | None, *, center: bool = True
) -> Value:
    """Narrow floats come out as float32."""
    return affine(ops.normalize(widened(x), axes, epsilon, center=center), scale, bias)


def layer_statistics(x: Value, axes: Sequence[int], epsilon: float, *, center: bool = True) -> tuple[Value, Value]:
    """The mean that `layer_normalized` subtracts, and the factor that it then applies."""
    wide = widened(x)
    if center:
        mean, variance = _statistics(wide, axes)
    else:
        variance = REDUCERS["ReduceMean"](ops.scalar("mul", wide, wide), axes)
        mean = ops.broadcast(constant(0, wide.dtype), variance.shape)
    return mean, ops.compute(lambda v: 1 / call("sqrt", v + epsilon), variance)


@operator("LayerNormalization")
def _layer_normalization(node: OnnxNode, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    axes = range(node.axis(node["axis"], x.rank), x.rank)
    y = ops.cast(layer_normalized(x, axes, node["epsilon"], scale, bias), x.dtype)
    if not node.wants(1) and not node.wants(2):
        return [y]
    return [y, *(ops.cast(each, node.dtype("stash_type")) for each in layer_statistics(x, axes, node["epsilon"]))]


@operator("RMSNormalization")
def _rms_normalization(node: OnnxNode, x: Value, scale: Value) -> Value:
    axes = range(node.axis(node["axis"], x.rank), x.rank)
    return ops.cast(layer_normalized(x, axes, node["epsilon"], scale, None, center=False), scale.dtype)


@operator("MeanVarianceNormalization")
def _mean_variance_normalization(node: OnnxNode, x: Value) -> Value:
    """ONNX's function body only fits float32."""
    wide = widened(x)
    mean, variance = _statistics(wide, sorted({node.axis(axis, x.rank) for axis in node["axes"] or range(x.rank)}))
    epsilon = node.get("epsilon", 1e-9)
    return ops.cast(ops.compute(lambda v, m, s: (v - m) / (call("sqrt", s) + epsilon), wide, mean, variance), x.dtype)


@operator("LpNormalization")
def _lp_normalization(node: OnnxNode, x: Value) -> Value:
    ops.require(node["p"] in (1, 2), f"p is {node['p']}, and must be 1 or 2")
    norm = REDUCERS[f"ReduceL{node['p']}"](widened(x), [node.axis(node["axis"], x.rank)])
    return ops.compute(lambda v, n: where(call("eq", n, 0), 0, v / n).cast(x.dtype), widened(x), norm)
