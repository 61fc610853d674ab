import ml_dtypes
import numpy as np
import pytest

from aot import ops
from aot.emit import constants
from aot.emit.constants import Constants
from aot.ir import Graph, constant, placeholder
from aot.lowering.program import Buffer
from tests.emit.c_programs import STRICT, affine, refusal, run_main, tool, write
from tests.memory.networks import compiled, run

DTYPES = ["float32", "float64", "int8", "uint16", "int32", "int64", "uint64", "float16", ml_dtypes.bfloat16]


def buffer(data, align=1):
    return Buffer(data.nbytes, "constant", align, data=data)


def any_bits(dtype, count):
    return np.frombuffer(np.random.default_rng(0).bytes(count * np.dtype(dtype).itemsize), dtype)


@pytest.mark.parametrize("count", [100, 3001])
@pytest.mark.parametrize("embedded", [False, True])
def test_every_form_keeps_every_bit(monkeypatch, count, embedded):
    monkeypatch.setattr(constants, "EMBEDDED_TOTAL", 0 if embedded else 1 << 30)
    edges = np.array([0, -0.0, np.inf, -np.inf, 1e-45, 3.4028235e38, 0.1], np.float32)
    payloads = np.array([0xFFC00001, 0x7FC12345], np.uint32).view(np.float32)
    arrays = [edges, payloads, np.array([-(2**63), 2**63 - 1]), *(any_bits(dtype, count) for dtype in DTYPES)]
    outputs = run(Graph((), tuple(map(constant, arrays))))
    assert [output.tobytes() for output in outputs] == [array.tobytes() for array in arrays]


def test_small_models_list_their_numbers_and_large_ones_only_the_short_arrays():
    short, long, longer = (buffer(np.arange(count, dtype=np.float32)) for count in (64, 4000, 9000))
    assert not any(array.rows for array in Constants([short, long], as_blob=False).definitions.values())
    assert [bool(a.rows) for a in Constants([short, long, longer], as_blob=False).definitions.values()] == [0, 1, 1]


def test_equal_constants_are_stored_once_at_the_stricter_alignment():
    data = np.arange(8, dtype=np.int32)
    stored = Constants([buffer(data, 4), buffer(data.copy(), 64), buffer(data.view(np.float32))], as_blob=False)
    assert [(array.type, array.align) for array in stored.definitions.values()] == [("int32_t", 64), ("float", 4)]
    assert stored.size == 64


@pytest.fixture
def embedding(monkeypatch):
    monkeypatch.setattr(constants, "EMBEDDED_TOTAL", 0)


RUN = 'float x[6] = {1}, y[6]; printf("%d", model_run(x, y));'


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_embedded_weights_are_found_through_the_include_path(tmp_path, embedding, compiler):
    source = write(tmp_path / "generated", affine())
    assert "model.bin" in refusal(tmp_path, compiler, *STRICT, "-c", source)
    tool(tmp_path, compiler, *STRICT, "-O2", "-shared", "-fPIC", "-I", source.parent, source)


def test_the_embedded_weights_of_another_model_are_noticed(tmp_path, embedding):
    write(tmp_path, affine())
    assert run_main(tmp_path, RUN) == "0"
    write(tmp_path / "other", affine(seed=1))
    assert run_main(tmp_path, RUN, flags=['-DMODEL_WEIGHTS_FILE="other/model.bin"']) == "3"


@pytest.mark.slow
def test_weights_past_two_gigabytes(tmp_path):
    rows, width, index = 1100, 1 << 18, placeholder("int64", ())
    tables = [np.zeros((rows, width), np.float32) for _ in range(2)]
    for k, table in enumerate(tables):
        table[-1, -1] = 5 + k
    last = constant(np.float32([1, 2]))
    outputs = [ops.slice_axis(ops.gather(constant(table), index), 0, -1, None) for table in tables]
    for name, chunks in compiled(Graph((index,), (ops.concat([*outputs, last], 0),))).sources.files.items():
        with (tmp_path / name).open("wb") as file:
            file.writelines(chunks)
    body = f"const int64_t row = {rows - 1}; float y[4]; CHECK(!model_run(&row, y));"
    assert run_main(tmp_path, body + "CHECK(y[0] == 5 && y[1] == 6 && y[3] == 2);", flags=["-O2"]) == ""
    for large in ("model.bin", "main"):
        (tmp_path / large).unlink()
