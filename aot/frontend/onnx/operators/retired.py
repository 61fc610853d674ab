"""Operators that ONNX had on trial until opset 10, and that early converters from Caffe and Core ML wrote."""

from aot import ops
from aot.frontend.onnx.contrib import contrib
from aot.frontend.onnx.operators.activations import softplus
from aot.frontend.onnx.registry import OnnxNode
from aot.ir import Value, constant
from aot.ir.expr import call


@contrib("Affine", domain="", attributes={"alpha": 1.0, "beta": 0.0})
def _affine(node: OnnxNode, x: Value) -> Value:
    return ops.compute(lambda element: element * node["alpha"] + node["beta"], x)


@contrib("ScaledTanh", domain="", attributes={"alpha": float, "beta": float})
def _scaled_tanh(node: OnnxNode, x: Value) -> Value:
    return ops.compute(lambda element: call("tanh", element * node["beta"]) * node["alpha"], x)


@contrib("ParametricSoftplus", domain="", attributes={"alpha": float, "beta": float})
def _parametric_softplus(node: OnnxNode, x: Value) -> Value:
    return ops.compute(lambda element: softplus(element * node["beta"]) * node["alpha"], x)


@contrib("ImageScaler", domain="", attributes={"scale": 1.0, "bias": list[float]})
def _image_scaler(node: OnnxNode, x: Value) -> Value:
    ops.require(x.rank == 4, f"{x.type} is not a batch of images")
    bias = node.get("bias") or [0.0] * x.shape[1]
    ops.require(len(bias) == x.shape[1], f"{len(bias)} biases do not fit the channels of {x.type}")
    offsets = ops.reshape(constant(bias, x.dtype), (len(bias), 1, 1))
    return ops.compute(lambda element, offset: element * node["scale"] + offset, x, offsets)


@contrib("Crop", domain="", attributes={"border": list[int], "scale": list[int]})
def _crop(node: OnnxNode, x: Value) -> Value:
    """`scale` is the height and the width of the result, in place of the bottom and right borders."""
    ops.require(x.rank == 4, f"{x.type} is not a batch of images")
    ops.require(len(node["border"]) == 4, f"border is {node['border']}, and must be left, top, right and bottom")
    left, top, right, bottom = node["border"]
    sizes = node.get("scale") or [x.shape[2] - top - bottom, x.shape[3] - left - right]
    ops.require(len(sizes) == 2, f"scale is {sizes}, and must be a height and a width")
    for axis, start, size in zip((2, 3), (top, left), sizes, strict=True):
        ops.require(0 <= start <= start + size <= x.shape[axis], f"the crop does not lie inside {x.type}")
        x = ops.slice_axis(x, axis, start, start + size)
    return x
