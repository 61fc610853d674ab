"""Arithmetic, comparisons and logic."""

from collections.abc import Callable, Iterable
from functools import partial, reduce

import numpy as np

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, literal, where
from aot.ir.types import BOOL, F64, I64, is_float

_SAME_NAME = (
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Cos Cosh Div Exp Expm1 Floor IsNaN Log Log1p Mul Neg Not Or "
    "Round Sigmoid Sign Sin Sinh Sqrt Sub Tan Tanh Where Xor"
)
_SCALARS = {
    **{name: name.lower() for name in _SAME_NAME.split()},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Not", "Or", "Xor")},
    **{"Equal": "eq", "Less": "lt", "LessOrEqual": "le"},
}
_FORMULAS: dict[str, Callable[..., Expr]] = {
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "Reciprocal": lambda x: 1 / x,
    "Erf": lambda x: call("erf", x if is_float(x.dtype) else x.cast(F64)).cast(x.dtype),
}
_VARIADIC = {"Sum": "add", "Max": "max", "Min": "min"}

ELEMENTWISE = (*_SCALARS, *_FORMULAS, *_VARIADIC, "Mean", "Pow", "Mod", "BitShift", "IsInf", "Cast")


@operator(*_SCALARS)
def _scalar(node: OnnxNode, *operands: Value) -> Value:
    return ops.scalar(_SCALARS[node.op_type], *operands)


@operator(*_FORMULAS)
def _formula(node: OnnxNode, *operands: Value) -> Value:
    return ops.compute(_FORMULAS[node.op_type], *operands)


def _combined(op: str, operands: Iterable[Value]) -> Value:
    return reduce(partial(ops.scalar, op), operands)


@operator(*_VARIADIC)
def _variadic(node: OnnxNode, *operands: Value) -> Value:
    if node.op_type == "Sum" and len(operands) > 2:
        return ops.cast(_combined("add", map(widened, operands)), operands[0].dtype)
    return _combined(_VARIADIC[node.op_type], operands)


@operator("Mean")
def _mean(node: OnnxNode, *operands: Value) -> Value:
    total = _combined("add", map(widened, operands))
    return ops.compute(lambda x: (x / len(operands)).cast(operands[0].dtype), total)


_POWERS: dict[float, Callable[[Expr], Expr]] = {
    -1: lambda x: 1 / x,
    # Unlike a square root, the power is +0 at -0 and infinite at -infinity.
    0.5: lambda x: where(call("eq", x, -np.inf), literal(np.inf, x.dtype), call("abs", call("sqrt", x))),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}


@operator("Pow")
def _pow(node: OnnxNode, x: Value, y: Value) -> Value:
    exponent = node.known(y) if y.size == 1 and is_float(x.dtype) else None
    if exponent is not None and float(exponent.flat[0]) in _POWERS:
        power = ops.compute(_POWERS[float(exponent.flat[0])], widened(x))
        return ops.with_rank(ops.cast(power, x.dtype), max(x.rank, y.rank))
    if x.dtype == y.dtype:
        working = x.dtype
    elif is_float(x.dtype):
        working = widened(x).dtype
    else:
        working = F64 if is_float(y.dtype) else I64
    return ops.compute(lambda a, b: call("pow", a.cast(working), b.cast(working)).cast(x.dtype), x, y)


@operator("Mod")
def _mod(node: OnnxNode, a: Value, b: Value) -> Value:
    return ops.scalar("fmod" if node["fmod"] else "mod", a, b)


@operator("BitShift")
def _bit_shift(node: OnnxNode, x: Value, amount: Value) -> Value:
    return ops.scalar("shl" if node.choice("direction", ("LEFT", "RIGHT")) == "LEFT" else "shr", x, amount)


@operator("IsInf")
def _is_inf(node: OnnxNode, x: Value) -> Value:
    def detect(element: Expr) -> Expr:
        signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if node[name]]
        tests = [call("eq", element, sign * np.inf) for sign in signs]
        return reduce(lambda a, b: a | b, tests) if tests else literal(False, BOOL)

    return ops.compute(detect, widened(x))


@operator("Clip")
def _clip(node: OnnxNode, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if node.opset < 11:
        return ops.compute(lambda element: call("min", call("max", element, node["min"]), node["max"]), x)
    for op, bound, sign in (("max", low, -1), ("min", high, 1)):
        if bound is None and is_float(x.dtype):  # the default is the last finite value, so infinities are clipped
            bound = constant(np.nextafter(np.array(sign * np.inf, x.dtype), np.zeros((), x.dtype)))
        x = ops.scalar(op, x, ops.reshape(bound, ())) if bound else x
    return x
