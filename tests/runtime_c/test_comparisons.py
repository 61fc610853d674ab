import numpy as np
import pytest

from aot import ops
from aot.ir.expr import call, clamp, where
from aot.ir.types import F32
from fuzz.campaign import CROSS_CLANG
from tests.lowering.programs import X86, Case

SPECIAL = np.array([np.nan, -np.inf, -2, 0, 0.5, 1, 7, np.inf], F32)
FORMULAS = [
    lambda x, y: where(x < y, x, y),
    lambda x, y: where(x < 1, y, x),
    lambda x, y: where(x <= 0, y, x),
    lambda x, y: where(~call("lt", 1, x), y, x),
    lambda x, y: where(call("le", 0, x), y, x),
    lambda x, y: where(call("le", x, x), y, x),
    lambda x, y: where(call("eq", x, 1), y, x),
    lambda x, y: where(call("isnan", x), y, x),
    lambda x, y: call("max", x, y),
    lambda x, y: call("min", x, y),
    lambda x, y: call("max", x, 0),
    lambda x, y: clamp(x, 0, 6),
    lambda x, y: call("sign", x),
    lambda x, y: call("exp", x),
    lambda x, y: call("sigmoid", x),
    lambda x, y: call("tanh", x),
]
BUILDS = [
    *((target, cc) for target in ("generic", *X86) for cc in ("gcc", "clang")),
    *((target, cc) for target in ("armv8-a", "armv7-a", "cortex-m55") for cc in (None, CROSS_CLANG[target])),
    ("rv64gcv", None),
    ("wasm32", None),
]


@pytest.mark.slow
@pytest.mark.parametrize(("target", "cc"), BUILDS)
def test_nan_and_infinity_compare_as_in_c(target, cc):
    case = Case()
    x, y = (case.given(each.ravel()) for each in np.meshgrid(SPECIAL, SPECIAL))
    case.check([ops.compute(formula, x, y) for formula in FORMULAS], target, cc=cc)
