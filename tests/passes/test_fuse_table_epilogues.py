import numpy as np
import pytest

from aot import ops, reference
from aot.ir import Graph, constant
from aot.ir.types import I8
from aot.ir.window import Window
from aot.options import Options
from aot.passes.fuse_table_epilogues import fuse_table_epilogues
from aot.passes.fuse_tables import fuse_tables
from aot.targets import resolve_target
from tests.lowering.microkernels.layers import Layers


def looked_up(layers, x):
    return ops.gather(constant(layers.values(256)), x, 0)


def maps_left(layers, outputs, target="cortex-m4", **options):
    graph = Graph(tuple(layers.inputs), tuple(outputs))
    result = fuse_table_epilogues(fuse_tables(graph), Options(**options), resolve_target(target))
    for got, wanted in zip(reference.run(result, layers.data), reference.run(graph, layers.data), strict=True):
        np.testing.assert_array_equal(got, wanted)
    return sum(isinstance(node, ops.Map) for node in result.nodes)


def convolution(layers, kind="plain"):
    return layers.requantized(layers.conv(layers.input((1, 10, 8)), 8, windows=[Window(3)]), kind)


@pytest.mark.parametrize(("kept", "maps"), [(8, 0), (7, 0), (3, 1)])
def test_a_table_joins_the_layer_unless_most_results_are_dropped(kept, maps):
    layers = Layers(0)
    assert maps_left(layers, [looked_up(layers, ops.slice_axis(convolution(layers), 1, 0, kept))]) == maps


def test_a_result_that_others_read_stays():
    layers = Layers(1)
    x = convolution(layers)
    assert maps_left(layers, [looked_up(layers, x), x]) == 1


@pytest.mark.parametrize(
    ("kind", "target", "optimize"),
    [("residual", "cortex-m4", "speed"), ("plain", "cortex-m55", "speed"), ("plain", "cortex-m4", "flash")],
)
def test_a_table_stays_a_step_where_that_is_cheaper(kind, target, optimize):
    layers = Layers(2)
    assert maps_left(layers, [looked_up(layers, convolution(layers, kind))], target, optimize=optimize) == 1


def test_the_microkernel_does_the_lookup():
    layers = Layers(3)
    sources = layers.compile([looked_up(layers, convolution(layers))], "cortex-m4").sources
    assert len(sources.kernels) == 1
    assert "/* entry, table," in sources.source


@pytest.mark.slow
def test_a_product_with_a_sparse_matrix_takes_a_table():
    layers = Layers(4)
    weights = np.eye(64, dtype=I8) * 100
    sums = ops.matmul(layers.input((1, 64)), constant(weights), layers.bias(64))
    compilation = layers.check([looked_up(layers, layers.requantized(sums))], "cortex-m4")
    assert compilation.sources.kernels == ["sparse_matmul_i8_k0"]
