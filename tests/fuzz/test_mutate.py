import pytest

from fuzz.mutate import mutated, outcome, seed_models


def test_the_seeds_compile(tmp_path):
    for model in seed_models():
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        assert outcome(tmp_path / "model.onnx") == "compiled"


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_damaged_files_compile_or_are_refused(tmp_path, count):
    seeds, outcomes = seed_models(), set()
    for number in range(count):
        (tmp_path / "model.onnx").write_bytes(mutated(seeds, number))
        outcomes.add(outcome(tmp_path / "model.onnx"))
    assert outcomes == {"compiled", "refused"}


def test_a_fault_is_reported(tmp_path):
    assert "ZeroDivisionError" in outcome(tmp_path, lambda path: 1 / 0)
