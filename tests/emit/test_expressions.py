import itertools

import numpy as np
import pytest

from aot import ops
from aot.emit.blocks import block_text
from aot.emit.expressions import c_literal
from aot.ir.expr import arg, call, clamp
from aot.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, integer_range, is_float
from aot.lowering.statements import Assign, Block, Variable
from aot.ops.scalars import SCALARS
from aot.targets import resolve_target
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
        if dtype.kind in "iu":
            results.append(ops.compute(lambda x: call("not", call("sign", x)), a))
            results.append(ops.compute(lambda x, y: call("not", (x < y).cast(x.dtype)), a, b))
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


def statement(formula, *dtypes):
    """The C that stores a formula of the variables a and b."""
    expr = formula(*(arg(position, dtype) for position, dtype in enumerate(dtypes)))
    variables = [Variable(name, dtype) for name, dtype in zip("ab", dtypes, strict=False)]
    block = Block([Assign(Variable("y", expr.dtype), expr, variables)])
    return block_text(block, itertools.count(), resolve_target("generic"))


def test_arithmetic_is_plain_where_ranges_show_it_is_defined():
    assert statement(lambda a, b: a.cast(I32) - b.cast(I32), I8, I8) == "y = (int32_t)a - (int32_t)b;"
    assert statement(lambda a: call("div", a, 7), I32) == "y = a / 7;"
    assert statement(lambda a: ((a >> 8) + 1) * -3, I32) == "y = ((a >> 8) + 1) * (-3);"


def test_arithmetic_that_may_overflow_is_guarded():
    assert statement(lambda a, b: a + b.cast(I32), I32, I8) == "y = (int32_t)((uint32_t)a + (uint32_t)(int32_t)b);"
    assert statement(lambda a, b: call("div", a, b), I32, I32) == "y = aot_divide(a, b);"


@pytest.mark.slow
def test_plain_arithmetic_is_right_at_the_ends_of_its_ranges():
    case = Case()
    pairs = zip(*itertools.product(extremes(I32), extremes(I16)), strict=True)
    a, b = (case.given(np.array(column)) for column in pairs)
    formulas = [
        lambda x, y: (x >> 1) + y.cast(I32) * 32767,
        lambda x, y: (x >> 1) - y.cast(I32) * 32768,
        lambda x, y: y.cast(I32) * y.cast(I32) * 2 + (x >> 31),
        lambda x, y: call("div", x, y.cast(I32) + 32769) ^ call("fmod", x, call("max", y.cast(I32), 1)),
        lambda x, y: call("div", x, call("min", y.cast(I32), 1)) ^ call("shr", x, clamp(y.cast(I32), 0, 31)),
    ]
    case.check([ops.compute(formula, a, b) for formula in formulas], sanitize=True)


def test_a_constant_divisor_is_not_checked():
    assert statement(lambda a: call("div", a, 7), I64) == "y = (int64_t)(a / INT64_C(7));"
    assert statement(lambda a: call("fmod", a, -3), I8) == "y = (int8_t)(a % (-3));"
    assert statement(lambda a: call("mod", a, 255), U8) == "y = (uint8_t)(a % 255);"
    assert statement(lambda a: call("div", a, -1), I32) == "y = aot_divide(a, -1);"
