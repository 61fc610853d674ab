"""Draws the README's picture: the scratch buffer of the example model, as `aotc report` shows it."""

from pathlib import Path

import aot
from aot.report.page import picture

root = Path(__file__).resolve().parent.parent
report = aot.compile(root / "examples/digits/digits.onnx").report()
(root / "docs/scratch.svg").write_text(picture(report) + "\n", encoding="utf-8")
