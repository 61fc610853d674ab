import re
from collections import defaultdict

import pytest

from aot import CompileError
from aot.emit.runtime import runtime_for
from aot.resources import RUNTIME_C
from aot.targets import resolve_target
from aot.targets.definitions import offers


def test_features_change_the_record():
    assert resolve_target("x86-64-v4+vnni").dot.quads == "uint8"
    assert resolve_target("cortex-m33+nodsp").libraries == ("thumb2", "fpu")
    assert "-mfloat-abi=soft" in resolve_target("cortex-m4+nofp").flags


V3 = "avx2 fma bmi1 bmi2 f16c abm movbe"
V4 = f"{V3} avx512f avx512bw avx512cd avx512dq avx512vl"


@pytest.mark.parametrize(
    ("features", "name"),
    [
        ("avx2 fma", "generic"),
        (V3, "x86-64-v3"),
        (f"{V3} avx_vnni", "x86-64-v3+avxvnni"),
        (V4, "x86-64-v4"),
        (f"{V4} avx512_vnni", "x86-64-v4+vnni"),
        ("fp asimd asimddp", "armv8-a+dotprod"),
        ("half thumb vfp edsp neon vfpv3", "armv7-a"),
    ],
)
def test_native_needs_all_that_the_flags_allow(features, name, monkeypatch):
    monkeypatch.setattr("aot.targets.catalog.host_features", lambda: set(features.split()))
    assert resolve_target("native").name == name


@pytest.mark.parametrize(("name", "advice"), [("cortex-m5", "cortex-m55"), ("cortex-m4+vnni", r"\+nofp")])
def test_an_unknown_name_gets_the_choices(name, advice):
    with pytest.raises(CompileError, match=advice):
        resolve_target(name)


def test_a_function_is_offered_only_with_all_that_it_uses():
    assert offers(resolve_target("x86-64-v3"), "aot_vf_exp")
    assert not offers(resolve_target("generic"), "aot_vf_exp")


def test_a_function_has_one_signature_in_all_instruction_sets():
    signatures = defaultdict(set)
    for header in RUNTIME_C.glob("*.h"):
        for result, name, parameters in re.findall(r"(\w+ \*?)(aot_\w+)\(([\w *,]*)\)\s*{", header.read_text()):
            signatures[name].add((result, re.sub(r"\w+(,|$)", "", parameters)))
    assert len(signatures["aot_vi_first"]) == 1
    assert {name: found for name, found in signatures.items() if len(found) > 1} == {}


def test_a_model_gets_only_the_runtime_that_it_uses():
    runtime = runtime_for("aot_vi_dot2(a, b, c) /* aot_vf_exp */", resolve_target("x86-64-v4+vnni"))
    assert runtime.startswith("#include <immintrin.h>")
    assert runtime.index("aot_vi;") < runtime.index("_mm512_dpwssd_epi32")
    assert "madd" not in runtime and "aot_vf" not in runtime
