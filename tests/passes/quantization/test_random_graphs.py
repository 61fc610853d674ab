"""Whatever lies between dequantising and quantising, and whether or not it becomes integer, results stay in a step."""

import numpy as np
import pytest

from aot import ops, reference
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import call, dequantize, quantize, where
from aot.ir.window import Window
from aot.passes.quantization import rewrite_quantization
from tests.passes.quantization.layer import integers

SHAPE = (2, 4, 4, 4)


def random_graph(generator):
    def pick(*choices):
        return choices[generator.integers(len(choices))]

    def spread():
        return pick((), (), (), (4,), (4, 1), (4, 1, 1))

    def real(x, shape, unit):
        scale = generator.uniform(0.2, 1, shape) * unit / 256**x.dtype.itemsize * pick(*[1] * 12, -1, 0, 1e-9)
        zero_point = integers(generator, x.dtype, *pick((), shape))
        return ops.compute(dequantize, x, constant(scale, np.float32), constant(zero_point))

    def weights(*shape):
        return real(constant(integers(generator, pick(np.int8, np.uint8), *shape)), pick((), (4,), (4, 1, 1, 1)), 1)

    def numbers():
        return constant(generator.standard_normal(spread()), np.float32)

    inputs = [placeholder(pick(np.int8, np.int8, np.uint8, np.int16), SHAPE) for _ in range(2)]
    values, windows = [real(x, spread(), 8) for x in inputs], [Window(3, before=1, after=1)] * 2
    steps = [
        lambda x: ops.conv(x, weights(4, 3, 3, 4), pick(None, constant(np.float32([1, -2, 0.3, 0]))), windows),
        lambda x: ops.matmul(x, ops.slice_axis(weights(4, 1, 4, 4), 0, 0, pick(1, 2))),
        lambda x: ops.matmul(x, pick(*values)),
        lambda x: ops.scalar(pick("add", "sub", "mul", "min", "max"), x, pick(numbers(), *values)),
        lambda x: ops.scalar(pick("add", "sub", "mul", "min", "max"), pick(numbers(), *values), x),
        lambda x: ops.compute(lambda v, slope: where(pick(v < 0, v >= 0, v > 0), v * slope, v), x, numbers()),
        lambda x: ops.compute(lambda v: pick(call("max", v, 0), -v, v / 3, call("abs", v)), x),
        lambda x: ops.pool(x, pick("max", "add"), windows),
        lambda x: ops.broadcast(ops.reduce(x, pick("max", "min", "add"), [pick(1, 3)]), SHAPE),
        lambda x: ops.transpose(x, (0, *generator.permutation(3) + 1)),
        lambda x: ops.reshape(ops.transpose(ops.reshape(x, (8, 16)), (1, 0)), SHAPE),
        lambda x: ops.pad(ops.slice_axis(x, 2, 1, None), [(0, 0), (0, 0), (1, 0), (0, 0)], pick(0, 0.4)),
        lambda x: ops.concat([ops.slice_axis(x, 3, 1, None), ops.slice_axis(pick(*values), 3, 0, 1)], 3),
        lambda x: ops.gather(x, constant([3, 0, 0, 1]), pick(1, 3)),
        lambda x: ops.softmax(x, pick(1, 3)),
    ]
    for _ in range(pick(1, 2, 3, 4)):
        values.append(pick(*steps)(values[-1]))
    scale, zero_point = generator.uniform(0.02, 0.2, spread()), integers(generator, pick(np.int8, np.uint8))
    output = ops.compute(quantize, values[-1], constant(scale, np.float32), constant(zero_point))
    return Graph(tuple(inputs), (output,))


@pytest.mark.parametrize("seed", range(60))
def test_results_stay_within_a_step(seed):
    generator = np.random.default_rng(seed)
    graph = random_graph(generator)
    inputs = [integers(generator, x.dtype, *SHAPE) for x in graph.inputs]
    (got,), (wanted,) = reference.run(rewrite_quantization(graph), inputs), reference.run(graph, inputs)
    assert np.abs(got.astype(int) - wanted).max() <= 1
