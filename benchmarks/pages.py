"""Writes a benchmark's figures into a page of the docs."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

START, END = f"<!-- benchmarks/{Path(sys.argv[0]).name} writes from here -->", "<!-- to here -->"


def write_page(page: Path, text: str) -> None:
    """Replaces what an earlier run wrote, and keeps the rest of the page."""
    before, _, rest = (page.read_text(encoding="utf-8") if page.exists() else "").partition(START)
    after = rest.partition(END)[2] or "\n"
    page.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}", encoding="utf-8")


def write_picture(page: Path, figure: Figure) -> str:
    """Beside the page, and the same bytes for the same figures. Gives the file's name."""
    picture = page.with_suffix(".svg")
    picture.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.hashsalt": "aotc", "svg.fonttype": "none"}):
        figure.savefig(picture, metadata={"Date": None})
    return picture.name


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A name, and then numbers."""
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(headings) - 1), *lines[1:]])
