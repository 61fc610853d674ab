"""Seeded random layers, many to a graph, and their comparison with the reference on a target."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from aot import ops, reference
from aot.compiler import compile_graph
from aot.harness.build import Build
from aot.harness.probes import model_of
from aot.harness.runners import load
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import Table, arg, call, clamp, lookup
from aot.ir.types import F32, I8, I16, I32, U8
from aot.ir.window import Window
from aot.lowering import selector
from aot.lowering.drivers import gemm
from aot.lowering.drivers.register_tiles import GENERAL
from aot.lowering.program import Candidate
from aot.ops.requantize import Rounding, requantize
from aot.options import Options
from aot.targets import resolve_target

INT16 = (-32768, 32767)


class Layers:
    def __init__(self, seed, dtype=I8, has_biases=True):
        self.random, self.dtype, self.inputs, self.data = np.random.default_rng(seed), dtype, [], []
        self.has_biases = has_biases

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def values(self, shape):
        """Floats are small whole numbers, so that their sums are exact in any order."""
        most = {I8: 128, I16: 9000, F32: 5}[self.dtype]
        return self.random.integers(-most, most, shape).astype(self.dtype)

    def weights(self, shape):
        if self.dtype == F32:
            return self.values(shape)
        return self.random.integers(*self.pick((-127, 128), (-127, 128), (-128, 128), (-8, 8)), shape).astype(I8)

    def input(self, shape):
        return self.given(self.values(shape))

    def given(self, data):
        self.inputs.append(placeholder(data.dtype, data.shape))
        self.data.append(data)
        return self.inputs[-1]

    def source(self, shape):
        """At times some of the channels of a wider input."""
        more = self.pick(0, 0, 0, 3)
        wide = self.input((*shape[:-1], shape[-1] + more))
        return ops.slice_axis(wide, len(shape) - 1, 1, shape[-1] + 1) if more else wide

    def window(self, inputs):
        size = self.pick(1, 1, 2, 3, 3, 3, 4, 5)
        window = Window(
            size, self.pick(1, 1, 1, 2, 3), self.pick(1, 1, 1, 2), *self.pick((0, 0), (1, 1), (0, 1), (3, 2))
        )
        return window if window.outputs(inputs) > 0 else self.window(inputs)

    def bias(self, channels):
        if not self.has_biases:
            return constant(np.zeros(channels, F32 if self.dtype == F32 else I32))
        if self.dtype == F32:
            return constant(self.values(channels))
        return constant(self.random.integers(-9000, 9000, channels).astype(I32))

    def conv(self, x, outputs, groups=1, windows=None):
        windows = windows or [self.window(size) for size in x.shape[1:-1]]
        shape = (outputs, *(window.size for window in windows), x.shape[-1] // groups)
        fill = self.pick(-128, 0, 83, -3) if self.dtype != F32 else 0
        weights = constant(self.weights(shape))
        return ops.conv(x, weights, self.bias(outputs), windows, groups, fill)

    def layer(self):
        kind = self.pick(
            "conv", "conv", "pointwise", "depthwise", "depthwise", "groups", "matmul", "vector", "pool", "3x3"
        )
        channels, outputs = self.pick(1, 3, 4, 8, 10, 16, 20, 32, 37, 140), self.pick(1, 2, 3, 4, 6, 8, 13, 16, 24)
        space = [int(size) for size in self.random.integers(1, 13, self.pick(1, 2, 2, 2))]
        space = self.pick(*[space] * 12, [3, 2, 4])
        shape = (self.pick(1, 1, 1, 2), *space)
        if kind in ("matmul", "vector"):
            depth, batch = self.pick(channels, 64, 301, 640), self.pick((), (), (2,))
            x = self.source((*batch, 1 if kind == "vector" else space[0], depth))
            weights = self.weights((*batch, depth, outputs))
            return ops.matmul(x, self.pick(constant, constant, self.given)(weights), self.bias(outputs))
        if kind == "3x3":
            x = self.source((1, self.pick(2, 4, 10), self.pick(4, 6, 8, 12), self.pick(8, 10, 32, 140)))
            return self.conv(x, self.pick(8, 13), windows=[Window(3, 1, 1, *self.pick((1, 1), (0, 2), (2, 2)))] * 2)
        if kind == "groups":
            return self.conv(self.source((*shape, 3 * min(channels, 16))), 3 * outputs, 3)
        x = self.source((*shape, channels))
        if kind == "pool":
            return ops.pool(x, self.pick("max", "add"), [Window(min(size, 3), 2, 1, size > 2, 0) for size in space])
        if kind == "depthwise":
            return self.conv(x, channels, channels)
        return self.conv(x, outputs, windows=[Window(1, self.pick(1, 1, 2))] * len(space) * (kind == "pointwise"))

    def requantized(self, sums, kind="plain", residual=None):
        """Scaled so that most results are not saturated."""
        node, extras = sums.node, []

        def extra(value):
            extras.append(value)
            return arg(len(extras), value.dtype)

        def per_channel(low, high):
            shape = (*[1] * (sums.rank - 1), sums.shape[-1])
            return extra(constant(self.random.integers(low, high, shape).astype(I32)))

        if self.dtype == F32:
            result = arg(0, F32) + extra(residual or self.input(sums.shape)) if kind == "residual" else arg(0, F32)
            result = call("max", result, 0) if kind == "relu" else clamp(result, -3 * (kind == "plain"), 6)
            return replace(node, inputs=(*node.inputs, *extras), epilogue=result).output
        left, depth = 9 * (kind == "left"), node.inputs[1].size // sums.shape[-1]
        shift = 5 + depth.bit_length() // 2 + left
        left, shift = (0, shift + 6) if self.dtype == I16 else (left, shift)
        is_per_channel, rounding = self.pick(False, True, True), self.pick(*Rounding)
        multiplier = per_channel(2**30, 2**31) if is_per_channel else self.pick(1518500249, 2**30)
        if rounding is Rounding.TWICE:
            shift = per_channel(shift - 1, shift + 3) if is_per_channel else shift
        if kind == "shallow":  # so that ties and results near zero are common
            shift = per_channel(self.pick(0, 1), 3) if rounding is Rounding.TWICE else 1
        zero_point = per_channel(-9, 9) if kind == "zero points" else self.pick(-128, -20, 0, 7)
        low, high = {"relu": (0, 127), "relu6": (-100, 41), "int16": INT16, "shallow": INT16}.get(kind, (-128, 127))
        result = requantize(
            arg(0, I32),
            multiplier,
            left=left,
            right=shift,
            zero_point=zero_point,
            low=low,
            high=high,
            rounding=rounding,
        ).cast(I16 if high > 127 else I8)
        if kind == "residual":
            other = extra(residual or self.input(sums.shape)).cast(I32)
            result = clamp((result.cast(I32) * 1621615 + other * 1289131 - 7697669) >> 21, -128, 127).cast(I8)
        elif kind == "table":
            result = lookup(Table(self.random.bytes(256), I8), result.cast(I32) + 128)
        elif kind == "uint8":
            result = (result ^ -128).cast(U8)
        elif kind == "float":
            result = (arg(0, I32) + result.cast(I32)).cast(F32)
        return replace(node, inputs=(*node.inputs, *extras), epilogue=result).output

    def finished_layer(self):
        sums = self.layer()
        kind = self.pick(
            *["plain"] * 6,
            "residual",
            "left",
            "relu",
            "relu6",
            "zero points",
            "int16",
            "shallow",
            "uint8",
            "float",
            None,
        )
        return self.requantized(sums, kind) if kind and sums.node.op != "pool" else sums

    def chain(self):
        """Long enough for layers to overlap their inputs, or to roll."""
        x = self.input((1, 22, self.pick(1, 7, 12), self.pick(3, 8)))
        same = [Window(3, 1, 1, 1, 1)] * 2
        for _ in range(2):
            x = self.requantized(self.conv(x, self.pick(8, 12, 19), windows=self.pick(same, [Window()] * 2)))
            wide = self.requantized(self.conv(x, self.pick(24, 33), windows=[Window()] * 2))
            wide = self.requantized(self.conv(wide, wide.shape[-1], wide.shape[-1], same))
            x = self.requantized(self.conv(wide, x.shape[-1], windows=same), "residual", x)
            x = self.requantized(self.conv(x, x.shape[-1], x.shape[-1]))
        return x

    def compile(self, outputs, target, **options):
        self.graph = Graph(tuple(self.inputs), tuple(outputs))
        return compile_graph(model_of(self.graph), Options(target=target, **options), resolve_target(target))

    def check(self, outputs, target, cflags="", cc=None, **options):
        compilation = self.compile(outputs, target, **options)
        run = load(compilation, Build(cc=cc, cflags=f"-Wall -Wextra -Werror {cflags}"))
        got = run({f"x{position}": data for position, data in enumerate(self.data)}).values()
        pairs = zip(outputs, got, reference.run(self.graph, self.data), strict=True)
        wrong = [value.node for value, mine, wanted in pairs if not np.array_equal(mine, wanted, equal_nan=True)]
        listing = "".join(f"\n{node.op} {[x.shape for x in node.inputs]} {node.attributes()}" for node in wrong)
        assert not wrong, f"{len(wrong)} layers differ from the reference. If most do, check `order`:{listing}"
        return compilation


@contextmanager
def kernels_at_random(seed):
    """The selector takes any legal microkernel and any plan for it, however slow."""
    random = np.random.default_rng(seed)

    def a_few(candidates):
        return [candidates[k] for k in random.permutation(len(candidates))[:3]]

    with (
        mock.patch.object(gemm, "_promising", a_few),
        mock.patch.object(selector, "_undominated", a_few),
        mock.patch.object(Candidate, "cost", lambda candidate, _: random.random() + 1e9 * (candidate.name == GENERAL)),
    ):
        yield
