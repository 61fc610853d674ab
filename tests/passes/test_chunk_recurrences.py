"""`chunk_recurrences` and `trim_loops`, on recurrent networks as exporters write them."""

import numpy as np
import pytest

from aot import reference
from aot.compiler import compile_model
from aot.frontend import import_model
from aot.options import Options
from aot.passes import optimize, prepare
from aot.report.facts import report_of
from aot.targets import resolve_target
from tests.models import assert_same, check, parse, random, random_inputs, run_compiled, run_onnxruntime

HIDDEN = 16
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HEADS = {
    "last step": ("y", "e = Gather(s2, last) y = MatMul(e, dense)"),
    "early step": ("y", "e = Gather(s2, early) y = MatMul(e, dense)"),
    "every step": ("y", "p = MatMul(s2, dense) y = Softmax(p)"),
    "mean": ("y", "y = ReduceMean(s2, time)"),
    "states too": ("y, h1, h2, s1", "y = MatMul(s2, dense)"),
    "the last state scales every step": ("y", "m = ReduceMax(h1) y = Mul(s2, m)"),
    "residual": ("y", "r = Add(s1, s2) y = MatMul(r, dense)"),
    "against time": ("y", "f = Slice(s1, end, start, time, end) y = Add(f, s2)"),
}


def network(kind="GRU", steps=48, batch=1, direction="forward", head="last step", second_state="", lengths=False):
    """Two layers, and a head on the second's sequence."""
    count = 1 + (direction == "bidirectional")
    constants = {"last": np.int64(-1), "early": np.int64(20), "time": [0], "end": [-1], "start": [-steps - 1]}
    constants |= {"merged": [steps, batch, count * HIDDEN], "dense": random(count * HIDDEN, 3)}
    constants |= {"lengths": np.int32([steps - 5] * batch)} if lengths else {}
    layers = ""
    for k, features in ((1, 16), (2, count * HIDDEN)):
        constants[f"w{k}"] = random(count, GATES[kind] * HIDDEN, features, seed=k) / 4
        constants[f"r{k}"] = random(count, GATES[kind] * HIDDEN, HIDDEN, seed=k + 2) / 4
        operands = f'{"x" if k == 1 else "s1"}, w{k}, r{k}, "", {"lengths" if lengths else chr(34) * 2}'
        operands += f", {second_state}" if k == 2 and second_state else ""
        layers += f"""o{k}, h{k} = {kind}<hidden_size={HIDDEN}, direction="{direction}">({operands})
            t{k} = Transpose<perm=[0,2,1,3]>(o{k}) s{k} = Reshape(t{k}, merged) """
    outputs, nodes = HEADS[head]
    return parse(f"g (float[{steps},{batch},16] x) => ({outputs}) {{ {layers} {nodes} }}", **constants)


def assert_right(model, **options):
    options, target, inputs = Options(**options), resolve_target("cortex-m4"), random_inputs(model)
    graph = prepare(optimize(import_model(model, options).graph, options, target), options, target)
    assert_same(reference.run(graph, list(inputs.values())), run_onnxruntime(model, inputs))


def facts(model, **options):
    return report_of(compile_model(model, Options(target="cortex-m4", **options)))


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    ("kind", "steps", "batch", "direction"),
    [("GRU", 48, 1, "forward"), ("LSTM", 37, 2, "reverse"), ("RNN", 37, 1, "bidirectional")],
)
def test_chunks_give_what_the_whole_sequence_does(kind, steps, batch, direction, head):
    assert_right(network(kind, steps, batch, direction, head))


@pytest.mark.parametrize("options", [{}, {"optimize": "ram"}])
@pytest.mark.parametrize("settings", [{"second_state": "h1"}, {"lengths": True}, {"batch": 3, "head": "every step"}])
def test_other_forms_of_network(settings, options):
    assert_right(network(steps=37, **settings), **options)


@pytest.mark.parametrize(("steps", "direction"), [(400, "forward"), (401, "reverse")])
def test_only_the_result_is_ever_whole(steps, direction):
    model = network("LSTM", steps, direction=direction, head="every step")
    chunked, whole = facts(model), facts(model, disable_passes=["chunk_recurrences"])
    assert chunked["scratch_bytes"] <= 6144 + steps * 3 * 4 < whole["scratch_bytes"] / 10
    assert chunked["weight_bytes"] < 1.05 * whole["weight_bytes"]


def test_the_least_ram_is_one_step():
    assert facts(network(), optimize="ram")["scratch_bytes"] <= 768


def test_no_trips_are_made_after_the_last_step_that_is_read():
    last, early = (facts(network(head=head))["macs"] for head in ("last step", "early step"))
    assert early < 0.45 * last


@pytest.mark.parametrize("settings", [{"head": "states too"}, {"direction": "bidirectional", "batch": 2}])
def test_the_code_is_right(settings):
    check(network("LSTM", 37, **settings), run=run_compiled, target="generic", debug_memory="poison")
