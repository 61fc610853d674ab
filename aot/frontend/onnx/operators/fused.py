"""Layers and activations that onnxruntime's optimisers fuse. Each is taken apart, and the passes fuse it again."""

from aot import ops
from aot.frontend.common.values import AnyTensor
from aot.frontend.onnx.contrib import contrib, standard
from aot.frontend.onnx.operators.ml_linear import squared_distances
from aot.frontend.onnx.registry import OnnxNode
from aot.frontend.onnx.windows import CONV_ATTRIBUTES
from aot.ir import Value, constant

_CONV_ACTIVATIONS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}
"""Each with the meanings of its `activation_params`."""
_GEMM_ACTIVATIONS = (
    "Celu Elu HardSigmoid LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid Softplus Softsign Tanh "
    "ThresholdedRelu"
)
_GEMM_PARAMETERS = {f"activation_{name}": float for name in ("alpha", "beta", "gamma")}
_PRODUCT = {"alpha": 1.0, "transA": 0, "transB": 0}


@contrib("FusedConv", attributes={**CONV_ATTRIBUTES, "activation": "", "activation_params": list[float]})
def _fused_conv(
    node: OnnxNode, x: AnyTensor, weights: AnyTensor, bias: AnyTensor | None = None, addend: AnyTensor | None = None
) -> AnyTensor:
    y = standard(node, "Conv", x, weights, bias, **node.attrs)
    if addend:
        y = standard(node, "Add", y, addend)
    if not node["activation"]:
        return y
    activation = node.choice("activation", list(_CONV_ACTIVATIONS))
    names = _CONV_ACTIVATIONS[activation]
    parameters = node.get("activation_params", [])
    if names and len(parameters) != len(names):
        raise node.error(f"{activation} takes {len(names)} activation_params, and is given {len(parameters)}")
    if activation == "Clip":
        return standard(node, "Clip", y, *(constant(bound, y.dtype) for bound in parameters))
    return standard(node, activation, y, **dict(zip(names, parameters, strict=False)))


@contrib("FusedGemm", attributes={**_PRODUCT, "beta": 1.0, "activation": "", **_GEMM_PARAMETERS})
def _fused_gemm(node: OnnxNode, a: AnyTensor, b: AnyTensor, c: AnyTensor | None = None) -> AnyTensor:
    y = standard(node, "Gemm", a, b, c, **node.attrs)
    if not node["activation"]:
        return y
    parameters = {name.removeprefix("activation_"): node[name] for name in _GEMM_PARAMETERS if name in node.attrs}
    return standard(node, node.choice("activation", _GEMM_ACTIVATIONS.split()), y, **parameters)


@contrib("FusedMatMul", "TransposeMatMul", attributes={**_PRODUCT, "transBatchA": 0, "transBatchB": 0})
def _fused_matmul(node: OnnxNode, a: AnyTensor, b: AnyTensor) -> AnyTensor:
    def arranged(x: AnyTensor, side: str) -> AnyTensor:
        if x.rank < 2:
            return x
        order = list(range(x.rank))
        if node[f"transBatch{side}"]:  # the rows come first, before the batch
            order.insert(x.rank - 2, order.pop(0))
        if node[f"trans{side}"]:
            order[-2:] = order[-1], order[-2]
        return standard(node, "Transpose", x, perm=order)

    y = standard(node, "MatMul", arranged(a, "A"), arranged(b, "B"))
    return y if node["alpha"] == 1 else standard(node, "Mul", y, constant(node["alpha"], y.dtype))


@contrib("Gelu")
def _gelu(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    return standard(node, "Gelu", x)


@contrib("BiasGelu")
def _bias_gelu(node: OnnxNode, x: AnyTensor, bias: AnyTensor) -> AnyTensor:
    return standard(node, "Gelu", standard(node, "Add", x, bias))


@contrib("FastGelu")
def _fast_gelu(node: OnnxNode, x: AnyTensor, bias: AnyTensor | None = None) -> AnyTensor:
    return standard(node, "Gelu", standard(node, "Add", x, bias) if bias else x, approximate="tanh")


@contrib("QuickGelu", attributes={"alpha": 1.702})
def _quick_gelu(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    return standard(node, "Swish", x, alpha=node["alpha"])


@contrib("CDist", attributes={"metric": "sqeuclidean"})
def _cdist(node: OnnxNode, a: Value, b: Value) -> Value:
    fits = a.rank == b.rank == 2 and a.shape[1] == b.shape[1]
    ops.require(fits, f"{a.type} and {b.type} must be matrices with the same number of columns")
    squares = squared_distances(a, b)
    return (
        ops.scalar("sqrt", squares) if node.choice("metric", ("euclidean", "sqeuclidean")) == "euclidean" else squares
    )
