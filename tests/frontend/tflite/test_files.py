import struct

import numpy as np
import pytest

import aot
from aot import CompileError
from aot.frontend import tflite, tflite_files
from aot.options import Options
from fuzz.tflite.writer import Operator, Subgraph, Table, Tensor, as_c_array, model_table, packed, serialized
from tests.frontend.tflite.models import classifier, constant, imported, run, saved, single

MODEL = serialized(classifier())
ARRAY = as_c_array(MODEL)


@pytest.mark.parametrize(
    "content",
    [
        ARRAY.encode(),
        ARRAY.replace("\n", "\r\n").encode("utf-16"),
        f"/* {{1, 2}} */ int other[] = {{3}};\nalignas(8) const {ARRAY.upper().replace(',', ', // row', 1)}".replace(
            "row", "row\n"
        ).encode(),
        ARRAY[ARRAY.index("{") + 1 : ARRAY.index("}")].encode(),
        f"int8_t m[] = {{{','.join(map(str, np.frombuffer(MODEL, np.int8)))},}};".encode(),
    ],
    ids=["xxd", "PowerShell", "edited", "numbers alone", "decimal"],
)
def test_a_c_array_is_the_file_that_it_was_made_from(tmp_path, content):
    (tmp_path / "data.cc").write_bytes(content)
    assert tflite_files.is_tflite(tmp_path / "data.cc")
    assert tflite_files.read_flatbuffer(tmp_path / "data.cc") == MODEL


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (ARRAY[: len(ARRAY) // 2].encode(), "cut off before the end of its array"),
        ((ARRAY + ARRAY).encode(), "holds 2 models"),
        (ARRAY.replace("\n}", ", 0x1234\n}").encode(), "'0x1234' in its array, which is not a byte"),
        ((ARRAY.replace("\n}", "," + " " * 2**20 + "\0}")).encode(), "which is not a byte"),
        (MODEL[: len(MODEL) // 2], "cut off or damaged"),
        (struct.pack("<I", 2**31) + MODEL[4:], "an offset leads outside the file"),
    ],
    ids=["half an array", "two arrays", "no byte", "a late NUL", "half a file", "wild root"],
)
def test_a_bad_file_gets_one_line_with_its_name(tmp_path, content, problem):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(CompileError, match=rf"^\S*bad .*{problem}[^\n]*$"):
        aot.compile(tmp_path / "bad")


def test_the_array_is_never_written_over(tmp_path):
    (tmp_path / "model.h").write_text(ARRAY)
    with pytest.raises(CompileError, match="would overwrite the model"):
        aot.compile(tmp_path / "model.h").write(tmp_path / "model.c")
    assert (tmp_path / "model.h").read_text() == ARRAY


def test_a_list_that_claims_more_than_the_file_holds_is_not_walked():
    model = model_table([classifier()])
    model.fields["buffers"] += [Table("Buffer", {})] * (12345 - len(model.fields["buffers"]))
    content = packed(model).replace(struct.pack("<I", 12345), struct.pack("<I", 2**31))
    with pytest.raises(CompileError, match="its lists are longer than the file"):
        tflite.import_model(content, "it", Options())


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        (Tensor("float32", (2**20, 2**20), data=np.zeros(1)), "past the limit"),
        (Tensor("float32", (1,) * 25, data=np.zeros(1)), "the rank of 't1' is 25"),
        (Tensor("float32", (4,), data=np.zeros(1)), "it needs 16 bytes, and has 8"),
        (Tensor("int8", (4,), (1, 2, 3), data=np.zeros(1)), "3 scales along axis 0"),
        (Tensor("string", (4,), data=np.zeros(1)), "holds string"),
    ],
)
def test_sizes_are_not_trusted(other, problem):
    with pytest.raises(CompileError, match=problem):
        imported(single("ADD", [Tensor("float32", (4,)), other], Tensor("float32", (4,))))


def test_a_subgraph_that_calls_itself_meets_a_limit():
    x, y = Tensor("float32", (1,)), Tensor("float32", (1,))
    with pytest.raises(CompileError, match="the nesting of subgraphs"):
        imported(single("IF", [constant([True], "bool"), x], y, {"then_subgraph_index": 0, "else_subgraph_index": 0}))


@pytest.mark.parametrize(
    ("type_name", "stored", "expected"), [("int4", [0x8F, 0x07], [-1, -8, 7]), ("int8", [255, 248, 7], [-1, -8, 7])]
)
def test_packed_weights_start_in_the_low_bits(type_name, stored, expected):
    weights = Tensor(type_name, (3,), 1.0, data=np.array(stored, np.uint8))
    assert run(imported(single("DEQUANTIZE", [weights], Tensor("float32", (3,))))).tolist() == expected


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("ethos-u", "'ethos-u' #0: the model was compiled for Arm's Ethos-U.*file from before"),
        ("SignalWindow", r"unsupported operators: SignalWindow #0 \(it reads 't0'\).*--custom-op"),
        ("FlexErf", "without SELECT_TF_OPS"),
        ("HASHTABLE_FIND", "unsupported operators: HASHTABLE_FIND #0"),
    ],
)
def test_an_operator_that_aotc_lacks_is_refused_with_a_way_out(code, message):
    with pytest.raises(CompileError, match=message):
        imported(single(code, [Tensor("int8", (4,))], Tensor("int8", (4,))))


def test_a_custom_operator_calls_the_user_s_function_on_the_declared_types(tmp_path):
    x, middle, y = (Tensor("uint8", (2,), 1.0, 0) for _ in range(3))
    operators = [Operator("Double", [x], [middle], b"\0"), Operator("REVERSE_V2", [middle, constant([0])], [y])]
    source = "int twice(const unsigned char *x, unsigned char *y) { y[0] = x[0] * 2; y[1] = x[1] * 2; return 0; }"
    (tmp_path / "twice.c").write_text(source)
    binding = {"Double": aot.CustomOp("twice", [("uint8", (2,))])}
    compiled = aot.compile(saved(tmp_path, Subgraph([x], [y], operators)), custom_ops=binding)
    (result,) = compiled.load(link=[tmp_path / "twice.c"], cflags="-O0")({"t0": np.uint8([3, 100])}).values()
    assert result.tolist() == [200, 6]
