"""Normalisations along a bounded axis, whose means are taken over its extent."""

from collections.abc import Sequence

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, backing, extents_of, filled, with_extents
from aot.frontend.onnx.extent_rules import element_count, fixed, refusal, rule
from aot.frontend.onnx.extents.uniform import one_to_one
from aot.frontend.onnx.operators.normalization import affine, along_channels
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value
from aot.ir.expr import call


def _normalized(x: AnyTensor, axes: Sequence[int], epsilon: float, *, center: bool = True) -> Value:
    count = element_count(x, axes)
    symbols().trusts_declared_shapes = True

    def mean(terms: Value) -> Value:
        total = ops.reduce(filled(with_extents(terms, extents_of(x)), 0, axes), "add", axes)
        return ops.compute(lambda sums, n: sums / n.cast(sums.dtype), total, count)

    wide = widened(backing(x))
    deviation = ops.scalar("sub", wide, mean(wide)) if center else wide
    scale = ops.compute(lambda v: 1 / call("sqrt", v + epsilon), mean(ops.scalar("mul", deviation, deviation)))
    return ops.scalar("mul", deviation, scale)


@rule("InstanceNormalization", "GroupNormalization")
def _by_channel(node: OnnxNode, x: AnyTensor, scale: Value, bias: Value) -> list[AnyTensor]:
    extents = extents_of(x)
    if not any(extents[2:]):
        return one_to_one(node, x, scale, bias)
    fixed(node, scale, bias)
    if extents[1]:
        raise refusal(node, [x])
    batch, channels, *space = x.shape
    groups = node.get("num_groups", channels)
    ops.require(groups > 0 and channels % groups == 0, f"{channels} channels do not make {groups} groups")
    grouped = ops.reshape(backing(x), (batch, groups, channels // groups, *space))
    y = _normalized(with_extents(grouped, [extents[0], None, *extents[1:]]), range(2, grouped.rank), node["epsilon"])
    if node.op_type == "InstanceNormalization" or node.opset >= 21:  # earlier, the scale and bias are those of a group
        y = ops.reshape(y, x.shape)
    y = ops.reshape(affine(y, along_channels(scale, y), along_channels(bias, y)), x.shape)
    return [with_extents(ops.cast(y, x.dtype), extents)]


@rule("LayerNormalization", "RMSNormalization")
def _by_layer(node: OnnxNode, x: AnyTensor, scale: Value, bias: Value | None = None) -> list[AnyTensor]:
    axes = range(node.axis(node["axis"], x.rank), x.rank)
    parameters = [scale, bias] if bias else [scale]
    if not any(extents_of(x)[axes.start :]):
        return one_to_one(node, x, *parameters)
    fixed(node, scale, bias)
    bounded_axes = [axis for axis in axes if extents_of(x)[axis]]
    differ = any(ops.with_rank(each, x.rank).shape[axis] > 1 for each in parameters for axis in bounded_axes)
    if differ or node.wants(1) or node.wants(2):
        raise refusal(node, [x])
    is_layer = node.op_type == "LayerNormalization"
    y = affine(_normalized(x, axes, node["epsilon"], center=is_layer), scale, bias)
    return [with_extents(ops.cast(y, x.dtype if is_layer else scale.dtype), extents_of(x))]
