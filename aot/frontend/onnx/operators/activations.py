"""Activation functions, as formulas that the recurrent operators also use."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import F64, is_float

Attributes = Mapping[str, Any]


def softplus(x: Expr) -> Expr:
    return call("max", x, 0) + call("log1p", call("exp", -call("abs", x)))


def _gelu(x: Expr, attrs: Attributes) -> Expr:
    if attrs["approximate"] == "tanh":
        return x * 0.5 * (call("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (call("erf", x * math.sqrt(0.5)) + 1)


def _shrink(x: Expr, attrs: Attributes) -> Expr:
    real, bias, threshold = x if is_float(x.dtype) else x.cast(F64), attrs["bias"], attrs["lambd"]
    return where(real < -threshold, real + bias, where(real > threshold, real - bias, 0)).cast(x.dtype)


ACTIVATIONS: dict[str, Callable[[Expr, Attributes], Expr]] = {
    "Relu": lambda x, _: call("max", x, 0),
    "LeakyRelu": lambda x, a: where(x < 0, x * a["alpha"], x),
    "ThresholdedRelu": lambda x, a: where(x > a["alpha"], x, 0),
    "Elu": lambda x, a: where(x < 0, call("expm1", x) * a["alpha"], x),
    "Selu": lambda x, a: where(x > 0, x, call("expm1", x) * a["alpha"]) * a["gamma"],
    "Celu": lambda x, a: where(x < 0, call("expm1", x / a["alpha"]) * a["alpha"], x),
    "HardSigmoid": lambda x, a: clamp(x * a["alpha"] + a["beta"], 0, 1),
    "HardSwish": lambda x, _: x * clamp(x * (1 / 6) + 0.5, 0, 1),
    "Softplus": lambda x, _: softplus(x),
    "Softsign": lambda x, _: x / (call("abs", x) + 1),
    "Mish": lambda x, _: x * call("tanh", softplus(x)),
    "Swish": lambda x, a: x * call("sigmoid", x if a["alpha"] == 1 else x * a["alpha"]),
    "Gelu": _gelu,
    "Shrink": _shrink,
}


@operator(*ACTIVATIONS)
def _activation(node: OnnxNode, x: Value) -> Value:
    if node.op_type == "Gelu":
        node.choice("approximate", ("none", "tanh"))
    return ops.cast(ops.compute(lambda element: ACTIVATIONS[node.op_type](element, node.attrs), widened(x)), x.dtype)


@operator("PRelu")
def _prelu(node: OnnxNode, x: Value, slope: Value) -> Value:
    return ops.compute(lambda element, factor: where(element < 0, element * factor, element), x, slope)
