"""Holds docs/operators.md to the registry. Run as a script, this file rewrites the page's list."""

import re
import textwrap
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from onnx import defs

from aot import CompileError
from aot.frontend import supported_operators
from aot.frontend.onnx.library import REFUSED
from aot.frontend.onnx.registry import OPERATORS
from tests.models import run_reference, single

PAGE = Path(__file__).parents[3] / "docs" / "operators.md"
HEADING = "## Supported operators\n"


def current_page():
    parts = [PAGE.read_text().partition(HEADING)[0] + HEADING.strip()]
    for domain, group in groupby(supported_operators(), key=lambda row: row[0]):
        rows, limited = list(group), {}
        for _, name, limits in rows:
            limited.setdefault(limits, []).append(name)
        parts += [f"### {domain or 'ai.onnx'}", textwrap.fill(", ".join(name for _, name, _ in rows) + ".", 120)]
        lines = [f"| {', '.join(names)} | {limits} |" for limits, names in limited.items() if limits]
        parts += ["\n".join(["| Operator | Limits |", "|---|---|", *lines])] if lines else []
    return "\n\n".join(parts) + "\n"


def test_the_page_lists_what_the_registry_holds():
    assert PAGE.read_text() == current_page(), "run python -m tests.frontend.onnx.test_catalog"


def test_every_operator_of_onnx_is_supported_or_refused_with_a_reason():
    supported = {(domain, name) for domain, name, _ in supported_operators()}
    assert {each.name for each in defs.get_all_schemas() if (each.domain, each.name) not in supported} == set(REFUSED)


@pytest.mark.parametrize(
    ("op_type", "domain", "reason"),
    [
        ("StringConcat", "", "strings are not supported"),
        ("ImageDecoder", "", "image decoding is not supported"),
        ("Adam", "ai.onnx.preview.training", "training operators are not supported"),
        ("DictVectorizer", "ai.onnx.ml", "maps are not supported"),
    ],
)
def test_a_refusal_gives_its_reason(op_type, domain, reason):
    with pytest.raises(CompileError, match=f"{op_type}.*{reason}"):
        run_reference(single(op_type, {"x": np.zeros(2, np.uint8)}, opset=1 if domain else 21, domain=domain), {})


def test_the_page_s_python_runs_and_its_operator_works():
    for snippet in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(snippet, {})
    try:
        inputs = {"x": np.float32([1, -4])}
        (y,) = run_reference(single("ScaledPeak", inputs, opset=1, domain="acme", gain=2.0), inputs)
    finally:
        del OPERATORS["acme", "ScaledPeak"]
    assert y.tolist() == [0.5, -2]


if __name__ == "__main__":
    PAGE.write_text(current_page())
