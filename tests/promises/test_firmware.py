"""A CMake project and a C program as users of the first release wrote them, and the weights blob's format 1."""

import struct
import zlib
from pathlib import Path

import onnx
import pytest

from tests.command import DIGITS, DIGITS_INT8, aotc, run
from tests.promises import models

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firmware")
    for model in (models.counting, models.dense, models.halving, models.lookup, models.scaled, models.total):
        onnx.save(model(), folder / f"{model.__name__}.onnx")
    settings = {"aotc_DIR": aotc("--cmake-dir").stdout.strip(), "DIGITS": DIGITS, "DIGITS_INT8": DIGITS_INT8}
    definitions = [f"-D{name}={value}" for name, value in {**settings, "MODELS": folder}.items()]
    run("cmake", "-S", Path(__file__).with_name("firmware"), "-B", folder, *definitions)
    run("cmake", "--build", folder)
    return folder


def blob_of(build):
    return Path((build / "blob_path.txt").read_text()).read_bytes()


def outcome(build, blob):
    (build / "download.bin").write_bytes(blob)
    return run(build / "firmware", build / "download.bin").stdout


def test_the_program_builds_and_its_checks_hold(build):
    assert outcome(build, blob_of(build)) == "accepted\n"


def test_a_blob_is_format_1(build):
    blob = blob_of(build)
    code_hash, data = blob[8:16], blob[64:]

    def format_1(version=1, code_hash=code_hash, size=64 + len(data), crc=zlib.crc32(data)):  # noqa: B008
        return struct.pack("<4sI8sQI", b"AOTW", version, code_hash, size, crc).ljust(64, b"\0") + data

    assert blob == format_1()
    for field in ({"version": 2}, {"code_hash": bytes(8)}, {"size": len(data)}, {"crc": 0}):
        assert outcome(build, format_1(**field)) == "turned away\n"
