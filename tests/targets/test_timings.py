import pytest

from aot.targets import TARGET_NAMES, resolve_target
from aot.targets.timings import (
    CORTEX_M0,
    CORTEX_M0PLUS,
    CORTEX_M3,
    CORTEX_M4,
    CORTEX_M55,
    DecodedInstruction,
    Pipeline,
    TimingClass,
)


def parsed(code):
    return [DecodedInstruction.parse(line) for line in code.split(";")]


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("smlad r0, r1, r2, r0; smlal r3, r4, r1, r2; mla r0, r1, r2, r0", 3),
        ("ldr r0, [r1, #4]", 2),
        ("ldr r0, [r1], #4; ldrsb.w r2, [r1, #-1]; vldr s0, [r1]", 4),
        ("ldr r0, [r1]; ldr r2, [r0]", 4),
        ("ldr r0, [r1]; add r3, r0; ldr r2, [r1]", 5),
        ("add ip, #4; ldr r0, [r12]", 4),
        ("cmp r1, #4; ldr r0, [r1]", 3),
        ("adds r0, #1; str r0, [r1]", 2),
        ("str r0, [r1, r2, lsl #2]", 2),
        ("ldm r1!, {r2, r3}; stmia r0, {r4-r7, lr}", 9),
        ("ldrd r0, r1, [r2]; strd r0, [r3]; vldr d0, [r2]", 9),
        ("vldm r0!, {s0-s7}; vpush {d8-d9}", 14),
        ("sdiv r0, r1, r2; vsqrt.f32 s0, s1", 21),
        ("vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s0", 3),
        ("vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s4", 2),
        ("vfma.f32 s0, s1, s2; vfma.f32 s0, s3, s4", 6),
        ("vmov r0, s0; vmov r0, r1, s2, s3; vmov d0, r0, r1", 5),
        ("subs r0, #1; bne 1b", 2),
    ],
)
def test_cortex_m4(code, cycles):
    assert CORTEX_M4.cycles(parsed(code)) == cycles


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("vldrb.u8 q0, [r0], #16; vmladava.s8 r2, q0, q1; vldrb.u8 q0, [r0], #16; vmladava.s8 r4, q0, q1", 4),
        ("vldrb.u8 q0, [r0], #16; vldrb.u8 q2, [r0], #16; vmladava.s8 r2, q0, q1; vmladava.s8 r4, q2, q1", 6),
        ("vadd.i32 q0, q0, q1; vqrdmulh.s32 q2, q2, r0; vadd.f32 q3, q3, q4", 4),
        ("vldrb.s16 q0, [r0, q1]; ldr r1, [r2]", 9),
        ("vst20.8 {q0, q1}, [r0]; vst21.8 {q0, q1}, [r0]!", 3),
        ("ldr r0, [r1]; add r2, r2, r0", 3),
        ("ldr r0, [r1]; vfma.f32 q0, q1, r0", 2),
        ("push {r4-r8}; ldrd r0, r1, [r2]", 4),
        ("vadd.i32 q0, q0, q1; le lr, 1b", 1),
    ],
)
def test_cortex_m55(code, cycles):
    assert CORTEX_M55.cycles(parsed(code)) == cycles


def test_the_smaller_cores():
    assert CORTEX_M0.cycles(parsed("ldr r0, [r1]; ldr r2, [r1]; muls r0, r2; str r0, [r1]; push {r4, lr}")) == 10
    assert CORTEX_M3.cycles(parsed("ldr r0, [r1]; ldr r2, [r1]; mla r3, r0, r2, r3; smull r0, r1, r2, r3")) == 9


@pytest.mark.parametrize(
    ("text", "cycles"),
    [
        ("bls.n\td0 <loop+0x8>", [3, 2, 2]),
        ("bl 1f4 <expf>", [4, 3, 2]),
        ("bx lr", [3, 2, 3]),
        ("pop {r4, pc}", [6, 5, 5]),
        ("bics r0, r1", [1, 1, 1]),
    ],
)
def test_taken_branches(text, cycles):
    branch = DecodedInstruction.parse(text)
    assert [core.duration(branch) + core.refill(branch) for core in (CORTEX_M0, CORTEX_M0PLUS, CORTEX_M4)] == cycles


def test_comments_are_not_operands():
    literal = DecodedInstruction(TimingClass.LOAD, frozenset({"r3"}), frozenset({"r15"}))
    assert DecodedInstruction.parse("ldr\tr3, [pc, #20]\t@ (d4 <r0+0x1c>)") == literal


def test_a_scheduler_can_ask_before_it_issues():
    load, other_load, multiply = parsed("vldrw.u32 q0, [r0]; vldrw.u32 q1, [r1]; vfma.f32 q2, q3, q4")
    pipeline = Pipeline(CORTEX_M55)
    pipeline.issue(load)
    assert (pipeline.stall(other_load), pipeline.stall(multiply), pipeline.now) == (1, 0, 1)


def test_only_cores_with_a_table_claim_cycles():
    modelled = {name for name in TARGET_NAMES if resolve_target(name).timings}
    assert modelled == {"cortex-m0", "cortex-m0plus", "cortex-m3", "cortex-m4", "cortex-m55"}
    assert resolve_target("cortex-m4+nofp").timings in {CORTEX_M4}
