"""The figures are held to a custom operator whose cost is known."""

import numpy as np
import pytest

from aot import CustomOp, RunError
from aot.compiler import compile_model
from aot.harness.bench import measure
from aot.harness.build import Build
from aot.harness.stack import stack_bound
from aot.options import Options
from tests.command import DIGITS, DIGITS_INT8
from tests.models import parse, random

TRIPS = 100_000
SPIN = """
int spin(const float *x, float *y) {
    volatile char frame[2000];
    unsigned long trips = TRIPS;
    frame[0] = 0;
    __asm__("" : : "r"(frame)); /* or clang keeps only the first byte */
#if defined(__riscv)
    __asm__ volatile("1: addi %0, %0, -1\\n bnez %0, 1b" : "+r"(trips));
#elif defined(__aarch64__)
    __asm__ volatile("1: subs %0, %0, #1\\n bne 1b" : "+r"(trips) : : "cc");
#else
    __asm__ volatile(".syntax unified\\n 1: subs %0, #1\\n bne 1b" : "+l"(trips) : : "cc");
#endif
    *y = *x;
    return frame[0];
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "trips"),
    [
        *((target, TRIPS) for target in ("cortex-m0", "cortex-m3", "cortex-m7", "cortex-m33", "cortex-m55")),
        ("rv32imc", TRIPS),
        *((target, TRIPS) for target in ("armv8-a", "armv7-a", "rv64gcv")),
        ("cortex-m4", 10_000_000),  # SysTick wraps three times
    ],
)
def test_instructions_and_stack_are_counted(target, trips, tmp_path):
    (tmp_path / "spin.c").write_text(SPIN.replace("TRIPS", str(trips)))
    model = parse("g (float[1] x) => (y) { a = my.Spin(x) y = Neg(a) }", domains={"my": 1})
    options = Options(target=target, custom_ops={"Spin": CustomOp("spin", [("float32", [1])])})
    found = measure(compile_model(model, options), {"x": random(1)}, Build(link=[tmp_path / "spin.c"]))
    assert found.unit == "instructions"
    assert found.total == pytest.approx(2 * trips + 50, abs=50)
    assert found.steps == [pytest.approx(2 * trips + 40, abs=40), pytest.approx(15, abs=15)]
    assert 2000 <= found.stack <= 2100


@pytest.mark.slow
def test_webassembly_is_timed_and_its_stack_in_memory_is_counted(tmp_path):
    frame = "volatile char frame[2000]; for (int k = 0; k < 2000; k++) frame[k] = 0;"
    (tmp_path / "fill.c").write_text(f"int fill(const float *x, float *y) {{ {frame} *y = *x; return frame[0]; }}")
    model = parse("g (float[1] x) => (y) { y = my.Fill(x) }", domains={"my": 1})
    options = Options(target="wasm32", custom_ops={"Fill": CustomOp("fill", [("float32", [1])])})
    found = measure(compile_model(model, options), {"x": random(1)}, Build(link=[tmp_path / "fill.c"]))
    assert (found.unit, found.machine) == ("microseconds", "Node.js")
    assert 0 < found.fastest <= found.total
    assert 2000 <= found.stack <= 2100


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_flash_is_the_weights_and_a_little_code(target):
    compilation = compile_model(
        parse("g (int32[5000] x) => (y) { y = Add(x, w) }", w=np.arange(5000, dtype=np.int32)), Options(target=target)
    )
    footprint = measure(compilation, {"x": np.zeros(5000, np.int32)}, Build()).footprint
    assert (footprint.flash - footprint.code, footprint.statics) == (20000, 0)
    assert 0 < footprint.code < 300


def test_the_host_gives_a_time_for_each_step_with_inputs_that_do_not_survive():
    model = parse(
        "g (int32[64] k) => (y) { a = Gather(table, k) y = CumSum(a, axis) }", table=np.int32([900, 901]), axis=0
    )
    compilation = compile_model(model, Options(io_in_scratch=True))
    found = measure(compilation, {"k": np.ones(64, np.int32)}, Build())
    assert (found.unit, found.footprint, len(found.steps)) == ("microseconds", None, len(compilation.plan.calls))
    assert found.fastest <= found.total
    with pytest.raises(RunError, match="out of range"):
        measure(compilation, {"k": np.full(64, 2, np.int32)}, Build())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "build"),
    [
        ("cortex-m4", Build()),
        ("cortex-m4", Build(cflags="-O0")),
        ("cortex-m55", Build(cc="clang --target=arm-none-eabi --sysroot=/usr/lib/arm-none-eabi")),
        ("rv32imc", Build(cflags="-Os")),
        ("armv8-a", Build()),
        ("armv7-a", Build()),
    ],
)
def test_the_stack_bound_is_close_above_what_a_call_uses(target, build):
    compilation = compile_model(DIGITS_INT8, Options(target=target, quantized_io=True))
    bound = stack_bound(compilation, build)
    used = measure(compilation, {"image": np.zeros((1, 1, 8, 8), np.int8)}, build).stack
    assert used - 32 * bool(bound.library_calls) <= bound.size <= used + 64
    assert bound.path[0] == "model_run_in"


@pytest.mark.slow
def test_the_stack_bound_names_what_it_cannot_see_into():
    assert "__aeabi_fmul" in stack_bound(compile_model(DIGITS, Options(target="cortex-m0")), Build()).library_calls
