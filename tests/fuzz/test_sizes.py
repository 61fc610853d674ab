"""A slice of the fuzzer of sizes at run time, and proof that it notices faults."""

from collections import Counter

import pytest

from aot.harness.build import Build
from aot.lowering.demands import Prefix
from aot.options import Options
from fuzz.checks import FindError, Setting
from fuzz.sizes import stretched
from fuzz.sizes.checks import check
from fuzz.sizes.graphs import generate


def run_seeds(seeds, target="generic", *, sanitize=False, code=True):
    tally = Counter()
    for seed in seeds:
        check(generate(seed), Setting(Options(target=target), Build(cflags="-O1", sanitize=sanitize)), tally, code=code)
    return tally


def test_random_imports_equal_onnxruntime_at_each_size():
    assert run_seeds(range(15), code=False)["calls against onnxruntime"] > 40


def test_onnxruntime_is_not_run_past_a_window_that_does_not_fit():
    """On this graph it would crash."""
    assert run_seeds([40071], code=False)["refused calls"] > 0


def test_a_range_in_any_graph_equals_single_sizes():
    tally = Counter()
    for seed in range(30):
        stretched.check(stretched.generate(seed), Setting(), tally, code=False)
    assert tally["calls against one size"] > 40


@pytest.mark.slow
@pytest.mark.parametrize(("target", "first"), [("native", 100), ("cortex-m55", 110)])
def test_in_c(target, first):
    assert run_seeds(range(first, first + 6), target, sanitize=target == "native")[f"on {target}"] >= 4


@pytest.mark.slow
def test_a_window_whose_reach_is_forgotten_is_noticed(monkeypatch):
    monkeypatch.setattr(Prefix, "through", lambda self, along: self)
    with pytest.raises(FindError, match="C differs"):
        run_seeds(range(10))
