import re

import pytest

from aot import CompileError, ops
from aot.errors import UsageError
from aot.ir import Graph, placeholder
from aot.options import Memory
from tests.memory.networks import bottleneck, compiled, plan_of, stack


def test_a_limit_that_is_met_changes_nothing():
    whole = plan_of(bottleneck())
    plan = plan_of(bottleneck(), max_ram=whole.scratch_size)
    assert (plan.scratch_size, plan.rolled) == (whole.scratch_size, set())


def test_a_looser_limit_gets_taller_batches():
    plans = [plan_of(bottleneck(), max_ram=limit) for limit in (20_000, 4096)]
    assert [plan.program.steps[0].paces[0].batch for plan in plans] == [4, 1]


def test_the_refusal_gives_a_limit_that_works_and_what_is_live():
    graph = bottleneck()
    graph.nodes[0].output.name = "expanded"
    with pytest.raises(CompileError, match="no plan fits --max-ram 1,000") as refusal:
        plan_of(graph, max_ram=1000)
    assert re.search(r"3,072  'expanded'", str(refusal.value))
    least = int(re.search(r"least possible is ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert plan_of(graph, max_ram=least).scratch_size == least
    for optimize in ("speed", "ram"):
        with pytest.raises(CompileError):
            plan_of(graph, max_ram=least - 1, optimize=optimize)


def test_the_least_limit_works_when_it_is_no_multiple_of_the_alignment():
    graph, options = stack(3, "int8", channels=3), {"io_in_scratch": True, "target": "x86-64-v4"}
    least = plan_of(graph, optimize="ram", **options).scratch_size
    assert least % 64 and plan_of(graph, max_ram=least, **options).scratch_size == least


def test_weights_past_the_flash_limit_are_refused():
    size = compiled(bottleneck(), optimize="flash").sources.weights_size
    assert compiled(bottleneck(), max_flash=size).sources.weights_size <= size
    with pytest.raises(CompileError, match=f"weights alone take {size:,} bytes"):
        compiled(bottleneck(), max_flash=size - 1)


def test_a_microcontroller_cannot_have_gigabytes():
    x = placeholder("float32", (1 << 29,))
    with pytest.raises(CompileError, match="cannot address"):
        plan_of(Graph((x,), (ops.scalar("neg", x),)), target="cortex-m4", io_in_scratch=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_ram": 0}, "at least 1 byte"),
        ({"max_transfer": 64}, "add --stream-weights"),
        ({"stream_weights": 8}, "at least 64 bytes"),
        ({"stream_weights": 4096, "memories": [Memory("tcm", 2048)]}, "memory tcm"),
    ],
)
def test_limits_that_make_no_sense(options, message):
    with pytest.raises(UsageError, match=message):
        plan_of(bottleneck(), **options)
