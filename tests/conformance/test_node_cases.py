"""ONNX's own node cases, through its own runner, on C that is built with ASan and UBSan."""

import re
import tomllib
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from onnx.backend.test import BackendTest

from aot import api, backend

pytestmark = pytest.mark.slow

GROUPS = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())["group"]
EXCEPTIONS = {case: group["error"] for group in GROUPS for case in group["cases"]}
SHARDS = 16
STRICT = "-Wall -Wextra -Werror -pedantic"
QUICK_TO_BUILD = (
    "-O0 -g0 -pipe -fuse-ld=gold -fsanitize-undefined-trap-on-error --param asan-instrumentation-with-call-threshold=0"
)


@pytest.fixture(scope="module")
def cases():
    """Each case's test function, by name."""
    prepare = partial(backend.prepare, cc="gcc", cflags=f"{STRICT} {QUICK_TO_BUILD}", sanitize=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ONNX overflows on purpose as it makes the expected values
        runner = BackendTest(SimpleNamespace(prepare=prepare, supports_device=backend.supports_device))
    suite = runner.test_cases["OnnxBackendNodeModelTest"]
    names = [name for name in vars(suite) if name.endswith("_cpu")]
    return {name.removesuffix("_cpu"): getattr(suite(name), name) for name in sorted(names)}


@pytest.fixture
def shared_builds(monkeypatch):
    """Cases whose C differs only in comments share one program. A case and its `_expanded` twin often do."""
    built, load = {}, api.load

    def load_once(compilation, build):
        model = compilation.model
        code = re.sub(r"/\*.*?\*/|#if MODEL_HASH != \w+", "", compilation.sources.source, flags=re.DOTALL)
        key = code, *((port.type, port.bounded) for port in (*model.inputs, *model.outputs))
        if key not in built:
            built[key] = model, load(compilation, build)
        first, run = built[key]

        def renamed(inputs):
            outputs = run({old.name: inputs[new.name] for old, new in zip(first.inputs, model.inputs, strict=True)})
            return {new.name: outputs[old.name] for old, new in zip(first.outputs, model.outputs, strict=True)}

        return renamed

    monkeypatch.setattr(api, "load", load_once)


def surprise(name, case):
    """What went otherwise than exceptions.toml says, if anything."""
    try:
        case()
    except Exception as error:
        text = f"{type(error).__name__}: {' '.join(str(error).split())}"
        return None if name in EXCEPTIONS and re.search(EXCEPTIONS[name], text) else f"{name}: {text[:600]}"
    return f"{name} passes now; take it out of exceptions.toml" if name in EXCEPTIONS else None


@pytest.mark.usefixtures("shared_builds")
@pytest.mark.parametrize("shard", range(SHARDS))
def test_each_case_passes_or_is_a_listed_exception(cases, shard):
    chosen = list(cases.items())[len(cases) * shard // SHARDS : len(cases) * (shard + 1) // SHARDS]
    surprises = list(filter(None, (surprise(name, case) for name, case in chosen)))
    if surprises:
        pytest.fail("\n".join(surprises), pytrace=False)


def test_the_docs_give_the_number_that_pass(cases):
    assert EXCEPTIONS.keys() <= cases.keys()
    docs = Path(__file__).parents[2] / "docs" / "operators.md"
    assert f"{len(cases) - len(EXCEPTIONS):,} of the {len(cases):,} node cases" in docs.read_text()
