"""The HTML report, in Chromium."""

import onnx
import pytest

import aot
from aot.report.page import page as html_of
from tests.command import DIGITS
from tests.models import parse

pytestmark = pytest.mark.slow
MARKUP = '</title></svg></td><b id="from-name">&amp;'


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, which must raise no error and load nothing else."""
    page, events = browser.new_page(), []
    page.on("pageerror", events.append)
    page.on("request", lambda request: events.append(request.url))
    path = tmp_path / "report.html"

    def opened(report):
        path.write_text(html_of(report), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    assert events == [path.as_uri()]
    page.close()


def test_the_picture_shows_each_buffer_and_marks_the_peak(show):
    report = aot.compile(DIGITS).report()
    page = show(report)
    boxes = [box.bounding_box() for box in page.locator("rect.buffer").all()]
    assert len(boxes) == len(report["buffers"])
    sizes = sorted(buffer["bytes"] for buffer in report["buffers"])
    heights = sorted(box["height"] for box in boxes)
    assert heights[-2] / heights[-1] == pytest.approx(sizes[-2] / sizes[-1], abs=0.02)
    assert f"at step {report['peak_step']}" in page.locator("svg").text_content()
    assert page.locator("#steps tr.peak td").first.text_content() == str(report["peak_step"])


def test_a_click_sorts_by_number(show):
    page = show(aot.compile(DIGITS).report())
    page.get_by_role("button", name="MACs").click()
    assert page.locator("#steps td:nth-child(3)").all_text_contents()[:3] == ["73,728", "32,768", "9,216"]
    page.get_by_role("button", name="MACs").click()
    assert page.locator("#steps td:nth-child(3)").last.text_content() == "73,728"


def test_names_stay_text(show):
    model = onnx.load(DIGITS)
    for node in model.graph.node:
        node.name += MARKUP
        node.input[:] = [name + MARKUP * name.startswith("/") for name in node.input]
        node.output[:] = [name + MARKUP * name.startswith("/") for name in node.output]
    page = show(aot.compile(model).report())
    assert page.locator("#from-name").count() == 0
    assert MARKUP in page.locator("#steps").text_content()


def test_a_model_with_nothing_to_do_has_a_page(show):
    assert "0 multiply-adds" in show(aot.compile(parse("g (float[0] x) => (y) { y = Neg(x) }")).report()).text_content(
        "dl"
    )
