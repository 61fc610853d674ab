"""A batch gives what the reference gives for each of its samples."""

import numpy as np
import pytest

from aot import reference
from aot.quantizer.batches import BatchEvaluator
from tests.quantizer import networks

BUILDS = [networks.cnn, networks.transformer, networks.branching, networks.embedding, lambda: networks.recurrent("GRU")]


@pytest.mark.parametrize("build", BUILDS)
def test_floats_are_close_and_integers_equal(build):
    network = build()
    compilation = network.compile(quantized_io=True)._compilation
    port = compilation.imported.inputs[0]
    (x,) = (x[:3] for x in network.inputs.values())
    steps = x if port.scale is None else np.clip(x / port.scale, -128, 127).astype(np.int8)
    for graph, batch in [(compilation.quantization.original.graph, x), (compilation.model.graph, steps)]:
        expected = [reference.run(graph, [sample])[0] for sample in batch]
        np.testing.assert_allclose(BatchEvaluator().run(graph, [batch])[0], expected, atol=1e-5)
