"""A slice of the fuzzer of primitives, and proof that it notices faults."""

from collections import Counter

import pytest

from aot.harness.build import Build
from aot.lowering import destinations
from aot.options import Options
from fuzz.campaign import shrunk
from fuzz.checks import Setting
from fuzz.primitives.campaign import checked, run_batch
from fuzz.primitives.shrink import shrink

QUICK = Setting(Options(), Build(cflags="-O0"))


def test_the_passes_keep_the_meaning_of_random_graphs():
    tally = Counter()
    assert list(run_batch(range(30), QUICK, tally, code=False)) == []
    assert tally == Counter(graphs=30)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "first"), [("native", 100), ("cortex-m4", 120), ("cortex-m55", 140)])
def test_in_c(target, first):
    tally = Counter()
    assert list(run_batch(range(first, first + 20), Setting(Options(target=target), Build()), tally)) == []
    assert tally[f"on {target}"] == 20


@pytest.mark.slow
def test_an_update_in_place_that_comes_too_soon_is_noticed_and_shrunk(monkeypatch):
    monkeypatch.setattr(destinations, "_last_reads", lambda graph: Counter())
    find = next(run_batch(range(30), QUICK, Counter(), families=["movement", "control"]))
    assert find.error.stage == "C differs"
    assert len(shrunk(find, checked, shrink).case.graph.nodes) < len(find.case.graph.nodes)
