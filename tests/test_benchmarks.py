import cProfile
import os
import pstats
import re
import runpy
import shutil
import sys
import tracemalloc
from pathlib import Path

import pytest

import aot
from tests.command import BEEP, DIGITS_INT8, ROOT, aotc, run


@pytest.mark.slow
def test_one_command_writes_the_table_and_the_plot_and_keeps_the_rest_of_the_page(tmp_path):
    shutil.copy(BEEP, tmp_path)
    page = tmp_path / "speed.md"
    page.write_text("Before\n<!-- benchmarks/compare.py writes from here -->stale<!-- to here -->\nAfter\n")
    run(sys.executable, ROOT / "benchmarks/compare.py", tmp_path, "--turns", "1", "--page", page)
    assert re.fullmatch(
        r"(?s)Before\n.*\(speed\.svg\).*\| beep( \| [\d.,]+){3} \|  \| [\d.]+ \|.*\nAfter\n", page.read_text()
    )
    assert "stale" not in page.read_text()
    assert ">beep<" in (tmp_path / "speed.svg").read_text()


@pytest.mark.slow
def test_the_figures_for_microcontrollers_are_those_of_bench(tmp_path):
    model, page = tmp_path / "kws_int8.onnx", tmp_path / "boards.md"
    shutil.copy(DIGITS_INT8, model)
    run(sys.executable, ROOT / "benchmarks/microcontrollers.py", model, "--page", page)
    bench = aotc("bench", model, "--target", "cortex-m55", "--io-in-scratch").stdout
    cycles = re.search(r"modelled ([\d,]+) cycles", bench)[1]
    assert f"| kws_int8 | {cycles} |" in page.read_text(encoding="utf-8")
    assert ">kws_int8<" in (tmp_path / "boards.svg").read_text(encoding="utf-8")


@pytest.mark.slow
def test_instructions_stay_within_their_limits():
    """Those are for models that only $AOTC_MODELS has."""
    folder = os.environ.get("AOTC_MODELS")
    models = sorted(Path(folder).glob("kws_*/model.onnx")) if folder else [BEEP]
    table = run(sys.executable, ROOT / "benchmarks/instructions.py", *models).stdout
    assert len(re.findall(r"(?m)^\| \w+( \| [\d,]+ \([\d.]+\)){4} \|$", table)) == len(models) > 0


@pytest.mark.slow
def test_the_work_and_memory_of_compiling_grow_in_step_with_the_model():
    network = runpy.run_path(ROOT / "benchmarks/compile_time.py")["network"]

    def cost(blocks):
        model = network(blocks)
        tracemalloc.start()
        try:
            with cProfile.Profile() as profile:
                assert aot.compile(model, target="x86-64-v3").source
            return pstats.Stats(profile).total_calls, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    cost(1)  # so that loading templates is not counted
    (calls, memory), (more_calls, more_memory) = cost(3), cost(30)
    assert more_calls < 12 * calls
    assert more_memory < 12 * memory
