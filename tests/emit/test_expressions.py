import itertools

import numpy as np
import pytest

from aot import ops
from aot.emit.expressions import c_literal
from aot.ir.expr import call
from aot.ir.types import BOOL, F32, F64, integer_range, is_float
from aot.ops.scalars import SCALARS
from tests.lowering.programs import Case

TYPES = [np.dtype(name) for name in ("bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")]
EXACT = [name for name in SCALARS if SCALARS[name].signed and name not in ("where", "mulhi", "mulq31", "pow")]


def extremes(dtype):
    if is_float(dtype):
        return np.array([0, -0.0, 1, -1.5, 2.5, 300, 2.0**31, -(2.0**63), 2.0**64, np.inf, -np.inf, np.nan], dtype)
    low, high = (0, 1) if dtype == BOOL else integer_range(dtype)
    return np.array([n for n in (0, 1, 2, 7, 31, 64, -1, -7, low, high) if low <= n <= high], dtype)


def operations(dtype):
    if dtype == BOOL:
        return ["and", "or", "xor", "not", "eq", "min", "max"]
    return [name for name in EXACT if SCALARS[name].floating] if is_float(dtype) else [*EXACT, "pow"]


@pytest.mark.slow
@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_every_operation_is_defined_and_draws_no_warning(cc):
    case, outputs = Case(), []
    for dtype in TYPES:
        values = extremes(dtype)
        a, b = (
            case.given(np.array(column, dtype)) for column in zip(*itertools.product(values, repeat=2), strict=True)
        )
        results = [ops.scalar(name, *(a, b)[: SCALARS[name].arity]) for name in operations(dtype)]
        for name in (name for name in operations(dtype) if SCALARS[name].arity == 2):
            results.append(ops.compute(lambda x, op=name: call(op, x, x), a))
            results.append(ops.compute(lambda x, op=name: call(op, x, 0), a))
            results.append(ops.compute(lambda x, op=name, last=values[-1]: call(op, last, x), a))
        results += [ops.cast(a, other) for other in TYPES if other != dtype]
        outputs += [
            ops.concat([y for y in results if y.dtype == each], 0) for each in dict.fromkeys(y.dtype for y in results)
        ]
    case.check(outputs, cc=cc, sanitize=True, tolerance=0)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_float_literals_read_back_exactly(dtype):
    bits = np.random.default_rng(0).integers(0, 2 ** (8 * dtype.itemsize), 2000, f"u{dtype.itemsize}")
    for value in bits.view(dtype)[np.isfinite(bits.view(dtype))]:
        assert dtype.type(c_literal(value, dtype).rstrip("f")) == value


def test_the_most_negative_integers_have_names():
    assert c_literal(-(2**31), np.dtype("i4")) == "INT32_MIN"
    assert c_literal(-(2**63), np.dtype("i8")) == "INT64_MIN"
