import struct
import zlib

import numpy as np

from tests.emit.c_programs import affine, run_main, write
from tests.models import random

LOAD = """static uint64_t buffer[64];
static size_t load(const char *path) {
    FILE *file = fopen(path, "rb");
    size_t size = fread(buffer, 1, sizeof buffer, file);
    return fclose(file), size;
}"""


def run_with(folder, body):
    return run_main(folder, "float x[6] = {1}, y[6]; size_t size;" + body, "#include <stdint.h>\n" + LOAD)


def test_the_header_is_as_documented(tmp_path):
    write(tmp_path, affine(), weights_blob=True)
    blob = (tmp_path / "model.bin").read_bytes()
    magic, version, _, size, crc = struct.unpack_from("<4sI8sQI", blob)
    assert (magic, version, size, crc) == (b"AOTW", 1, len(blob), zlib.crc32(blob[64:]))


def test_retrained_weights_fit_the_old_code(tmp_path):
    write(tmp_path, affine(), weights_blob=True, self_test=True)
    write(tmp_path / "new", affine(seed=1), weights_blob=True, self_test=True)
    body = """size = load("new/model.bin");
        CHECK(size == MODEL_WEIGHTS_SIZE && !model_check_weights(buffer, size));
        CHECK(!model_self_test(buffer) && !model_run(buffer, x, y));
        printf("%.9g", (double)y[0]);"""
    assert np.float32(run_with(tmp_path, body)) == random(6, seed=1)[0] + 1


def test_weights_that_do_not_fit_are_turned_away(tmp_path):
    write(tmp_path, affine(), weights_blob=True)
    other = affine()
    other.graph.node[2].op_type = "Sub"
    write(tmp_path / "other", other, weights_blob=True)
    body = """size = load("other/model.bin");
        CHECK(size == MODEL_WEIGHTS_SIZE && model_check_weights(buffer, size) == 3 && model_run(buffer, x, y) == 3);
        size = load("model.bin");
        CHECK(!model_check_weights(buffer, size) && model_check_weights(buffer, size - 1) == 3);
        CHECK(model_run(NULL, x, y) == MODEL_ERROR_WEIGHTS);
        ((char *)buffer)[size - 1] ^= 4;
        CHECK(model_check_weights(buffer, size) == 3);
        memmove((char *)buffer + 1, buffer, size);
        CHECK(model_run((char *)buffer + 1, x, y) == 3);"""
    assert run_with(tmp_path, body) == ""
