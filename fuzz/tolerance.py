"""Tells a wrong answer from rounding.

A random graph may magnify rounding without limit, through a `floor` or a cancellation. So where two answers differ,
the graph runs again with noise of the size of rounding, and may differ by as much as that moves it.
"""

from functools import cached_property

import numpy as np

from aot import ops, reference
from aot.ir.graph import producers
from aot.ir.types import is_float

_EXACT_TERMS = {
    *("arg", "literal", "cast", "bitcast", "quantize", "where", "eq", "lt", "le", "isnan"),
    *("min", "max", "neg", "abs", "sign", "floor", "ceil", "round"),
}
_SUMS = ("conv", "matmul", "softmax", "normalize", "cumulate", "fft", "if", "loop")
_RUNS = 12
_STEP_NOISE = 0.02
"""Of a quantisation step. Integer kernels round their biases and multipliers."""


def rounds(node):
    """Whether two right implementations may differ."""
    if any(rounds(inner) for region in node.regions for inner in region.nodes):
        return True
    formula = ops.formula_of(node)
    terms = [] if formula is None else formula.terms()
    sums = node.op in _SUMS or any(value in ("add", "mul") for _, value in node.attributes() if isinstance(value, str))
    inexact = any(is_float(term.dtype) and term.op not in _EXACT_TERMS for term in terms)
    return inexact or (sums and any(is_float(x.dtype) for x in node.inputs))


def is_exact(value):
    return not any(map(rounds, producers([value])))


class Tolerance:
    def __init__(self, graph, inputs, *, in_halves=False):
        """`in_halves` is for a runtime that rounds to float16 where the graph, which computes in float32, does not."""
        self.graph, self.inputs, self._in_halves = graph, inputs, in_halves
        self.trace = reference.trace(graph, inputs)
        self.outputs = [self.trace.get(x, x.data) for x in graph.outputs]

    @property
    def is_tame(self):
        """Whether all stays in the range where ONNX's runtimes agree."""
        return all(np.abs(data.astype(np.float64)).max(initial=0) < 2**31 for data in self.trace.values())

    def difference(self, position, actual, expected, *, exact=False):
        """Says how one output differs too much, if it does."""
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{actual.dtype}{list(actual.shape)} in place of {expected.dtype}{list(expected.shape)}"
        error = _distance(actual, expected)
        if not exact and is_float(expected.dtype):
            size = np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0)
            error = np.where(error <= 4 * self._noise(expected.dtype) * (size + size.max(initial=0) + 0.1), 0, error)
        if not error.any() or (not exact and error.max() <= 4 * self._spreads[position]):
            return None
        worst = np.unravel_index(error.argmax(), error.shape)
        count = f"{np.count_nonzero(error)} of {error.size} elements differ"
        return f"{count}, most at {[int(k) for k in worst]}: {actual[worst]} in place of {expected[worst]}"

    @cached_property
    def _spreads(self):
        runs = [self._noisy_run(np.random.default_rng(run), run) for run in range(_RUNS)]
        return [max(_distance(run[k], y).max(initial=0) for run in runs) for k, y in enumerate(self.outputs)]

    def _noisy_run(self, random, run):
        def shaken(data, size=None):
            if not is_float(data.dtype):
                return data
            real = data.astype(np.float64)
            plain = np.nan_to_num(np.abs(real), posinf=0)
            size = self._noise(data.dtype) * (plain + 0.1 * plain.max(initial=0)) if size is None else size
            return (real + size * ((1, -1)[run] if run < 2 else random.choice((1, -1), data.shape))).astype(data.dtype)

        values = dict(zip(self.graph.inputs, self.inputs, strict=True))
        with np.errstate(all="ignore"):
            for node in self.graph.nodes:
                operands = [values.get(x, x.data) for x in node.inputs]
                if isinstance(node, ops.Map) and node.expr.op == "quantize" and not is_exact(node.inputs[0]):
                    operands[0] = shaken(
                        operands[0], _STEP_NOISE * reference.evaluate_expr(node.expr.args[1], operands)
                    )
                halves = (
                    isinstance(node, ops.Map) and node.output.dtype == np.float16
                )  # runtimes may skip that rounding
                noisy = rounds(node) and not node.outputs[0].static
                results = reference.run_node(node, [shaken(x) for x in operands] if noisy else operands)
                values.update(zip(node.outputs, map(shaken, results) if noisy or halves else results, strict=True))
        return [values.get(x, x.data) for x in self.graph.outputs]

    def _noise(self, dtype):
        return 1e-3 if dtype == np.float16 or self._in_halves else 2e-6


def _distance(a, b):
    with np.errstate(all="ignore"):
        same = (a == b) | ((a != a) & (b != b))
        apart = np.nan_to_num(np.abs(a.astype(np.float64) - b.astype(np.float64)), nan=np.inf, posinf=np.inf)
        return np.where(same, 0, np.maximum(apart, 0 if is_float(a.dtype) else 1))
