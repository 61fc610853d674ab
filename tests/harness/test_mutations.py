"""Each step of each of the project's models is damaged in turn, and both `verify` and the self-test must notice."""

import pytest

from aot.compiler import compile_model
from aot.harness.build import Build
from aot.harness.devices import TappedProgram
from aot.harness.verify import VerifyRequest, judge, runs, verifier
from aot.harness.verify.diagnosis import Fault
from aot.options import Options
from tests.budgets.networks import FLOAT, INT8, network
from tests.command import BEEP, DIGITS, DIGITS_INT8

HOOK = """#include <stdio.h>
#include <stdlib.h>
static int changed;
__attribute__((destructor)) static void report(void) {
    if (changed) fclose(fopen(getenv("CHANGED"), "w"));
}
static void damage(int step, unsigned char *result, size_t size) {
    if (!getenv("STEP") || step != atoi(getenv("STEP")) || !size) return;
    for (size_t k = getenv("ONE_ELEMENT") ? size - 1 : 0; k < size; k++) {
        const unsigned char damaged = getenv("ONE_ELEMENT") ? result[k] ^ 0x41 : 0;
        if (result[k] != damaged) changed = 1;
        result[k] = damaged;
    }
}
#define MODEL_STEP_HOOK(step, output, size) damage(step, (unsigned char *)(output), size)
"""
EXAMPLES = {"digits": DIGITS, "digits_int8": DIGITS_INT8, "beep": BEEP}
CASES = [
    ("digits_int8", "ram"),
    ("beep", "speed"),
    *(pytest.param(name, "speed", marks=pytest.mark.slow) for name in ("digits", "digits_int8", *FLOAT, *INT8)),
    *(pytest.param(name, "ram", marks=pytest.mark.slow) for name in ("digits", "resnet_f32", "mobilenet_int8")),
]


@pytest.mark.parametrize(("name", "optimize"), CASES)
def test_every_step_that_matters_is_caught(name, optimize, tmp_path, monkeypatch):
    (tmp_path / "hook.h").write_text(HOOK)
    build = Build(cflags=f"-O1 -include {tmp_path / 'hook.h'}")
    source = EXAMPLES.get(name) or network(name)
    states = {"next_state": "state"} if name == "beep" else {}
    compilation = compile_model(source, Options(optimize=optimize, states=states, self_test=True))
    program = TappedProgram(compilation, build)
    monkeypatch.setattr(verifier, "TappedProgram", lambda *_: program)
    # What follows a wrong step is slow, and has tests of its own.
    monkeypatch.setattr(runs, "blame_step", lambda _, wrong, *rest: Fault("run", "", "", "", wrong.step))
    monkeypatch.setattr(judge.Judge, "_follow_ties", lambda *_: None)

    def verdict():
        return verifier.verify(source, compilation, VerifyRequest(samples=1, build=build))

    def was_changed():
        """A result that is zero anyway is not damaged by zeros."""
        found = changed.exists()
        changed.unlink(missing_ok=True)
        return found

    healthy = verdict()
    assert healthy.passed
    changed = tmp_path / "changed"
    monkeypatch.setenv("CHANGED", str(changed))
    caught = 0
    for step, call in enumerate(compilation.plan.calls):
        monkeypatch.setenv("STEP", str(step))
        monkeypatch.delenv("ONE_ELEMENT", raising=False)
        assert program.self_test() == 4 or not was_changed(), f"the self-test missed step {step}"
        was_changed()
        # Damage to a move, or to rows that a rolling chain has not reached, shows in another step.
        shows_itself = call.values and call not in compilation.plan.rolled
        for one_element in (False, True) if shows_itself else (False,):
            if one_element:
                monkeypatch.setenv("ONE_ELEMENT", "1")
            fault = verdict().fault
            if was_changed():
                assert fault, f"verify missed step {step}"
                assert fault.step == step or not shows_itself
                caught += 1
    assert caught >= healthy.steps
