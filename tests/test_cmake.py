import json
import re

import onnx
import pytest

from aot.resources import CMAKE
from tests.command import DIGITS_INT8, ROOT, run
from tests.models import parse, random

pytestmark = pytest.mark.slow


def test_the_examples_pass_ctest(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path)
    run("cmake", "--build", tmp_path)
    assert "0 tests failed out of 6" in run("ctest", cwd=tmp_path).stdout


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


def test_the_wake_example_hears_its_whistle_on_a_board(tmp_path):
    toolchain = CMAKE / "toolchains/cortex-m4.cmake"
    run("cmake", "-S", ROOT / "examples/wake", "-B", tmp_path, f"-Daotc_DIR={CMAKE}", "--toolchain", toolchain)
    run("cmake", "--build", tmp_path)
    assert "A rising whistle at 2" in run("ctest", "--verbose", cwd=tmp_path).stdout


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


ZEPHYR = """
project(zephyr C)
add_library(zephyr_interface INTERFACE)
target_compile_options(zephyr_interface INTERFACE -Os -DKERNEL)
add_custom_target(zephyr_generated_headers)
add_library(app STATIC main.c)
"""
ESP_IDF = """
project(component C)
add_compile_options(-Og)
function(idf_component_register keyword source)
    add_library(main STATIC ${source})
    set(COMPONENT_LIB main PARENT_SCOPE)
endfunction()
"""


@pytest.mark.parametrize(
    ("sdk", "stand_in", "more", "level"),
    [
        ("Zephyr", ZEPHYR, "", "-O2"),
        ("Zephyr", ZEPHYR, "target_compile_options(model PRIVATE -O1)", "-O1"),
        ("ESP-IDF", ESP_IDF, "", "-O2"),
    ],
    ids=["zephyr", "own-level", "esp-idf"],
)
def test_a_recipe_of_the_manual_builds_at_the_librarys_own_optimisation_level(sdk, stand_in, more, level, tmp_path):
    section = (ROOT / "docs/integration.md").read_text().split(f"## {sdk}\n")[1].split("\n## ")[0]
    assert '-Daotc_DIR="$(aotc --cmake-dir)"' in section
    recipe = re.sub(
        r"find_package\(Zephyr.*|project\(.*| TARGET [\w-]+", "", section.split("```cmake")[1].split("```")[0]
    )
    (tmp_path / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.20){stand_in}{recipe}{more}")
    (tmp_path / "main.c").write_text('#include "model.h"\nint count = MODEL_STEP_COUNT;')
    (tmp_path / "model.onnx").write_bytes(DIGITS_INT8.read_bytes())
    run("cmake", ".", f"-Daotc_DIR={CMAKE}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    (command,) = [entry["command"] for entry in commands if entry["file"].endswith("model.c")]
    assert re.findall(r" (-O\w)", command)[-1] == level


LINK_TIME = """
cmake_minimum_required(VERSION 3.20)
project(user C)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
find_package(aotc CONFIG REQUIRED)
aotc_add_model(large MODEL large.onnx)
add_executable(user user.c)
target_link_libraries(user PRIVATE large)
"""


def test_embedded_weights_build_with_link_time_optimisation(tmp_path):
    table = random(4200, 1024)
    onnx.save(parse("g (int64 row) => (y) { y = Gather(table, row) }", table=table), tmp_path / "large.onnx")
    (tmp_path / "CMakeLists.txt").write_text(LINK_TIME)
    main = 'int main(void) { int64_t row = 4199; float y[1024]; large_run(&row, y); printf("%.9g", y[1023]); }'
    (tmp_path / "user.c").write_text(f'#include <stdio.h>\n#include "large.h"\n{main}')
    run("cmake", "-S", tmp_path, "-B", tmp_path / "my build", f"-Daotc_DIR={CMAKE}")
    run("cmake", "--build", tmp_path / "my build")
    assert (tmp_path / "my build/large.aotc/large.bin").exists()
    assert run(tmp_path / "my build/user").stdout == f"{table[-1, -1]:.9g}"


def test_a_mistyped_keyword_is_an_error(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.replace("TARGET", "CPU").replace(" CXX", ""))
    assert "unknown arguments: CPU" in run("cmake", ".", f"-Daotc_DIR={CMAKE}", cwd=tmp_path, status=1).stderr
