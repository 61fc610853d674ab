"""The example's page, in Chromium."""

import pytest

from aot.resources import CMAKE
from tests.command import ROOT, run

pytestmark = pytest.mark.slow
STROKES = {
    0: [(16, 3), (10, 8), (8, 16), (10, 25), (16, 29), (22, 25), (24, 16), (22, 7), (16, 3)],
    2: [(9, 7), (14, 2), (20, 5), (20, 13), (11, 28), (26, 28)],
    3: [(9, 5), (16, 2), (21, 6), (15, 14), (23, 19), (23, 26), (16, 30), (9, 28)],
}
"""In the canvas's 32 by 32 dots."""


def test_the_page_reads_what_is_drawn(browser, tmp_path):
    toolchain = CMAKE / "toolchains/wasm32.cmake"
    run("cmake", "-S", ROOT / "examples/web", "-B", tmp_path, f"-Daotc_DIR={CMAKE}", "--toolchain", toolchain)
    run("cmake", "--build", tmp_path)
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.route("**/*", lambda route: route.fulfill(path=tmp_path / route.request.url.rpartition("/")[2]))
    page.goto("http://digits.test/index.html")
    for digit, points in STROKES.items():
        page.get_by_text("Make it as tall").wait_for()
        box = page.locator("canvas").bounding_box()
        for position, (x, y) in enumerate(points):
            page.mouse.move(box["x"] + x * box["width"] / 32, box["y"] + y * box["height"] / 32)
            if position == 0:
                page.mouse.down()
        page.mouse.up()
        assert page.locator("output").inner_text().startswith(f"This is a {digit}, with probability")
        page.get_by_role("button", name="Clear").click()
    assert errors == []
