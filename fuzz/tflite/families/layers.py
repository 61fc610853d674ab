"""Convolutions and matrix products, with weights in each form that files have them."""

import math
from dataclasses import replace

import numpy as np

from fuzz.tflite.builder import FLOAT, INT8, INT16, LITERT, MICRO, UINT8, step
from fuzz.tflite.writer import Table, Tensor

EVERY = (FLOAT, INT8, INT16)


def _nibbles(numbers):
    low, high = np.resize(numbers.reshape(-1) & 15, (numbers.size + 1) // 2 * 2).reshape(-1, 2).T
    return (low | high << 4).astype(np.uint8)


def sparse(tensor, block):
    """Compressed along the last axis, in blocks of this many elements."""
    *outer, last = tensor.shape
    blocks = tensor.data.reshape(-1, last // block, block)
    kept = blocks.any(axis=2)

    def level(size):
        return Table("DimensionMetadata", {"dense_size": size})

    fields = {"format": 1, "array_segments_type": 1, "array_indices_type": 2}
    fields["array_segments"] = Table("Int32Vector", {"values": (0, *np.cumsum(kept.sum(axis=1)))})
    fields["array_indices"] = Table("Uint16Vector", {"values": kept.nonzero()[1].astype(np.uint16)})
    levels = [*map(level, outer), Table("DimensionMetadata", fields), *([level(block)] if block > 1 else [])]
    sparsity = {"traversal_order": tuple(range(len(levels))), "dim_metadata": levels}
    return replace(tensor, data=blocks[kept], sparsity=sparsity | {"block_map": (len(outer),) if block > 1 else None})


def float_weights(b, shape, depth):
    weights = b.constant(b.random.normal(0, depth**-0.5, shape), FLOAT)
    form = b.choice(("plain", "half", "sparse")) if b.interpreter == LITERT else "plain"
    if form == "half":
        return b.add("DEQUANTIZE", [b.constant(weights.data, "float16")], b.like(weights), last=True)
    if form == "sparse":
        weights.data[b.random.random(shape) < 0.6] = 0
        weights.data.flat[0] = 1
        return b.add("DENSIFY", [sparse(weights, 2 - shape[-1] % 2)], b.like(weights), last=True)
    return weights


def integer_weights(b, shape, depth, axis=None, type_name=INT8):
    """With a scale for each position on `axis`, of which some may be dead."""
    most = 7 if type_name == "int4" else np.iinfo(type_name).max
    numbers = b.random.integers(-most, most, shape, endpoint=True)
    scales = b.random.uniform(0.5, 2, () if axis is None else shape[axis]) / (most * math.sqrt(depth))
    if axis is not None and b.chance(0.3):
        scales[b.random.random(scales.shape) < 0.3] *= 1e-5
    data = _nibbles(numbers) if type_name == "int4" else numbers.astype(type_name)
    return Tensor(type_name, tuple(shape), scales, 0, data, axis or 0)


def parameters(b, x, shape, depth, axis, *, narrow=False, biases=("int32", "int64"), needs_bias=False):
    """The weights and the bias of a layer."""
    channels = shape[axis]
    skips_bias = b.interpreter == MICRO and not needs_bias and b.chance(0.15)
    if b.is_float:
        return float_weights(b, shape, depth), None if skips_bias else b.filled(Tensor(FLOAT, (channels,)))
    if b.type == UINT8:
        weights = b.filled(Tensor(UINT8, shape, b.random.uniform(0.5, 2) / 128 / depth**0.5, b.between(90, 160)))
    else:
        is_per_channel = len(shape) > 2 or (b.type == INT8 and b.chance())
        narrow &= len(shape) > 2 or not is_per_channel
        type_name = "int4" if narrow and b.type == INT8 and b.interpreter == MICRO and b.chance(0.15) else INT8
        weights = integer_weights(b, shape, depth, axis if is_per_channel else None, type_name)
    bias_type, spread = b.choice(biases) if b.type == INT16 else "int32", 3e6 if b.type == INT16 else 1e4
    numbers = (b.random.normal(0, spread, channels) * (0.05 if weights.type == "int4" else 1)).astype(bias_type)
    bias = Tensor(bias_type, (channels,), np.float32(x.scale) * np.float32(weights.scale), 0, numbers)
    return weights, None if skips_bias else bias


def window(b, x, *, dilates=True):
    """The kernel's size, the output's rows and columns, and the options."""
    options, kernel, space = {"padding": b.choice((0, 1))}, [], []
    for axis, size in zip("dhw"[5 - len(x.shape) :], x.shape[1:], strict=False):
        taps, stride, dilation = b.choice((1, 1, 2, 3, 3, 5)), b.choice((1, 1, 2, 3)), 1 + (dilates and b.chance(0.2))
        taps = min(taps, (size - 1) // dilation + 1) if options["padding"] else taps
        kernel.append(taps)
        space.append(-(-(size - (taps - 1) * dilation * options["padding"]) // stride))
        options |= {f"stride_{axis}": stride} | ({f"dilation_{axis}_factor": dilation} if dilates else {})
    return kernel, space, options | b.activation()


@step(EVERY, (FLOAT, INT8, UINT8), weight=4)
def conv(b):
    x = b.take(4)
    kernel, space, options = window(b, x)
    groups = 2 if x.shape[3] % 2 == 0 and b.type != UINT8 and b.chance(0.15) else 1
    shape = (groups * b.choice((1, 2, 4, 7, 8, 16)), *kernel, x.shape[3] // groups)
    operands = parameters(b, x, shape, math.prod(shape[1:]), 0, narrow=True)
    return b.add("CONV_2D", [x, *operands], b.tensor((x.shape[0], *space, shape[0]), b.reach(x)), options)


@step(EVERY, (FLOAT, INT8, UINT8), weight=3)
def depthwise(b):
    x, multiplier = b.take(4), b.choice((1, 1, 1, 2, 3))
    kernel, space, options = window(b, x)
    shape = (1, *kernel, x.shape[3] * multiplier)
    operands = parameters(b, x, shape, math.prod(kernel), 3, narrow=True, biases=("int64",), needs_bias=True)
    y = b.tensor((x.shape[0], *space, shape[3]), b.reach(x))
    return b.add("DEPTHWISE_CONV_2D", [x, *operands], y, options | {"depth_multiplier": multiplier})


@step(litert=(FLOAT,), weight=0.5)
def conv_3d(b):
    x = b.given(b.tensor((1, *b.shape(3), 2)))
    kernel, space, options = window(b, x)
    operands = float_weights(b, (*kernel, 2, 3), 2 * math.prod(kernel)), b.filled(b.tensor((3,)))
    return b.add("CONV_3D", [x, *operands], b.tensor((1, *space, 3)), options)


@step(EVERY, (FLOAT,), weight=3)
def fully_connected(b):
    x = b.take() if b.chance(0.9) else b.given(b.tensor((1, 1500)))
    keeps, channels = b.chance(0.3), b.choice((1, 3, 8, 10, 17))
    depth = x.shape[-1] if keeps or b.chance() else math.prod(x.shape)
    shape = (*x.shape[:-1], channels) if keeps else (math.prod(x.shape) // depth, channels)
    operands = parameters(b, x, (channels, depth), depth, 0, narrow=True)
    options = b.activation() | {"keep_num_dims": keeps}
    return b.add("FULLY_CONNECTED", [x, *operands], b.tensor(shape, b.reach(x)), options)


@step(litert=(FLOAT,))
def dynamic_range(b):
    x = b.take(2)
    operands = integer_weights(b, (5, x.shape[1]), x.shape[1]), b.filled(b.tensor((5,)))
    y = b.add("FULLY_CONNECTED", [x, *operands], b.tensor((x.shape[0], 5)), {"keep_num_dims": False}, last=True)
    b.allowed[y] = 0.05
    return y


@step(EVERY, (FLOAT,), weight=2)
def batch_matmul(b):
    x, columns = b.take(b.between(2, 4)), b.choice((1, 3, 8))
    options = {"adj_x": b.chance(0.3), "adj_y": b.chance()}
    rows, depth = x.shape[-2:][:: -1 if options["adj_x"] else 1]
    batch = x.shape[:-2] if b.chance() else (1,) * (len(x.shape) - 2)
    other = b.tensor((*batch, *(depth, columns)[:: -1 if options["adj_y"] else 1]), depth**-0.5)
    other = b.given(other) if b.chance() else b.filled(replace(other, zero_point=other.zero_point * b.chance()))
    return b.add("BATCH_MATMUL", [x, other], b.tensor((*x.shape[:-2], rows, columns), b.reach(x)), options)


@step(EVERY, (FLOAT,), weight=2)
def transpose_conv(b):
    x, padding = b.take(4), b.choice((0, 1))
    kernel, strides = [b.between(1, 4), b.between(1, 4)], [b.between(1, 3), b.between(1, 3)]
    axes = zip(x.shape[1:], kernel, strides, strict=False)
    space = [(size - 1) * stride + (taps if padding else 1) + b.between(0, stride - 1) for size, taps, stride in axes]
    shape = (x.shape[0], *space, b.choice((1, 3, 4, 8)))
    weights, bias = parameters(b, x, (shape[3], *kernel, x.shape[3]), x.shape[3] * 2, 0, biases=("int64",))
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]} | b.activation()
    inputs = [b.constant(shape), weights, x, *([bias] if bias else [])]
    return b.add("TRANSPOSE_CONV", inputs, b.tensor(shape, b.reach(x)), options)
