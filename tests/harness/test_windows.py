"""What differs on Windows. MinGW builds the programs, and Wine runs them."""

import subprocess
import sys

import pytest

import aot
from aot.emit import constants
from aot.harness.toolchains import Toolchain, words
from aot.targets import host, resolve_target
from tests.command import BEEP, DIGITS_INT8
from tests.emit.c_programs import tool, write

MINGW = "x86_64-w64-mingw32-gcc"


def test_a_backslash_is_part_of_a_path(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    command = r'"C:\Program Files\gcc.exe" -IC:\new\temp -DNAME=\"a\"'
    assert words(command, "--cc") == [r"C:\Program Files\gcc.exe", r"-IC:\new\temp", '-DNAME="a"']


def test_native_is_the_same_without_linuxs_list_of_features(monkeypatch, tmp_path):
    on_linux = resolve_target("native").name
    monkeypatch.setattr(host, "_CPUINFO", tmp_path / "absent")
    assert resolve_target("native").name == on_linux


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    settings = ("env", f"WINEPREFIX={tmp_path_factory.mktemp('wine')}", "WINEDEBUG=-all")
    yield (*settings, "wine")
    subprocess.run([*settings, "wineserver", "--kill"])


@pytest.mark.slow
@pytest.mark.parametrize("cflags", ["", "-flto"])
def test_a_windows_program_verifies_with_embedded_weights(wine, cflags, monkeypatch):
    toolchain = Toolchain(compiler=(MINGW,), link_flags=("-flto",), emulator=wine)
    monkeypatch.setattr("aot.harness.build.toolchain_for", lambda target: toolchain)
    monkeypatch.setattr(constants, "EMBEDDED_TOTAL", 0)
    result = aot.verify(BEEP, states={"next_state": "state"}, cflags=f"-Wall -Werror {cflags}")
    assert result.passed, result.fault


@pytest.mark.slow
@pytest.mark.parametrize("target", ["generic", "x86-64-v3", "x86-64-v4+vnni"])
def test_msvc_sees_nothing_of_gccs(target, tmp_path):
    """No MSVC is to be had, so this is what the preprocessor leaves with its macros under /arch:AVX512."""
    write(tmp_path, DIGITS_INT8, target=target)
    for header in ("stddef.h", "stdint.h", "string.h", "math.h", "immintrin.h"):
        (tmp_path / header).touch()
    macros = ["_MSC_VER=1940", "__AVX2__", *(f"__AVX512{part}__" for part in ("F", "BW", "DQ", "VL"))]
    code = tool(
        tmp_path, "cc", "-E", "-undef", "-U__GNUC__", "-nostdinc", "-I.", *(f"-D{m}" for m in macros), "model.c"
    )
    assert "__declspec(align(" in code
    assert not [word for word in ("__attribute__", "__asm__", "__builtin", "#pragma GCC") if word in code]
