import pytest

from aot import CompileError, reference
from aot.lowering.program import Counter, Repeat
from aot.options import Memory
from tests.memory.networks import assert_agree, bottleneck, inputs_for, plan_of, run
from tests.memory.programs import planned, result, step, tensor


def test_the_busier_buffer_gets_the_faster_memory():
    idle, busy = tensor(64), tensor(64)
    steps = step(idle), step(busy), Repeat(Counter(), 10, [step(result(), busy)]), step(result(), idle, busy)
    plan = planned(*steps, memories=[Memory("tcm", 64), Memory("sram", 64)])
    assert (plan.slots[busy.buffer].arena, plan.slots[idle.buffer].arena) == (0, 1)


def test_a_busy_buffer_gives_way_if_nothing_else_would_fit():
    large, busy = tensor(128), tensor(16)
    steps = step(large), step(busy), Repeat(Counter(), 10, [step(result(), busy)]), step(result(), large, busy)
    plan = planned(*steps, memories=[Memory("tcm", 128), Memory("sram", 16)])
    assert [arena.size for arena in plan.arenas] == [128, 16]


def test_slower_memories_stay_empty_if_they_can():
    plan = plan_of(bottleneck(), memories=[Memory("tcm", 1 << 20), Memory("sram", 1 << 20)])
    assert [arena.size for arena in plan.arenas] == [plan_of(bottleneck()).scratch_size, 1]


def test_layers_roll_to_fit_three_small_memories():
    graph, memories = bottleneck(), [Memory("tcm", 1024), Memory("sram", 4096), Memory("psram", 8192)]
    plan = plan_of(graph, memories=memories, io_in_scratch=True)
    assert plan.rolled and all(1 < a.size <= m.size for a, m in zip(plan.arenas, memories, strict=True))
    outputs = run(graph, memories=memories, io_in_scratch=True, debug_memory="poison")
    assert_agree(outputs, reference.run(graph, inputs_for(graph)))


def test_memories_that_are_too_small_are_named():
    with pytest.raises(CompileError, match="memory sram, which has 1,024 bytes and would need 3,072"):
        plan_of(bottleneck(), memories=[Memory("tcm", 1024), Memory("sram", 1024)])
