"""aotc works when it is installed away from the checkout."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.command import ROOT, run


def wheel_from_sdist(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel_from_sdist, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_copy_verifies_reports_and_serves_cmake(package, tmp_path):
    home = tmp_path / "my env"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", package(tmp_path))
    # The dependencies are borrowed. That folder's own .pth files, which lead to the checkout, are not read.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "examples/streaming", work := tmp_path / "work")

    aotc = home / "bin/aotc"
    assert "PASSED" in run(aotc, "verify", "beep.onnx", cwd=work).stdout
    run(aotc, "report", "beep.onnx", "--target", "cortex-m4", "--measure", "-o", "report.html", cwd=work)
    cmake = Path(run(aotc, "--cmake-dir", cwd=work).stdout.strip())
    assert cmake.is_relative_to(home)
    run("cmake", "-B", "build", f"-Daotc_DIR={cmake}", "--toolchain", cmake / "toolchains/cortex-m4.cmake", cwd=work)
    assert f"AOTC_EXECUTABLE:FILEPATH={aotc}" in (work / "build/CMakeCache.txt").read_text()
    run("cmake", "--build", "build", cwd=work)
    assert "100% tests passed" in run("ctest", "--test-dir", "build", cwd=work).stdout
