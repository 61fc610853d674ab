import numpy as np
import pytest

from aot import ops
from aot.ir.types import I8, I32
from aot.ir.window import Window
from aot.memory import weight_size
from aot.options import Options
from aot.passes.pipeline import name_of, preparation
from aot.targets import resolve_target
from tests.lowering.programs import Case
from tests.memory.networks import bottleneck, compiled

PREPARATION = list(map(name_of, preparation(Options(), resolve_target("generic"), None)))


def integer_layers(case):
    x, windows = case.input(I8, (1, 6, 6, 8)), [Window(3, before=1, after=1)] * 2
    return [
        ops.conv(x, weights, case.weights(I32, (8,)), windows, 8 // weights.shape[-1], fill=-3)
        for weights in (case.weights(I8, (8, 3, 3, 8)), case.weights(I8, (8, 3, 3, 1)), case.input(I8, (8, 3, 3, 8)))
    ]


def test_each_attempt_is_timed_and_only_the_last_has_graphs():
    stages = compiled(bottleneck(), max_ram=4096).stages
    assert [stage.name for stage in stages] == [*[*PREPARATION, "lower", "plan"] * 2, "emit"]
    assert [stage for stage in stages if stage.operations is not None] == list(stages[len(PREPARATION) + 2 : -3])


def test_weights_over_the_limit_are_packed_for_flash():
    size = weight_size(compiled(wide_convolution(), target="x86-64-v3", optimize="flash").plan.program, Options())
    for limit, attempts in ((size, 2), (100 * size, 1)):
        stages = compiled(wide_convolution(), target="x86-64-v3", max_flash=limit).stages
        assert [stage.name for stage in stages].count("lower") == attempts


def wide_convolution():
    case = Case()
    x, weights = case.input(np.float32, (1, 32, 32, 32)), case.weights(np.float32, (32, 3, 3, 32))
    return case.graph([ops.conv(x, weights, None, [Window(3)] * 2)])


def test_the_model_keeps_the_graph_from_before_it_was_prepared(capsys):
    case = Case()
    graph = case.graph(integer_layers(case))
    assert compiled(graph, target="x86-64-v3", dump_after=["widen_integers"]).model.graph is graph
    assert "i16[1,6,6,8]" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["generic", "native"])
def test_integer_layers_are_right_without_widening(target):
    case = Case()
    case.check(integer_layers(case), target, disable_passes=["widen_integers"])
