"""With --state the samples are the frames of a stream, and the state is integers."""

import numpy as np
import pytest

import aot
from tests.quantizer import networks
from tests.quantizer.test_networks import has_float


@pytest.mark.parametrize(
    ("build", "dtype", "noise"),
    [(networks.packed_state, "int16", 0.025), (networks.delay_line, "int8", 0.025), (networks.cache, "int8", 0.04)],
)
def test_a_stream_loses_little_and_starts_from_zero_bytes(build, dtype, noise):
    network = build()
    compiled = network.compile()
    (state,) = compiled.report()["states"]
    assert state["type"] == dtype
    assert not state["zero_point"]
    quantized, exact = compiled.load(), aot.compile(network.model, **network.options).load()
    actual, expected = (np.array([run(frame)["y"] for frame in network.held_out]) for run in (quantized, exact))
    assert np.sqrt(np.mean((actual - expected) ** 2)) < noise * expected.std()


@pytest.mark.parametrize("build", [networks.packed_state, networks.delay_line, networks.cache])
def test_the_state_needs_no_float(build):
    assert not has_float(build().compile(quantized_io=True))
