"""Operators that treat every entry of a bounded axis alone."""

from aot import ops
from aot.frontend.common.values import AnyTensor, backing, by_axis, extents_of, filled, with_extents
from aot.frontend.onnx.extent_rules import fixed, on_backing, refusal, rule
from aot.frontend.onnx.extents.agreement import agreeing, broadcast_together
from aot.frontend.onnx.operators.activations import ACTIVATIONS
from aot.frontend.onnx.operators.elementwise import ELEMENTWISE
from aot.frontend.onnx.operators.quantized import dynamic_quantize_linear
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value, placeholder
from aot.ir.graph import producers


@rule(*ELEMENTWISE, *ACTIVATIONS, "PRelu")
def _elementwise(node: OnnxNode, *operands: AnyTensor) -> AnyTensor:
    aligned, extents = broadcast_together(operands)
    return with_extents(on_backing(node, *aligned)[0], extents)


@rule(
    "Clip",
    "QuantizeLinear",
    "DequantizeLinear",
    "Dropout",
    "Trilu",
    "RandomNormalLike",
    "RandomUniformLike",
    "Bernoulli",
    "EyeLike",
)
def _same_shape(node: OnnxNode, x: AnyTensor, *parameters: AnyTensor | None) -> list[AnyTensor]:
    return [with_extents(y, extents_of(x)) for y in on_backing(node, x, *fixed(node, *parameters))]


@rule("CastLike")
def _cast_like(node: OnnxNode, x: AnyTensor, like: AnyTensor) -> AnyTensor:
    return with_extents(on_backing(node, x, like)[0], extents_of(x))


@rule("BatchNormalization", "Gemm", "LRN", "SimplifiedLayerNormalization")
def one_to_one(node: OnnxNode, x: AnyTensor, *others: AnyTensor | None) -> list[AnyTensor]:
    """Each extent goes where the operator's primitives take its axis, which they must follow one to one."""
    parameters = fixed(node, *others)
    # A bound of 1 would pass for a broadcast, so the axes are traced from a stand-in with at least 2.
    sizes = [max(size, 2) if extent else size for size, extent in zip(x.shape, extents_of(x), strict=True)]
    stand_in = placeholder(x.dtype, sizes)
    traced = on_backing(node, stand_in, *parameters)
    nodes = producers(traced, dict.fromkeys(parameters))
    extents: list[list[Value | None]] = [[None] * y.rank for y in traced]
    for axis, extent in enumerate(extents_of(x)):
        if extent is None:
            continue
        axes = ops.trace_axis(nodes, stand_in, axis)
        for y, own in zip(traced, extents, strict=True):
            if y not in axes:
                raise refusal(node, [x])
            own[axes[y]] = extent
    return list(map(with_extents, on_backing(node, x, *parameters), extents))


@rule("DynamicQuantizeLinear")
def _dynamic_quantize_linear(node: OnnxNode, x: AnyTensor) -> list[AnyTensor]:
    y, *parameters = dynamic_quantize_linear(node, backing(x), extents=by_axis(extents_of(x)))
    return [with_extents(y, extents_of(x)), *parameters]


_FACTORS: dict[str, dict[int, int | None]] = {
    "MatMul": {0: None, 1: None},
    "MatMulInteger": {0: 2, 1: 3},
    "QLinearMatMul": {0: 2, 3: 5},
}
"""For each of the two factors, its position among the inputs and that of its zero point."""


@rule(*_FACTORS)
def _matmul(node: OnnxNode, *inputs: AnyTensor | None) -> AnyTensor:
    factors = _FACTORS[node.op_type]
    operands = fixed(node, *(None if position in factors else x for position, x in enumerate(inputs)))
    a, b = filter(None, (inputs[position] for position in factors))
    ops.require(a.rank and b.rank, "a factor cannot be a scalar")
    inner = [a.rank - 1, max(b.rank - 2, 0)]
    (a, b), batch = broadcast_together(agreeing([a, b], inner), skipped=2)
    for (position, zero_position), x, axis in zip(factors.items(), (a, b), inner, strict=True):
        zero = operands[zero_position] if zero_position and zero_position < len(operands) else None
        if zero and zero.size > 1 and extents_of(x)[axis]:
            raise refusal(node, [x])
        operands[position] = filled(x, ops.reshape(zero, ()) if zero and zero.size == 1 else 0, [axis])
    rows = [extents_of(a)[-2]] if a.rank > 1 else []
    columns = [extents_of(b)[-1]] if b.rank > 1 else []
    return with_extents(on_backing(node, *operands)[0], [*batch, *rows, *columns])


@rule("RoiAlign", "MaxRoiPool")
def _regions(node: OnnxNode, x: AnyTensor, *lists: AnyTensor) -> AnyTensor:
    ops.require(all(each.rank for each in lists), "the regions and their batch indices cannot be scalars")
    aligned = agreeing(lists, [0] * len(lists))
    if any(extents_of(aligned[0])[1:]):
        raise refusal(node, aligned)
    (y,) = on_backing(node, *fixed(node, x), *(filled(each, 0) for each in aligned))
    return with_extents(y, [extents_of(aligned[0])[0], None, None, None])


@rule("OneHot")
def _one_hot(node: OnnxNode, indices: AnyTensor, *others: AnyTensor) -> AnyTensor:
    extents = list(extents_of(indices))
    extents.insert(node.axis(node["axis"], indices.rank + 1), None)
    return with_extents(on_backing(node, indices, *fixed(node, *others))[0], extents)


@rule("Transpose")
def _transpose(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    order = node.get("perm") or range(x.rank)[::-1]
    return with_extents(ops.transpose(backing(x), order), [extents_of(x)[axis] for axis in order])


@rule("Split")
def _split(node: OnnxNode, x: AnyTensor, *sizes: AnyTensor) -> list[AnyTensor]:
    if extents_of(x)[node.axis(node["axis"], x.rank)]:
        raise refusal(node, [x])
    return [with_extents(part, extents_of(x)) for part in on_backing(node, x, *fixed(node, *sizes))]
