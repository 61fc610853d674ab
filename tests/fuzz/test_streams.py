"""A slice of the fuzzer of streams, and proof that it notices faults."""

from collections import Counter

import pytest

from aot.harness.build import Build
from aot.options import Options
from aot.streams.start import Start
from fuzz.checks import Setting
from fuzz.streams.campaign import run_batch

QUICK = Setting(Options(), Build(cflags="-O0"))


def test_random_streams_equal_the_whole_model():
    tally = Counter()
    assert run_batch(range(10), QUICK, tally, code=False) == []
    assert tally["windows"] >= 3 <= tally["signals"]


@pytest.mark.slow
@pytest.mark.parametrize(("target", "first"), [("native", 100), ("cortex-m4", 120)])
def test_in_c(target, first):
    tally = Counter()
    assert run_batch(range(first, first + 20), Setting(Options(target=target), Build()), tally) == []
    assert tally[f"on {target}"] == 20


@pytest.mark.slow
def test_a_signal_that_starts_wrong_is_noticed(monkeypatch):
    monkeypatch.setattr(Start, "padded", lambda self, x, *_: x)
    assert any("numpy differs" in str(error) for _, error in run_batch(range(20), QUICK, Counter(), code=False))
