"""Seeded random networks, and short ways to plan and run a graph."""

from dataclasses import replace

import numpy as np

from aot import ops
from aot.compiler import compile_graph
from aot.harness.build import Build
from aot.harness.probes import model_of
from aot.harness.runners import load
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import arg, call, clamp
from aot.ir.window import Window
from aot.lowering import lower
from aot.options import Options
from aot.passes import prepare
from aot.targets import resolve_target


def program_of(graph, **options):
    options = Options(**options)
    target = resolve_target(options.target)
    return lower(model_of(prepare(graph, options, target)), options, target)


def plan_of(graph, **options):
    return compiled(graph, **options).plan


def compiled(graph, **options):
    options = Options(**options)
    return compile_graph(model_of(graph), options, resolve_target(options.target))


def inputs_for(graph, seed=0):
    random = np.random.default_rng(seed)
    draws = [
        random.integers(-128, 128, x.shape) if x.dtype == "int8" else random.normal(size=x.shape) for x in graph.inputs
    ]
    return [
        np.asarray(draw > 0 if x.dtype == bool else draw, x.dtype) for draw, x in zip(draws, graph.inputs, strict=True)
    ]


def run(graph, build=None, **options):
    """Unless a build is given, the C is not optimised, which is much quicker."""
    runner = load(compiled(graph, **options), build or Build(cflags="-O0"))
    return list(runner({f"x{k}": array for k, array in enumerate(inputs_for(graph))}).values())


def assert_agree(actual, expected):
    """Bit for bit for integers. Float kernels that take rows may sum in another order."""
    for got, wanted in zip(actual, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * np.abs(wanted).max(initial=1))
        else:
            np.testing.assert_array_equal(got, wanted)


class Layers:
    """Builds layers with seeded weights, in float32 or int8, whose results neither die out nor saturate."""

    def __init__(self, dtype="float32", seed=0):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def _weights(self, shape, reduction):
        if self.dtype == "int8":
            return constant(self.random.integers(-127, 128, shape), "int8")
        return constant(self.random.normal(size=shape) / reduction**0.5, "float32")

    def _bias(self, channels):
        return constant(self.random.integers(-3, 4, channels), "int32" if self.dtype == "int8" else "float32")

    def _finished(self, y, reduction, residual=None):
        result, extras = arg(0, y.dtype), []
        if self.dtype == "int8":
            multipliers = self.random.uniform(0.5, 1, y.shape[-1]) * 2**31 / reduction**0.5
            offsets = self.random.integers(0, 64, y.shape[-1])
            extras = [ops.with_rank(constant(numbers, "int32"), y.rank) for numbers in (multipliers, offsets)]
            result = (call("mulhi", result, arg(1, "int32")) + arg(2, "int32")) >> 5
        if residual:
            extras.append(residual)
            result += arg(len(extras), self.dtype).cast(y.dtype)
        epilogue = clamp(result, -128, 127).cast(self.dtype)
        return replace(y.node, inputs=(*y.node.inputs, *extras), epilogue=epilogue).output

    def conv(self, x, channels, windows, groups=1, residual=None):
        shape = (channels, *(window.size for window in windows), x.shape[-1] // groups)
        reduction, fill = np.prod(shape[1:]), self.pick(0, -128, 5) if self.dtype == "int8" else 0
        y = ops.conv(x, self._weights(shape, reduction), self._bias(channels), windows, groups, fill)
        return self._finished(y, reduction, residual)

    def same(self, x, channels, size=3, groups=1, residual=None):
        window = Window(size, before=size // 2, after=(size - 1) // 2)
        return self.conv(x, channels, [window] * (x.rank - 2), groups, residual)

    def dense(self, x, channels):
        weights = self._weights((x.shape[-1], channels), x.shape[-1])
        return self._finished(ops.matmul(x, weights, self._bias(channels)), x.shape[-1])

    def windows(self, x, pooling=False):
        windows = []
        for extent in x.shape[1:-1]:
            size, dilation = self.pick(1, 2, 3, 3, 5), self.pick(1, 1, 1, 2)
            stride = self.pick(1, 1, 1, 2, 3) if extent > 8 else 1
            pads = self.random.integers(0, size + (not pooling), 2).tolist()
            window = Window(size, stride, 1 if pooling else dilation, *pads)
            windows.append(window if window.outputs(extent) > 0 else Window())
        return windows

    def block(self, x):
        channels, width = self.pick(1, 3, 4, 8, 13, 16, 24), x.shape[-1]
        match self.pick("conv", "conv", "depthwise", "pool", "map", "residual", "add", "fire", "projection", "slice"):
            case "conv":
                groups = 2 if width % 2 == channels % 2 == 0 and self.pick(0, 0, 1) else 1
                return self.conv(x, channels, self.windows(x), groups)
            case "depthwise":
                return self.conv(x, width, self.windows(x), width)
            case "pool":
                return ops.pool(x, "max", self.windows(x, pooling=True))
            case "map":
                return ops.compute(lambda e, low: call("max", e, low), x, constant(-np.arange(width), self.dtype))
            case "residual":
                wide = self.same(x, 2 * channels, 1)
                return self.same(self.same(wide, 2 * channels, 3, 2 * channels), width, 1, residual=x)
            case "add":
                return ops.scalar("max", self.same(self.same(x, channels, self.pick(2, 3)), width), x)
            case "fire":
                return ops.concat([self.same(x, channels, 1), self.same(x, self.pick(2, 8))], x.rank - 1)
            case "projection":
                main = self.conv(x, channels, [Window(3, 2, 1, 1, 1)] * (x.rank - 2))
                shortcut = self.conv(x, channels, [Window(1, 2)] * (x.rank - 2))
                return self.same(main, channels, residual=shortcut)
        axis = self.pick(1, x.rank - 1)
        return ops.slice_axis(x, axis, x.shape[axis] // 4, None)


def random_network(seed, dtype):
    layers = Layers(dtype, seed)
    space = layers.pick((37,), (64,), (17, 5), (24, 9), (31, 12), (40, 3))
    values = [placeholder(dtype, (1, *space, layers.pick(1, 3, 8)))]
    for _ in range(layers.pick(2, 3, 4, 5)):
        values.append(layers.block(values[-1]))
    last = layers.conv(values[-1], 2, layers.windows(values[-1])) if layers.pick(0, 1, 1) else values[-1]
    tapped = [layers.pick(*values[1:])] if layers.pick(0, 0, 0, 1) else []
    return Graph((values[0],), (last, *tapped))


def bottleneck(dtype="float32", rows=32):
    """Narrow at both ends and wide between them, with a residual around it."""
    layers, x = Layers(dtype), placeholder(dtype, (1, rows, 8, 4))
    wide = layers.same(layers.same(x, 32, 1), 32, 3, groups=32)
    return Graph((x,), (layers.same(wide, 4, 1, residual=x),))


def stack(depth, dtype="float32", channels=8):
    """Layers of one size, each of which can overwrite its input."""
    layers = Layers(dtype)
    x = y = placeholder(dtype, (1, 24, 6, channels))
    for _ in range(depth):
        y = layers.same(y, channels)
    return Graph((x,), (y,))
