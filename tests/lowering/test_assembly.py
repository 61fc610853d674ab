"""The assembler's own work. tests/lowering/microkernels runs what it writes."""

import pytest

from aot.lowering.assembly import VECTOR, Address, Assembler
from aot.lowering.assembly.registers import OutOfRegistersError
from aot.targets.timings import CORTEX_M4, CORTEX_M55


def mnemonics(assembly):
    return [each.mnemonic for each in assembly.code]


def test_loads_are_joined_and_the_cycles_follow():
    asm = Assembler(CORTEX_M4)
    x, total = asm.argument("x"), asm.argument("total")
    for offset in (0, 4, 8):
        asm("add", total, total, asm.new("value", "ldr", Address(x, offset)))
    assembly = asm.finish()
    assert mnemonics(assembly) == ["ldr"] * 3 + ["add"] * 3
    assert assembly.cycles() == 4 + 3


def test_a_store_passes_no_load():
    asm = Assembler(CORTEX_M55)
    x, y = asm.argument("x"), asm.argument("y")
    zeros = asm.new("zeros", "vmov.i32", 0, kind=VECTOR)
    asm("vadd.i32", zeros, zeros, zeros)
    asm.new("values", "vldrw.32", Address(x), kind=VECTOR)
    asm("str", x, Address(y))
    assert mnemonics(asm.finish())[-1] == "str"


def test_what_a_loop_does_not_use_is_spilled_first():
    asm = Assembler(CORTEX_M4)
    cold = [asm.constant("cold", number) for number in range(6)]
    hot = [asm.constant("hot", number) for number in range(11)]
    with asm.repeat(9, "work"):
        for register in hot:
            asm("add", register, register, 1)
    for register in cold:
        asm("add", hot[0], hot[0], register)
    assembly = asm.finish()
    assert assembly.stack_words == 4
    assert {each.mnemonic for each in assembly.code if each.loop} == {"1:", "add", "subs", "bne"}


def test_a_spilled_pointer_is_stored_before_the_next_trip():
    asm = Assembler(CORTEX_M4)
    pointer = asm.argument("pointer")
    with asm.repeat(9, "work"):
        busy = [asm.constant("busy", number) for number in range(14)]
        for register in busy * 9:
            asm("add", register, register, 1)
        asm.advance(pointer, 44)
    asm.advance(pointer, -8)
    assembly = asm.finish()
    stored = [each.reads[0].name for each in assembly.code if each.loop and each.mnemonic == "str"]
    assert "pointer" in stored


def test_reserved_registers_are_saved_and_never_clobbered():
    asm = Assembler(CORTEX_M4)
    values = [asm.constant("value", number) for number in range(14)]
    for value in values:
        asm("add", value, value, 1)
    assembly = asm.finish()
    assert assembly.lines[0][0] == "push {r7, r9, r11}"
    assert not {"r7", "r9", "r11"} & set(assembly.clobbers)
    assert ("movs r0, #0", "value") in assembly.lines


def test_too_many_vectors_are_an_error():
    asm = Assembler(CORTEX_M55)
    vectors = [asm.new("vector", "vmov.i32", 0, kind=VECTOR) for _ in range(9)]
    for vector in vectors:
        asm("vadd.i32", vector, vector, vectors[0])
    with pytest.raises(OutOfRegistersError):
        asm.finish()


def test_arithmetic_sets_the_flags_only_where_nothing_reads_them():
    asm = Assembler(CORTEX_M4)
    x, end = asm.argument("x"), asm.argument("end")
    with asm.loop(2, "loop") as top:
        asm.advance(x, 4)
        asm("cmp", x, end)
        asm.advance(end, 1)
        asm("bne", top)
    assert [text for text, _ in asm.finish().lines[1:4]] == ["adds r0, r0, #4", "cmp r0, r1", "add r1, r1, #1"]


def test_values_that_are_loaded_often_get_the_low_registers():
    asm = Assembler(CORTEX_M4)
    x = asm.argument("x")
    held = [asm.constant("held", 1000 + number) for number in range(9)]
    for value in held:
        asm("str", asm.new("loaded", "ldr", Address(x, 4)), Address(x, 8))
        asm("str", value, Address(x, 1024))
    for value in held:
        asm("str", value, Address(x, 2048))
    loads = [text for text, _ in asm.finish().lines if text.startswith("ldr")]
    assert sum(text.split()[1] in [f"r{number}," for number in range(8)] for text in loads) == len(held)


def test_a_spilled_index_is_reloaded():
    asm = Assembler(CORTEX_M4)
    x = asm.argument("x")
    indices = [asm.constant("index", number) for number in range(20)]
    for index in indices:
        asm("str", asm.new("entry", "ldrb", Address(x, index=index)), Address(x))
    written = set()
    for each in asm.finish().code:
        assert each.mnemonic != "ldrb" or each.operands[1].index in written
        written.update(each.writes)
