import numpy as np

from aot import reference
from aot.frontend import import_model
from aot.harness.verify.quantized import follow_layers, with_layer_outputs
from aot.options import Options
from tests import models

MAGNIFIED_TIE = """g (float[2] x) => (y) {
    a = QuantizeLinear(x, one, zero)  b = DequantizeLinear(a, one, zero)
    c = QuantizeLinear(b, small, zero)  y = DequantizeLinear(c, small, zero)
}"""
INPUTS = [np.float32([0.5, 2])]


def follow(first, second):
    model = models.parse(MAGNIFIED_TIE, one=np.float32(1), small=np.float32(1 / 32), zero=np.int8(0))
    imported = import_model(model, Options())
    y, *layers = reference.run(with_layer_outputs(imported).graph, INPUTS)
    assert [layer.tolist() for layer in layers] == [[0, 2], [0, 64]]
    return follow_layers(imported, INPUTS, [y, np.int8(first), np.int8(second)])


def test_a_tie_that_went_the_other_way_is_followed():
    followed = follow([1, 2], [32, 64])
    assert [(layer.steps, layer.share) for layer in followed.layers] == [(1, 0.5), (0, 0)]
    assert followed.faults == []
    assert followed.outputs[0].tolist() == [1, 2]


def test_two_steps_are_a_fault_of_that_layer_alone():
    assert [(layer.node, layer.steps) for layer in follow([2, 2], [64, 64]).faults] == [("QuantizeLinear to 'a'", 2)]
