import pytest

from aot.compiler import compile_model
from aot.harness.build import Build
from aot.harness.stack import inline_stack, stack_bound
from aot.options import Options
from tests.models import parse, random


@pytest.mark.parametrize(
    ("code", "size"),
    [
        ("push {r4, r5, lr}\n pop {r4, r5, lr}", 12),
        ("push.w {r4-r11}; vpush {d8-d9}", 48),
        ("push {r7}\n sub sp, sp, #24\n add sp, sp, #24", 28),
        ("sub sp, #8\n sub.w sp, sp, #0x100\n subw sp, sp, #1028", 1292),
        ("vstr P0, [sp, #-4]!\n strd r0, r1, [sp, #-8]!\n vldr P0, [sp], #4", 12),
        ("sub r0, sp, #8\n ldr r0, [sp, #-4]", 0),
    ],
)
@pytest.mark.parametrize("marks", [('@ 12 "model.c" 1', '@ 0 "" 2'), ("@APP", "@NO_APP")], ids=["gcc", "clang"])
def test_inline_assembly_takes_stack_that_the_compiler_does_not_count(code, size, marks):
    start, end = marks
    assert inline_stack(f"\tpush {{r4, lr}}\n\tsub sp, #64\n{start}\n\t{code}\n{end}\n\tsub sp, #8\n") == size


@pytest.mark.slow
@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_the_bound_follows_calls_through_openmp(cc):
    model = parse("g (float[256,256] x) => (y) { y = MatMul(x, w) }", w=random(256, 256))
    bound = stack_bound(compile_model(model, Options(threads=2)), Build(cc=cc))
    assert "omp" in bound.path[-1]
    assert any("GOMP" in name or "kmpc" in name for name in bound.library_calls)
