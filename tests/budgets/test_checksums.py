"""An int8 model gives the same bits on every target and in every mode, and the same as aotc 0.1.0 gave."""

import zlib

import pytest

from aot.compiler import compile_model
from aot.harness.build import Build
from aot.harness.runners import load_watched
from aot.options import Options
from tests.budgets.networks import INT8, inputs_for, network

CHECKSUMS = {
    "ds_cnn_int8": 0xB725BC83,
    "resnet_int8": 0x4213DB44,
    "mobilenet_int8": 0xFBDF0BCB,
    "mlp_int8": 0xA12C73FD,
    "cnn_1d_int8": 0x7E046A7E,
    "attention_int8": 0xA6C9638C,
}
MODES = ("speed", "ram", "flash")


def builds():
    """The cores with the most kernels get every mode. For the others, the networks take the modes in turn."""
    for number, name in enumerate(INT8):
        for target in ("cortex-m4", "cortex-m55"):
            yield from (pytest.param(name, target, mode, marks=pytest.mark.slow) for mode in MODES)
        for turn, target in enumerate(("cortex-m0", "cortex-m3", "rv32imc"), number):
            yield pytest.param(name, target, MODES[turn % len(MODES)], marks=pytest.mark.slow)
        yield name, "native", MODES[number % len(MODES)]


@pytest.mark.parametrize(("name", "target", "optimize"), list(builds()))
def test_the_outputs_are_unchanged(name, target, optimize):
    compilation = compile_model(network(name), Options(target=target, optimize=optimize, quantized_io=True))
    outputs = load_watched(compilation, Build()).listed(inputs_for(compilation))
    assert zlib.crc32(b"".join(output.tobytes() for output in outputs)) == CHECKSUMS[name]
