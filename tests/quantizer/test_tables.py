"""Functions of 16 bits, on every argument."""

import numpy as np
import pytest

from aot import reference
from aot.ir import Graph, placeholder
from aot.ir.expr import arg, call
from aot.ir.types import F32, I8, I16
from aot.quantizer import gates
from aot.quantizer.grids import Grid
from aot.quantizer.tables import interpolated

EVERY = np.arange(-(2**15), 2**15).astype(I16)
X = arg(0, F32)


def on_every_argument(build):
    x = placeholder(I16, EVERY.shape)
    return reference.run(Graph((x,), (build(x),)), [EVERY])[0]


@pytest.mark.parametrize(("name", "exact"), [("tanh", np.tanh), ("sigmoid", lambda x: 1 / (1 + np.exp(-x)))])
def test_gates(name, exact):
    result = gates.RESULT.real(on_every_argument(lambda x: gates.gate(name, x)))
    assert np.abs(result - exact(gates.ARGUMENTS[name].real(EVERY))).max() < 1e-4


@pytest.mark.parametrize("function", [X * call("sigmoid", X), call("abs", X), call("exp", X / 4), call("sin", X * 3)])
@pytest.mark.parametrize(("dtype", "step", "zero_point", "steps_off"), [(I16, 2**-11, 0, 10), (I8, 0.06, -100, 0.6)])
def test_other_functions(function, dtype, step, zero_point, steps_off):
    source, grid = Grid(I16, np.float32(2**-12)), Grid(dtype, np.float32(step), zero_point)
    result = grid.real(on_every_argument(lambda x: interpolated(function, x, source, grid)))
    assert np.abs(result - reference.evaluate_expr(function, [source.real(EVERY)])).max() < steps_off * step
