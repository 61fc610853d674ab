"""Layers, whose epilogues may read the layer's own input, and chains of them that can roll."""

from dataclasses import replace

from aot import ops
from aot.ir import constant
from aot.ir.expr import arg
from aot.ir.types import I8, I16, I32, integer_range, is_float
from aot.ir.window import Window
from aot.ops.requantize import requantize
from fuzz.builder import need
from fuzz.primitives.formulas import formula


def _weights(scope, shape, depth):
    if is_float(scope.dtype):
        return constant(scope.constant(shape).data / depth**0.5, scope.dtype)
    return scope.constant(shape, I8 if scope.dtype.itemsize < 4 else scope.dtype)


def _bias(scope, channels):
    if is_float(scope.dtype) or scope.dtype.itemsize > 4:
        return scope.constant([channels])
    bias = scope.constant([channels], I16)
    return ops.cast(bias, I32) if scope.chance(0.1) else constant(bias.data, I32)


def _with_epilogue(scope, y):
    """Brings the result back to the scope's type."""
    node, result, extras = y.node, arg(0, y.dtype), []
    if y.dtype == I32 and scope.dtype.itemsize < 4 and scope.chance(0.75):
        low, high = integer_range(scope.dtype)
        multiplier, zero_point = scope.integer(2**30, 2**31 - 1), scope.integer(max(low, -20), 20)
        result = requantize(result, multiplier, right=scope.integer(6, 9), zero_point=zero_point, low=low, high=high)
    result = result.cast(scope.dtype)
    if scope.chance(0.5):
        fitting = [x for x in (*node.inputs[:1] * 2, scope.value()) if x.shape == y.shape]
        extras = [scope.choice(fitting) for _ in range(scope.integer(1, 2))] if fitting else []
        extras = [_seen_otherwise(scope, x) if scope.chance(0.25) else x for x in extras]
        result = formula(scope, result, *(arg(k, x.dtype) for k, x in enumerate(extras, 1)))
    return replace(node, inputs=(*node.inputs, *extras), epilogue=result).output


def _seen_otherwise(scope, x):
    """So that an element of the result needs one that lies elsewhere."""
    return ops.slice_axis(x, scope.axis(), *scope.choice(((None, None, -1), (0, 1), (-1, None))))


def _windows(scope, x, stride=1):
    """With a stride of 1, they keep the size."""
    need(x.rank > 2)
    windows = [Window(scope.choice((1, 2, 3, 3, 3, 5)), stride, scope.choice((1, 1, 1, 2))) for _ in x.shape[1:-1]]
    befores = [scope.choice((w.reach // 2, w.reach // 2, 0, w.reach - 1)) for w in windows]
    return [replace(w, before=before, after=w.reach - 1 - before) for w, before in zip(windows, befores, strict=True)]


def _conv(scope, x, channels, windows, groups=1):
    shape = (channels, *(window.size for window in windows), x.shape[-1] // groups)
    weights = _weights(scope, shape, x.shape[-1] // groups * len(windows) * windows[0].size)
    fill = scope.integer(0, 9) if scope.dtype.itemsize < 4 else 0
    return _with_epilogue(scope, ops.conv(x, weights, _bias(scope, channels), windows, groups, fill))


def _pointwise(scope, x, channels):
    need(x.rank > 1)
    if x.rank > 2 and scope.chance(0.7):
        return _conv(scope, x, channels, [Window()] * (x.rank - 2))
    weights = _weights(scope, (x.shape[-1], channels), x.shape[-1])
    if scope.chance(0.2):
        weights = constant(weights.data * (scope.random.random((x.shape[-1], 1)) < 0.2))
    return _with_epilogue(scope, ops.matmul(x, weights, _bias(scope, channels)))


def dense(scope, x):
    return _pointwise(scope, x, x.shape[-1])


def conv(scope, x):
    return _conv(scope, x, x.shape[-1], _windows(scope, x))


def depthwise(scope, x, stride=1):
    return _conv(scope, x, x.shape[-1], _windows(scope, x, stride), groups=x.shape[-1])


def pool(scope, x, stride=1):
    return _with_epilogue(scope, ops.pool(x, scope.choice(("max", "add")), _windows(scope, x, stride)))


def product(scope, x):
    """Of two computed tensors, which may be the same."""
    need(x.rank > 1 and x.shape[-2] >= x.shape[-1] and scope.dtype.itemsize != 2)
    return _with_epilogue(scope, ops.matmul(x, ops.slice_axis(scope.value(), x.rank - 2, 0, x.shape[-1])))


def bottleneck(scope, x):
    """What lies between its ends is larger than they are, so that a plan for less RAM rolls it."""
    y = _pointwise(scope, x, x.shape[-1] * scope.integer(2, 4))
    for _ in range(scope.integer(1, 2)):
        y = scope.choice((depthwise, depthwise, pool))(scope, y, scope.choice((1, 1, 1, 2)))
    y = _pointwise(scope, y, x.shape[-1])
    return y if y.shape == x.shape else ops.pad(y, [(0, a - b) for a, b in zip(x.shape, y.shape, strict=True)])


STEPS = {dense: 1.5, conv: 1.5, depthwise: 1.5, pool: 1, product: 0.7, bottleneck: 2}
