"""Python as users of the first release wrote it."""

import numpy as np
import onnx.backend.base
import pytest

import aot
import aot.backend
from tests.command import DIGITS, DIGITS_INT8
from tests.promises.models import HALVE_C, counting, halving, lookup, scaled, total

X = np.float32([[1, 2, 3, 4]])


def test_a_compiled_model(tmp_path):
    compiled = aot.compile(scaled(), dims={"n": 4}, consts={"factor": [2]}, outputs=["product"], name="twice")
    (port,) = compiled.outputs
    assert (port.name, port.type.dtype, port.type.shape) == ("product", np.float32, (1, 4))
    assert (compiled.inputs[0].scale, compiled.inputs[0].zero_point) == (None, None)
    assert [path.read_text() for path in compiled.write(tmp_path / "model.c")] == [compiled.source, compiled.header]
    assert compiled.report()["version"] == 1
    assert compiled.load(cc="gcc", cflags="-O1", link=(), sanitize=False)({"x": X})["product"].tolist() == [
        [2, 4, 6, 8]
    ]


def test_every_keyword_of_compile():
    compiled = aot.compile(
        DIGITS,
        **{"target": "generic", "optimize": "ram", "threads": 1, "self_test": True, "max_iterations": 10},
        **{"shapes": {"image": (1, 1, 8, 8)}, "channels_last": ["image"], "quantized_io": False},
        pixels={"image": aot.Pixels(mean=[0], scale=[1 / 16])},
        memories=[aot.Memory("dtcm", 4096, ".dtcm"), aot.Memory("sram", 65536)],
        **{"io_in_scratch": True, "max_ram": 1 << 16, "max_flash": 1 << 20, "stream_weights": 2048},
        **{"max_transfer": 512, "weights_blob": False, "weights_section": ".qspi", "scratch_section": None},
        **{"dump_after": [], "disable_passes": ["fuse_maps"], "debug_memory": "poison"},
    )
    assert (compiled.inputs[0].type.dtype, compiled.inputs[0].type.shape) == (np.uint8, (1, 8, 8, 1))


def test_state_and_a_custom_operator(tmp_path):
    run, frame = aot.compile(total(), states={"next": "sum"}).load(), {"x": np.float32([1, 2])}
    assert [run(frame)["y"].tolist() for _ in range(2)] == [[-1, -2], [-2, -4]]
    run.reset()
    assert run(frame)["y"].tolist() == [-1, -2]

    (tmp_path / "halve.c").write_text(HALVE_C)
    compiled = aot.compile(halving(), custom_ops={"acme.Halve": aot.CustomOp("halve", [("float32", (1, 4))])})
    assert compiled.load(link=[tmp_path / "halve.c"])({"x": X})["y"].tolist() == [[0.5, 1, 1.5, 2]]


def test_the_errors():
    with pytest.raises(aot.CompileError):
        aot.compile(counting())
    with pytest.raises(aot.RunError) as error:
        aot.compile(lookup()).load()({"index": np.int32([0, 1, 4])})
    assert error.value.status == 1


def test_the_result_of_verify():
    images = {"image": np.ones((2, 1, 8, 8), np.float32)}
    result = aot.verify(
        DIGITS_INT8, inputs=images, seed=1, against="reference", rtol=1e-3, per_layer=False, float_model=DIGITS
    )
    assert result and result.passed and result.bit_exact and result.fault is None
    assert (result.target, result.against, result.samples) == ("generic", "reference", 2)
    assert result.machine and isinstance(result.notes, list) and isinstance(result.layers, list)
    for each in (result.outputs[0], result.float_outputs[0]):
        assert (each.name, each.elements, each.top1) == ("scores", 20, 1)
        assert each.wrong >= 0 and each.max_error >= each.rmse and each.cosine > 0.99
    assert result.float_layers[0].name
    assert all(layer.node and layer.steps <= 1 and 0 <= layer.share <= 1 for layer in result.quantized_layers)


def test_the_backend():
    prepared = aot.backend.prepare(total())
    assert isinstance(prepared, onnx.backend.base.BackendRep)
    assert prepared.run([np.float32([1, 2]), np.float32([3, 4])])[0].tolist() == [-4, -6]
