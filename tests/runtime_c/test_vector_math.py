import numpy as np
import pytest

from aot import ops
from aot.ir.types import F32, F64
from aot.ops.scalars import SCALARS
from tests.lowering.programs import X86, Case, slow

ULPS = {"exp": 2, "expm1": 3, "sigmoid": 3, "tanh": 4, "erf": 4, "log": 2, "log1p": 3}
"""The bounds that docs/targets.md states."""
EMULATED = ["armv8-a", "armv7-a", "rv64gcv", "wasm32", "cortex-m4", "cortex-m55"]
FLUSH_TO_ZERO = ["armv7-a", "cortex-m55"]


@pytest.mark.parametrize("target", ["native", *slow(*X86[:-1], *EMULATED)])
def test_functions_keep_their_error_bounds(target):
    every_exponent = np.arange(0, 2**32, 16_411, np.uint64).astype(np.uint32).view(F32)
    edges = [0, np.inf, -np.inf, np.nan, 1, -1, 88.72, 88.73, -87.3, 1e-45]
    data = np.concatenate([edges, np.linspace(-20, 20, 200_001), every_exponent], dtype=F32)
    data = (
        data if "cortex" not in target else np.concatenate([data[: len(edges)], data[len(edges) :: 5]])
    )  # to fit the board
    data = data[~((data != 0) & (np.abs(data) < 2**-126))] if target in FLUSH_TO_ZERO else data
    case = Case()
    x = case.given(data)
    for name, got in zip(ULPS, case.run([ops.scalar(name, x) for name in ULPS], target), strict=True):
        with np.errstate(all="ignore"):
            exact = SCALARS[name].numpy(data)
            rounded = exact.astype(F32)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite], err_msg=name)
        errors = np.abs(got[finite].astype(F64) - exact[finite])
        flushed = errors < 2e-38
        worst = (errors / np.spacing(np.abs(rounded[finite])))[~flushed].max()
        assert worst <= ULPS[name], name
