"""Builds graphs of primitives with seeded data, and holds their C to the numpy reference."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from aot import reference
from aot.compiler import compile_graph
from aot.harness.build import Build
from aot.harness.probes import model_of
from aot.harness.runners import load_watched
from aot.ir import Graph, constant, placeholder
from aot.ir.text import to_text
from aot.ir.types import integer_range, is_float
from aot.lowering import lower
from aot.lowering.program import calls
from aot.options import Options
from aot.passes import prepare
from aot.targets import resolve_target
from aot.targets.host import host_features

STRICT = "-Wall -Wextra -Wshadow -Wdouble-promotion -Wvla -Werror"
X86 = [name for name in ("x86-64-v3", "x86-64-v4") if host_features().issuperset(resolve_target(name).cpu_features)]
VNNI = [name for name in ("x86-64-v3+avxvnni", "x86-64-v4+vnni") if name.partition("+")[0] in X86]


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


TARGETS = ["native", *slow("generic", *X86[:-1], "armv8-a", "armv7-a", "rv64gcv", "wasm32", "cortex-m3")]
INTEGER_TARGETS = [*TARGETS, *slow(*VNNI, "armv8-a+dotprod")]


class Case:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.inputs = {}

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choice(self, *items):
        return items[self.integer(0, len(items) - 1)]

    def data(self, dtype, shape):
        dtype = np.dtype(dtype)
        if is_float(dtype):
            return self.random.standard_normal(shape).astype(dtype)
        low, high = (0, 1) if dtype == np.bool_ else integer_range(dtype)
        return self.random.integers(max(low, -(2**15)), min(high, 2**15 - 1), shape, endpoint=True).astype(dtype)

    def given(self, data):
        value = placeholder(data.dtype, data.shape)
        self.inputs[value] = data
        return value

    def input(self, dtype, shape):
        return self.given(self.data(dtype, shape))

    def weights(self, dtype, shape):
        return constant(self.data(dtype, shape))

    def graph(self, outputs):
        return Graph(tuple(self.inputs), tuple(outputs))

    def labels(self, outputs, target="generic", **options):
        options, target = Options(**options), resolve_target(target)
        program = lower(model_of(prepare(self.graph(outputs), options, target)), options, target)
        return [call.label for call in calls(program.steps)]

    def run(self, outputs, target="generic", cc=None, sanitize=False, cflags="", **options):
        target, flags = resolve_target(target), f"{STRICT} {cflags}"
        if target.name in VNNI and not host_features().issuperset(target.cpu_features):
            target = replace(target, cpu_features=())
            flags += f" -include {Path(__file__).with_name('vnni_in_software.h')}"
        compilation = compile_graph(model_of(self.graph(outputs)), Options(**options), target)
        run = load_watched(compilation, Build(cc=cc, cflags=flags, sanitize=sanitize))
        return list(run({f"x{index}": data for index, data in enumerate(self.inputs.values())}).values())

    def check(self, outputs, target="generic", tolerance=2e-6, **options):
        """Integers must be equal. Floats may differ by `tolerance` of the output's largest finite value."""
        expected = reference.run(self.graph(outputs), list(self.inputs.values()))
        for value, got, wanted in zip(outputs, self.run(outputs, target, **options), expected, strict=True):
            about = to_text(self.graph([value]))[-1500:]
            if is_float(value.dtype):
                largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest, err_msg=about)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=about)
