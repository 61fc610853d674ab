"""The commands and Python that the README and the docs show really run, and their links lead somewhere."""

import re
import shutil
import sys

import pytest

from tests.command import BEEP, DIGITS, DIGITS_INT8, DIGITS_TFLITE, ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [code for excused, kind, code in found if kind == language and not excused]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")], ids=lambda page: page.name
)
def test_the_snippets_run(page, tmp_path):
    for folder in ("examples", "benchmarks", "fuzz", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name, model in {"model.onnx": DIGITS, "model_int8.onnx": DIGITS_INT8, "beep.onnx": BEEP}.items():
        shutil.copy(model, tmp_path / name)
    shutil.copy(ROOT / "examples/wake/wake.onnx", tmp_path)
    shutil.copy(DIGITS_TFLITE, tmp_path / "model.tflite")
    for script in blocks(page, "sh"):
        # `set -e` lets the left side of && fail, unless it is on the last line.
        checked = re.sub(r"(?m)^(.*&&.*[^\\\n])$", r"\1\ntest $? = 0", script)
        run("bash", "-euo", "pipefail", "-c", checked, cwd=tmp_path)
    run(sys.executable, "-c", "\n".join(blocks(page, "python")), cwd=tmp_path)


@each_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_build_rules_shown_are_those_of_the_example():
    page, example = ROOT / "docs/integration.md", ROOT / "examples/digits"
    assert blocks(page, "make")[0] in (example / "Makefile").read_text()
    assert set(blocks(page, "cmake")[0].splitlines()) <= set((example / "CMakeLists.txt").read_text().splitlines())
