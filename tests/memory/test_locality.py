import numpy as np
import pytest

from aot import ops, reference
from aot.ir import Graph, constant, placeholder
from tests.memory.networks import assert_agree, bottleneck, inputs_for, plan_of, run

LARGE = bottleneck(rows=1024)


def test_images_beyond_the_cache_go_depth_first():
    assert len(plan_of(LARGE, target="x86-64-v3").rolled) == 3
    assert_agree(run(LARGE, target="native"), reference.run(LARGE, inputs_for(LARGE)))


def test_images_within_it_stay_whole():
    assert not plan_of(bottleneck(), target="x86-64-v3").rolled


def test_sequences_stay_whole():
    x = placeholder("float32", (1, 4096, 4))
    wide = ops.matmul(x, constant(np.ones((4, 64), np.float32)))
    assert not plan_of(
        Graph((x,), (ops.matmul(wide, constant(np.ones((64, 4), np.float32))),)), target="x86-64-v3"
    ).rolled


@pytest.mark.parametrize(
    "options", [{"target": "cortex-m4", "max_ram": 1 << 24}, {"threads": 2}, {"debug_memory": "no-reuse"}]
)
def test_it_is_only_for_one_big_core(options):
    assert not plan_of(LARGE, **{"target": "x86-64-v3", **options}).rolled
