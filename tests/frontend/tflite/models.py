"""Small .tflite models, and ways to run them."""

import numpy as np
import pytest

from aot import reference
from aot.compiler import without_numpy_warnings
from aot.frontend import tflite
from aot.harness.samples import first_states
from aot.harness.tflite import LITERT, MICRO
from aot.options import Options
from fuzz.tflite.writer import Operator, Subgraph, Tensor, serialized

PLAIN = {"fused_activation_function": 0}
needs_interpreters = pytest.mark.skipif(
    not (MICRO.is_installed and LITERT.is_installed), reason="TensorFlow Lite Micro has wheels only for Linux on x86-64"
)


def constant(numbers, type_name="int32", **fields):
    data = np.asarray(numbers, type_name)
    return Tensor(type_name, data.shape, data=data, **fields)


def single(name, inputs, output, options=None):
    given = [x for x in inputs if x and x.data is None and not x.is_variable]
    return Subgraph(given, [output], [Operator(name, inputs, [output], options or {})])


def dense(x, y, seed=0):
    """A FULLY_CONNECTED in integers."""
    random, shape = np.random.default_rng(seed), (y.shape[-1], x.shape[-1])
    weights = constant(random.integers(-127, 128, shape), "int8", scale=0.01)
    bias = constant(
        random.integers(-999, 999, shape[0]), "int64" if x.type == "int16" else "int32", scale=x.scale * 0.01
    )
    return Operator("FULLY_CONNECTED", [x, weights, bias], [y], PLAIN)


def classifier():
    """Float at both ends, and int8 between."""
    x, y = Tensor("float32", (1, 8), name="x"), Tensor("float32", (1, 3), name="y")
    steps, scores = Tensor("int8", (1, 8), 0.02, -3), Tensor("int8", (1, 3), 0.05, 7, name="scores")
    operators = [Operator("QUANTIZE", [x], [steps]), dense(steps, scores), Operator("DEQUANTIZE", [scores], [y])]
    return Subgraph([x], [y], operators)


def running_sum(first):
    """Its subgraphs. It adds its input to a resource variable, which starts as `first`."""

    def handle():
        return Operator("VAR_HANDLE", [], [Tensor("resource", ())], {"shared_name": "total"})

    x, old, new = (Tensor("int8", first.shape, 0.5, -128) for _ in range(3))
    own, setup = handle(), handle()
    operators = [
        Operator("CALL_ONCE", [], [], {"init_subgraph_index": 1}),
        own,
        Operator("READ_VARIABLE", own.outputs, [old]),
        Operator("ADD", [old, x], [new], PLAIN),
        Operator("ASSIGN_VARIABLE", [*own.outputs, new], []),
    ]
    assign = Operator("ASSIGN_VARIABLE", [*setup.outputs, constant(first, "int8", scale=0.5, zero_point=-128)], [])
    return Subgraph([x], [new], operators), Subgraph([], [], [setup, assign])


def saved(folder, *subgraphs):
    (folder / "model.tflite").write_bytes(serialized(*subgraphs))
    return folder / "model.tflite"


@without_numpy_warnings
def imported(*subgraphs, **options):
    return tflite.import_model(serialized(*subgraphs), "the model", Options(**options))


def run(model, *inputs):
    """The first output of the first call."""
    return reference.run(model.graph, [*inputs, *first_states(model)])[0]
