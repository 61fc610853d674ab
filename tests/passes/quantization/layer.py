"""Builds one quantised layer, and holds its integer form to the real numbers that ONNX defines."""

import numpy as np

from aot import reference
from aot.frontend import import_model
from aot.ir.types import integer_range
from aot.options import Options
from aot.passes import optimize
from aot.passes.quantization import float_nodes
from aot.targets import resolve_target
from tests import models


def integers(generator, dtype, *shape):
    """Any of the type, with its extremes among them."""
    low, high = integer_range(np.dtype(dtype))
    return np.clip(generator.integers(low * 9 // 8 - 8, high * 9 // 8 + 8, shape), low, high).astype(dtype)


def optimized(model, target="generic", **options):
    return optimize(import_model(model, Options()).graph, Options(**options), resolve_target(target))


def kinds(graph):
    return [node.op for node in graph.nodes if node.op != "view"]


class Layer:
    """`body` is ONNX text that makes the float `real` of dequantised inputs and constants."""

    def __init__(self, body, seed=0, **constants):
        self.generator = np.random.default_rng(seed)
        self.lines, self.body, self.constants, self.inputs = [], body, constants, {}

    def _dequantized(self, name, scale, zero_point, attributes=""):
        self.constants |= {f"{name}_scale": np.float32(scale), f"{name}_zero": zero_point}
        self.lines.append(f"{name} = DequantizeLinear{attributes}({name}_integers, {name}_scale, {name}_zero)")
        return self

    def input(self, name, shape, dtype=np.int8, scale=None, zero_point=None):
        self.inputs[f"{name}_integers"] = integers(self.generator, dtype, *shape)
        scale = self.generator.uniform(2, 12) / 256 ** np.dtype(dtype).itemsize if scale is None else scale
        zero_point = integers(self.generator, dtype) if zero_point is None else dtype(zero_point)
        return self._dequantized(name, scale, zero_point)

    def constant(self, name, data, scale, zero_point=0, axis=0):
        self.constants[f"{name}_integers"] = data
        return self._dequantized(name, scale, np.full(np.shape(scale), zero_point).astype(data.dtype), f"<axis={axis}>")

    def _model(self, ending="", output="real", **constants):
        ports = ", ".join(f"{x.dtype}[{','.join(map(str, x.shape))}] {name}" for name, x in self.inputs.items())
        text = "\n".join([f"g ({ports}) => ({output}) {{", *self.lines, self.body, ending, "}"])
        return models.parse(text, **self.constants, **constants)

    def real(self):
        return models.run_reference(self._model(), self.inputs)[0].astype(np.float64)

    def model(self, dtype=np.int8, scale=None, zero_point=None):
        """By default the output's range is a little narrower than the results, so that some saturate."""
        real, (low, high) = self.real(), integer_range(np.dtype(dtype))
        least, most = min(real.min(), 0), max(real.max(), 0)
        self.scale = np.float32(((most - least) or 1) * 0.9 / (high - low) if scale is None else scale)
        self.zero_point = dtype(np.clip(low - least / self.scale, low, high) if zero_point is None else zero_point)
        return self._model("y = QuantizeLinear(real, scale, zero)", "y", scale=self.scale, zero=self.zero_point)

    def check(self, dtype=np.int8, slack=2.0**-11, **output):
        """Asserts that no float is left and that each result is the nearest integer, to within `slack` steps."""
        graph = optimized(self.model(dtype, **output))
        assert float_nodes(graph) == []
        (got,) = reference.run(graph, list(self.inputs.values()))
        steps = self.real() / self.scale
        wanted = np.clip(steps + self.zero_point, *integer_range(got.dtype))
        float32_noise = 2.0**-21 * min(np.abs(steps).max(), 256**got.itemsize)
        assert np.abs(got - wanted).max() <= 0.5 + slack + float32_noise
        return graph
