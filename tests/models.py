"""Builds small ONNX models, and checks what aotc makes of them against onnxruntime."""

from collections import Counter

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

import aot
from aot import reference
from aot.frontend import import_model
from aot.harness.onnx_runtime import plain_session
from aot.options import Options

IR_VERSION = 10


def parse(text, opset=21, domains=(), **initializers):
    """A model from ONNX's text form of a graph (and functions), as in `g (float[2] x) => (y) { y = Add(x, w) }`."""
    imports = ", ".join(f'"{domain}": {version}' for domain, version in {"": opset, **dict(domains)}.items())
    model = onnx.parser.parse_model(f"<ir_version: {IR_VERSION}, opset_import: [{imports}]>\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in initializers.items())
    return model


def single(op_type, inputs, constants=None, outputs=1, opset=21, domain="", **attributes):
    """A model of one node. It takes `inputs` (arrays by name), then `constants`. None skips an input."""
    given = {**inputs, **(constants or {})}
    names = [f"y{k}" for k in range(outputs)]
    operands = ["" if array is None else name for name, array in given.items()]
    graph = helper.make_graph(
        [helper.make_node(op_type, operands, names, domain=domain, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
            if array is not None
        ],
        [onnx.ValueInfoProto(name=name) for name in names],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items() if v is not None],
    )
    imports = [helper.make_opsetid(name, version) for name, version in {"": 21, domain: opset}.items()]
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=imports)


def random(*shape, dtype=np.float32, seed=0):
    """Normal floats, small non-negative integers or coin flips."""
    generator = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind in "iub":
        return generator.integers(0, 2 if np.dtype(dtype).kind == "b" else 10, shape).astype(dtype)
    return generator.standard_normal(shape).astype(dtype)


def random_inputs(model, seed=0, **options):
    ports = import_model(model, Options(**options)).inputs
    return {port.name: random(*port.type.shape, dtype=port.type.dtype, seed=seed + k) for k, port in enumerate(ports)}


def run_onnxruntime(model, inputs):
    results = plain_session(model).run(None, inputs)
    return [array for result in results for array in (result if isinstance(result, list) else [result])]


def run_reference(model, inputs, **options):
    """The outputs, then the next states, from the numpy reference of the imported graph."""
    imported = import_model(model, Options(**options))
    results = reference.run(imported.graph, [inputs[port.name] for port in (*imported.inputs, *imported.states)])
    count = len(imported.outputs) + len(imported.states)
    shapes = iter(results[count:])
    for k, port in enumerate(imported.outputs):
        if port.bounded:
            shape = next(shapes)
            results[k] = results[k].reshape(-1)[: shape.prod()].reshape(shape)
    return results[:count]


def run_compiled(model, inputs, **options):
    return list(aot.compile(model, **options).load()(inputs).values())


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in expected]
    for got, wanted in zip(actual, expected, strict=True):
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), rtol=rtol, atol=atol)


BOTH_WAYS = pytest.mark.parametrize("run", [run_reference, pytest.param(run_compiled, marks=pytest.mark.slow)])


def check(model, inputs=None, run=run_reference, rtol=1e-4, atol=1e-5, **options):
    """Asserts that `run` (`run_reference` or `run_compiled`) agrees with onnxruntime, and gives the outputs."""
    inputs = random_inputs(model, **options) if inputs is None else inputs
    actual = run(model, inputs, **options)
    assert_same(actual, run_onnxruntime(model, inputs), rtol, atol)
    return actual


def primitives(model, **options):
    """How often the imported graph uses each primitive at run time."""
    nodes = import_model(model, Options(**options)).graph.all_nodes()
    return Counter(node.op for node in nodes if not node.outputs[0].static)
