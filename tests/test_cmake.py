import onnx
import pytest

from aot.resources import CMAKE
from tests.command import ROOT, run
from tests.models import parse, random

pytestmark = pytest.mark.slow


def test_the_examples_pass_ctest(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path)
    run("cmake", "--build", tmp_path)
    assert "0 tests failed out of 3" in run("ctest", cwd=tmp_path).stdout


@pytest.mark.parametrize("toolchain", sorted((CMAKE / "toolchains").iterdir()), ids=lambda path: path.stem)
def test_each_toolchain_file_builds_and_runs_a_program(toolchain, tmp_path):
    run(
        "cmake",
        "-S",
        ROOT / "examples/streaming",
        "-B",
        tmp_path,
        "-G",
        "Ninja",
        f"-Daotc_DIR={CMAKE}",
        "--toolchain",
        toolchain,
    )
    assert f"target   {toolchain.stem}" in run("cmake", "--build", tmp_path).stdout
    assert "Stream 1:" in run("ctest", "--verbose", cwd=tmp_path).stdout


PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C CXX)
find_package(aotc CONFIG REQUIRED)
aotc_add_model(my-net MODEL "my net.onnx" TARGET native THREADS 2 SHAPE "a;b c=300" CONST "k=[2]" REPORT r.json)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE my-net)
"""
USER = """
#include <cstdio>
#include "my_net.h"
int main() { float x[300] = {1}, y[300]; my_net_run(x, y); std::printf("%g", y[0]); }
"""


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_the_c_is_made_again_when_external_data_changes_and_only_then(generator, tmp_path):
    source, build = tmp_path / "my project", tmp_path / "my build"
    source.mkdir()
    weights = random(300)
    weights[0] = 10
    model = parse("g (float[N] x, float[1] k) => (y) { s = Add(x, w) y = Mul(s, k) }", w=weights)
    model.graph.input[0].name = model.graph.node[0].input[0] = "a;b c"
    onnx.save(model, source / "my net.onnx", save_as_external_data=True, location="my weights")
    (source / "CMakeLists.txt").write_text(PROJECT)
    (source / "user.cpp").write_text(USER)
    run("cmake", "-S", source, "-B", build, "-G", generator, f"-Daotc_DIR={CMAKE}")
    run("cmake", "--build", build)
    assert run(build / "user").stdout == "22"
    assert (build / "r.json").exists()
    assert "Compiling" not in run("cmake", "--build", build).stdout

    weights[0] = 20
    (source / "my weights").write_bytes(weights.tobytes())
    run("cmake", "--build", build)
    assert run(build / "user").stdout == "42"


def test_a_mistyped_keyword_is_an_error(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.replace("TARGET", "CPU").replace(" CXX", ""))
    assert "unknown arguments: CPU" in run("cmake", ".", f"-Daotc_DIR={CMAKE}", cwd=tmp_path, status=1).stderr
