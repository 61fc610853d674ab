from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from aot import ops
from aot.compiler import compile_graph
from aot.harness.probes import model_of
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import arg, call, clamp
from aot.ir.types import F32, F64, I8, I16, I32, I64, U8
from aot.ir.window import Window
from aot.lowering.sliding.columns import segments, tap_loop
from aot.lowering.statements import Index
from aot.options import Options
from aot.targets import resolve_target
from tests.lowering.programs import INTEGER_TARGETS, TARGETS, Case


def window(case):
    size, dilation = case.choice(1, 1, 2, 3, 3, 5), case.choice(1, 1, 1, 2)
    return Window(size, case.choice(1, 1, 2, 3), dilation, case.integer(0, size), case.integer(0, size))


def image(case, dtype, channels):
    windows = [window(case) for _ in range(case.choice(1, 2, 2, 2, 3))]
    space = [max(w.reach - w.before - w.after, 1) + case.integer(0, 24 // len(windows)) for w in windows]
    if case.integer(0, 3):
        return case.input(dtype, (case.choice(1, 1, 2), *space, channels)), windows
    return ops.move_axis(case.input(dtype, (1, channels, *space)), 1, -1), windows


def convolution(case, dtype, weights, sums):
    groups, inputs, outputs = case.choice(
        (1, case.choice(1, 3, 4, 8, 17), case.choice(1, 2, 8, 19, 24, 40)),
        (1, case.choice(2, 16), case.choice(4, 16, 70)),
        (case.choice(3, 16, 37), 1, 1),
        (2, case.choice(1, 4, 5), case.choice(2, 9)),
    )
    x, windows = image(case, dtype, groups * inputs)
    make = case.weights if case.integer(0, 4) else case.input
    w = make(weights, (groups * outputs, *(w.size for w in windows), inputs))
    fill = case.choice(0, -128, 5) if dtype in (I8, I16) else 0
    return ops.conv(x, w, make(sums, (groups * outputs,)), windows, groups, fill)


def with_epilogue(value, formula, *extras):
    epilogue = formula(*(arg(k, operand.dtype) for k, operand in enumerate([value, *extras])))
    extras = [ops.with_rank(extra, value.rank) for extra in extras]
    return replace(value.node, inputs=(*value.node.inputs, *extras), epilogue=epilogue).output


def float_epilogue(case, y):
    return case.choice(
        lambda: y,
        lambda: with_epilogue(y, lambda s, r: call("max", s + r, 0), case.input(F32, y.shape)),
        lambda: with_epilogue(y, lambda s, k: s * call("sigmoid", s) * k, case.weights(F32, y.shape[-1:])),
        lambda: with_epilogue(y, lambda s, k: s + call("sin", k), case.input(F32, (*y.shape[:-1], 1))),
    )()


def requantized(case, y):
    multipliers = constant(case.random.integers(2**24, 2**26, y.shape[-1]), I32)
    return with_epilogue(y, lambda s, m: clamp((call("mulhi", s, m) + 24) >> 4, -128, 127).cast(I8), multipliers)


@pytest.mark.parametrize("target", TARGETS)
def test_float_convolutions(target):
    case = Case(1)
    case.check([float_epilogue(case, convolution(case, F32, F32, F32)) for _ in range(12)], target)


@pytest.mark.parametrize("target", INTEGER_TARGETS)
def test_integer_convolutions(target):
    case = Case(2)
    outputs = [requantized(case, convolution(case, I8, I8, I32)) for _ in range(10)]
    case.check([*outputs, *(convolution(case, x, I8, I32) for x in (I8, I8, U8, I16, I16, I16))], target)


@pytest.mark.slow
@pytest.mark.parametrize("optimize", ["ram", "flash"])
def test_convolutions_that_favour_size(optimize):
    case = Case(3)
    outputs = [convolution(case, *types) for types in [(F32, F32, F32), (I8, I8, I32)] * 6]
    case.check(outputs, "native", optimize=optimize)


@pytest.mark.parametrize("target", INTEGER_TARGETS)
def test_matmuls(target):
    case = Case(4)
    keys = ops.transpose(case.input(F32, (2, 3, 18, 5)), (0, 1, 3, 2))
    outputs = [
        ops.matmul(case.input(F32, (2, 1, 7, 5)), keys),
        ops.matmul(case.input(F32, (3, 0)), case.weights(F32, (0, 5)), case.weights(F32, (5,))),
        ops.matmul(case.input(F32, (1, 70)), case.weights(F32, (70, 150))),
        ops.matmul(case.input(F32, (4, 32)), case.weights(F32, (2, 32, 3)), case.weights(F32, (3,))),
        ops.matmul(case.input(F32, (9, 64)), case.weights(F32, (64, 1)), case.weights(F32, (1,))),
        ops.matmul(case.input(F32, (5, 12)), case.weights(I8, (12, 21))),
        *(ops.matmul(case.input(F32, (2, k)), case.weights(ml_dtypes.int4, (k, 21))) for k in (7, 12)),
        *(ops.matmul(case.input(t, (3, 7)), case.input(t, (7, 5))) for t in (F64, I64, I32, I8, np.uint32)),
        requantized(case, ops.matmul(case.input(I8, (1, 37)), case.weights(I8, (37, 50)))),
        ops.matmul(case.input(I8, (40, 16)), case.weights(I8, (16, 8)), case.weights(I32, (8,))),
        ops.matmul(case.input(I8, (2, 3, 6)), case.weights(I8, (2, 6, 5))),
    ]
    case.check(outputs, target)


@pytest.mark.parametrize("target", INTEGER_TARGETS)
def test_few_output_channels_of_any_integer_types(target):
    case, same = Case(9), [Window(3, 1, 1, 1, 1)]
    pairs = [(U8, I8), (U8, U8), (I8, U8), (I8, I16), (I16, I16)]
    outputs = [ops.matmul(case.input(x, (3, 64)), case.weights(w, (64, 2))) for x, w in pairs]
    outputs += [
        ops.conv(case.input(x, (1, 4, 16)), case.weights(I8, (2, 3, 16)), None, same, fill=5) for x in (U8, I16)
    ]
    case.check([*outputs, ops.matmul(case.input(I8, (2, 3, 64)), case.weights(I8, (2, 64, 1)))], target)


def test_a_constant_bias_with_gaps():
    case, go, row = Case(10), constant(np.True_), placeholder(I32, (40,))
    x = placeholder(I8, (3, 4))
    body = Graph((row, x), (go, ops.matmul(x, case.weights(I8, (4, 20)), ops.slice_axis(row, 0, None, None, 2))))
    case.check(ops.loop(body, 2, go, [], [case.weights(I32, (2, 40))], [case.input(I8, x.shape)]), "native")


def test_a_repeating_constant_that_another_step_has_copied():
    case, same = Case(11), [Window(3, 1, 1, 1, 1)]
    bias = constant(np.broadcast_to(np.int32(7), (4,)))
    weights = constant(np.broadcast_to(case.data(I8, (4, 3, 1)), (4, 3, 2)))
    copied = [ops.gather(bias, case.given(np.array([1]))), ops.reshape(weights, (24,))]
    case.check([*copied, ops.conv(case.input(I8, (1, 6, 2)), weights, bias, same, fill=5)])


@pytest.mark.parametrize("target", TARGETS)
def test_pooling(target):
    case = Case(5)
    outputs = []
    for dtype, kind in [(F32, "max"), (F32, "add"), (I8, "max"), (I8, "add"), (U8, "max"), (F64, "add")]:
        x, windows = image(case, dtype, case.choice(3, 16, 21))
        outputs.append(ops.pool(x, kind, windows))
    poisoned = case.data(F32, (1, 6, 17))
    poisoned[0, ::3, ::2] = np.nan
    case.check([*outputs, ops.pool(case.given(poisoned), "max", [Window(2, 2)])], target)


def test_long_padded_windows_keep_the_code_small():
    long = Window(101, before=50, after=50)
    assert len(segments(long, 300, 300, 6)) <= 4
    case = Case(6)
    outputs = [ops.conv(case.input(F32, (1, n, 2)), case.weights(F32, (3, 101, 2)), None, [long]) for n in (40, 300)]
    case.check(outputs, "native")


def test_tiles_take_each_tap_that_reaches_the_input_once():
    case = Case(12)
    for _ in range(300):
        taps, most = window(case), case.integer(1, 7)
        inputs = max(taps.reach - taps.before - taps.after, 0) + case.integer(0, 30)
        outputs = taps.outputs(inputs)
        wanted = [(at, tap) for at in range(outputs) for tap in range(taps.size) if 0 <= taps.source(at, tap) < inputs]
        taken = []
        for segment in segments(taps, inputs, outputs, most):
            for at in range(segment.first, segment.first + segment.tiles * segment.pixels, segment.pixels):
                if segment.runs is None:
                    loop = tap_loop("tap", taps, inputs, outputs, Index(at))
                    taken += [(at, tap) for tap in range(loop.start, loop.stop)]
                else:
                    taken += [(at + pixel, tap) for run in segment.runs for pixel in run.pixels for tap in run.taps]
        assert sorted(taken) == wanted


@pytest.mark.parametrize("taps", [Window(10**9, before=50, after=50), Window(3, before=10**12, after=10**12)], ids=str)
def test_a_row_is_tiled_without_a_look_at_each_pixel_or_tap(taps):
    found = segments(taps, 10**12, taps.outputs(10**12), 6)
    assert sum(segment.tiles * segment.pixels for segment in found) == taps.outputs(10**12)


def test_a_product_after_a_relu_skips_zeros_but_not_nan():
    case = Case(7)
    data = case.data(F32, (1, 96))
    rows = [case.given(row) for row in (data, -np.abs(data), np.where(data > 2, np.nan, data))]
    weights = case.weights(F32, (96, 80))
    products = [ops.matmul(ops.compute(lambda x: call("max", x, 0), row), weights) for row in rows]
    case.check(products, "native")

    def code(output):
        compilation = compile_graph(model_of(case.graph([output])), Options(), resolve_target("x86-64-v3"))
        return b"".join(compilation.sources.files["model.c"])

    assert b"nonzero[" in code(products[0])
    assert b"nonzero[" not in code(ops.matmul(rows[0], weights))


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_threads():
    case, same = Case(8), [Window(3, 1, 1, 1, 1)] * 2
    x = case.input(F32, (1, 28, 28, 64))
    outputs = [
        ops.conv(x, case.weights(F32, (64, 3, 3, 64)), None, same),
        ops.conv(case.input(F32, (1, 8, 8, 64)), case.weights(F32, (64, 3, 3, 64)), None, same),
        ops.conv(x, case.weights(F32, (64, 3, 3, 1)), None, same, groups=64),
        ops.matmul(x, case.weights(F32, (64, 200))),
        ops.softmax(x, 3),
        ops.scalar("tanh", x),
    ]
    for threads in (2, 3):
        for shared, alone in zip(
            case.run(outputs, "native", threads=threads), case.run(outputs, "native"), strict=True
        ):
            np.testing.assert_array_equal(shared, alone)
