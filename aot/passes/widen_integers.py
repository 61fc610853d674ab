"""Restates integer layers in the form that the target's dot products take."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aot import ops
from aot.intervals import channel_sums
from aot.ir import Graph, Node, Value, constant
from aot.ir.expr import Expr, arg, call
from aot.ir.strided import Strided
from aot.ir.types import F32, I8, I16, I32, U8
from aot.ir.window import Window, image_padding, unpadded
from aot.options import Options
from aot.passes.rewrite import Uses, rewrite
from aot.passes.store_padding import fill_of
from aot.rounding import ceil_div
from aot.targets import Target
from aot.targets.target import DotProduct

_WHOLE = np.float32(1.5 * 2**23)
"""Floats within 2^22 of this one are the whole numbers, and so their bits count as integers do."""
_MOST_TAPS_IN_FLOAT = 2**22 // (255 * 128)


def widen_integers(graph: Graph, options: Options, target: Target) -> Graph:
    if not (dot := target.dot):
        return graph

    def rule(node: ops.Product, uses: Uses) -> Value | None:
        x, w, bias = node.inputs[:3]
        if w.data is None or bias.data is None or x.dtype not in (I8, I16) or (w.dtype, bias.dtype) != (I8, I32):
            return None
        is_depthwise = isinstance(node, ops.Conv) and 1 < node.groups == x.shape[-1] == node.output.shape[-1]
        if x.dtype == I16:
            return None if is_depthwise or options.optimize == "ram" else _in_whole_steps(node, 2, padding=True).output
        if isinstance(node, ops.Conv) and is_depthwise:
            cached = options.optimize == "speed" and 4 * x.size <= (target.cache or 0) / 4
            return _in_floats(node, uses) if cached and node.depth <= _MOST_TAPS_IN_FLOAT else None
        return _for_dot_products(node, uses, dot, padding=options.optimize != "ram").output

    return rewrite(graph, rule, ops.Product)


def _for_dot_products(node: ops.Product, uses: Uses, dot: DotProduct, *, padding: bool) -> Node:
    """Inputs become int16 for products of pairs, and uint8 for VNNI. `padding` allows a padded copy of them."""
    x, w, bias, *extras = node.inputs
    assert w.data is not None and bias.data is not None
    fill = fill_of(node)
    is_unsigned = dot.quads == U8.name
    if not dot.quads or (not padding and fill != (-128 if is_unsigned else 0)):
        depth, shift = 2, -fill
        x = _converted(x, uses, lambda e: e.cast(I16) - fill if fill else e.cast(I16))
    elif is_unsigned:
        depth, shift = 4, 128
        x = _converted(x, uses, lambda e: (e.cast(I32) + 128).cast(U8))
    else:
        depth, shift = 4, 0
    if isinstance(node, ops.MatMul) and shift and w.size > w.shape[-2] * w.shape[-1]:
        return node  # one bias cannot make up for several matrices
    totals = channel_sums(node, w.data)[0]
    bias = constant((bias.data.astype(np.int64) - shift * totals).astype(I32))
    inputs = (x, w, bias, *extras)
    node = replace(node, inputs=inputs, fill=fill + shift) if isinstance(node, ops.Conv) else ops.rebuild(node, inputs)
    return _in_whole_steps(node, depth, padding=padding)


def _in_whole_steps(node: ops.Product, depth: int, *, padding: bool) -> Node:
    """With channels for whole dot products of `depth` inputs, and with any padding that is not zero stored."""
    channels = node.inputs[1].shape[-1 if isinstance(node, ops.Conv) else -2]
    if channels % depth and node.groups == 1:
        if isinstance(node, ops.Conv) and padding and node.windows[-1].size == node.windows[-1].reach > 1:
            return _with_long_pixels(node, depth)
        node = _with_more_channels(node, -channels % depth)
    return node.with_pad_apart(node.fill) if isinstance(node, ops.Conv) and fill_of(node) else node


def _in_floats(node: ops.Conv, uses: Uses) -> Value:
    """A depthwise layer has no dot product to gain from, and a float multiply-add is one exact instruction."""
    x, w, bias, *extras = node.inputs
    assert w.data is not None and bias.data is not None
    fill = fill_of(node)
    x = _converted(x, uses, lambda e: (e.cast(I32) - fill if fill else e).cast(F32))
    rest = bias.data + fill * channel_sums(node, w.data)[0] - int(_WHOLE.view(I32))
    total = call("bitcast", arg(0, F32), dtype=I32) + arg(len(extras) + 1, I32)
    others = [arg(position, value.dtype) for position, value in enumerate(extras, 1)]
    epilogue = total if node.epilogue is None else node.epilogue.substitute([total, *others])
    operands = [x, constant(w.data, F32), constant(np.full(bias.shape, _WHOLE)), *extras]
    operands.append(constant(rest.astype(I32).reshape((1,) * (x.rank - 1) + bias.shape)))
    return replace(node, inputs=tuple(operands), fill=0, epilogue=epilogue).output


def _converted(x: Value, uses: Uses, convert: Callable[[Expr], Expr]) -> Value:
    """Where nothing else reads `x`, its producer converts it."""
    source = x.node
    if uses[x] == 1 and isinstance(source, ops.Map | ops.WithEpilogue):
        with ops.standing_for(source.origin):
            if isinstance(source, ops.Map):
                return replace(source, expr=convert(source.expr)).output
            plain = arg(0, x.dtype) if source.epilogue is None else source.epilogue
            return replace(source, epilogue=convert(plain)).output
    return ops.compute(convert, x)


def _with_more_channels(node: ops.Product, more: int) -> ops.Product:
    x, w, *rest = node.inputs
    assert w.data is not None
    amounts = [(0, 0)] * w.rank
    amounts[-1 if isinstance(node, ops.Conv) else -2] = (0, more)
    return ops.rebuild(
        node, [ops.pad(x, [*[(0, 0)] * (x.rank - 1), (0, more)]), constant(np.pad(w.data, amounts)), *rest]
    )


def _with_long_pixels(node: ops.Conv, depth: int) -> Node:
    """Takes a row of taps as the channels of one pixel, so that few channels still fill a dot product."""
    x, w, *rest = node.inputs
    assert w.data is not None
    (*windows, last), channels = node.windows, w.shape[-1]
    length = last.size * channels
    more = -length % depth
    amounts = image_padding(node.windows)
    amounts[-2] = (last.before, last.after + ceil_div(more, channels))
    image = ops.pad(x, amounts, node.fill) if np.any(amounts) else x
    strides = Strided.dense(image.shape).strides
    pixels = Strided(
        (*image.shape[:-2], node.output.shape[-2], length + more), (*strides[:-2], last.stride * channels, 1)
    )
    weights = np.pad(w.data.reshape(*w.shape[:-2], 1, length), [*[(0, 0)] * (w.rank - 1), (0, more)])
    new_windows = (*unpadded(windows), Window())
    return replace(node, inputs=(ops.view(image, pixels), constant(weights), *rest), windows=new_windows, fill=0)
