import re
import shutil
import sys

import pytest

from tests.command import BEEP, ROOT, run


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
