"""A small file that asks for too much is refused, under a cap on memory and processor time."""

import cProfile
import os
import pstats
import resource
import subprocess
import sys

import numpy as np
import pytest
from onnx import AttributeProto, helper, numpy_helper

import aot
from aot.frontend import import_model
from aot.frontend.common import limits
from aot.options import Options
from tests.models import parse

COMPILE_EACH = """
import sys, aot
for path in sys.argv[1:]:
    try:
        aot.compile(path)
        print("compiled")
    except aot.CompileError as error:
        print(repr(str(error)))
"""


def graph(body, inputs="float[1,1,2,2] x", **constants):
    return parse(f"g ({inputs}) => (y) {{ {body} }}", **{name: np.asarray(v) for name, v in constants.items()})


def functions(bodies):
    header = '<domain: "f", opset_import: ["": 21, "f": 1]>'
    text = "".join(f"{header} F{k} (x) => (y) {{ {body} }}\n" for k, body in enumerate(bodies))
    return parse(f"g (float[1] x) => (y) {{ y = f.F0(x) }}\n{text}", domains={"f": 1})


def growing_loop():
    body = "again = Identity(c)  w = Concat<axis = 0>(v, x)"
    return graph(
        f'y = Loop(n, "", x) <body = b (int64 i, bool c, v) => (again, w) {{ {body} }}>', "float[1] x", n=10**9
    )


def nested_branches(depth):
    model = graph("", "float[1] x, bool c")
    inner = model.graph
    for k in range(depth):
        node = inner.node.add(op_type="If", input=["c"], output=[inner.output[0].name])
        inner, other = (node.attribute.add(name=f"{b}_branch", type=AttributeProto.GRAPH).g for b in ("then", "else"))
        inner.output.add(name=f"y{k}")
        other.output.add(name="x")
    inner.node.add(op_type="Neg", input=["x"], output=[inner.output[0].name])
    return model


def sparse(size):
    model = graph("y = Neg(w)")
    values, indices = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return model


TOO_MUCH = {
    "size in bytes of f32[100000,100000]": graph("y = Neg(x)", "float[100000,100000] x"),
    "size in bytes of f32[1000000,1000000]": graph("y = ConstantOfShape(s)", s=[10**6] * 2),
    "Multinomial to 'y': the size in bytes": graph("y = Multinomial<sample_size = 65537>(x)", "float[1,65536] x"),
    "size of a sparse tensor": sparse(10**8),
    "subgraphs nest": nested_branches(40),
    "the rank": graph("y = Reshape(x, s)", s=[1] * 99 + [4]),
    "length of the range": graph("y = Range(a, b, c)", a=0, b=10**15, c=1),
    "folded elements": graph(
        "a = Expand(one, big)  b = Neg(a)  c = ReduceMax(b)  y = Reshape(x, c)", one=[1], big=[2 * 10**8]
    ),
    "length of the shape": graph("a = Expand(one, big)  y = Reshape(x, a)", one=[1], big=[10**7]),
    "the padded size": graph('y = Pad<mode = "reflect">(x, p)', p=[0] * 7 + [10**12]),
    "size of axis 3": graph('y = Resize(x, "", s)', s=np.float32([1, 1, 1, 1e9])),
    "length of the sequence": graph("y = SplitToSequence(x)", "float[100000000] x"),
    "number of nodes": functions([*(f"a = f.F{k + 1}(x)  y = f.F{k + 1}(a)" for k in range(40)), "y = Neg(x)"]),
    "may not call themselves": functions(["y = f.F0(x)"]),
    "needs unrolling": growing_loop(),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def answers_under_cap(models, folder):
    paths = [folder / f"{k}.onnx" for k in range(len(models))]
    for path, model in zip(paths, models, strict=True):
        path.write_bytes(model.SerializeToString())
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}  # each thread of numpy's BLAS has buffers of its own
    command = [sys.executable, "-c", COMPILE_EACH, *paths]
    result = subprocess.run(command, env=environment, preexec_fn=cap, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def test_refusals_name_the_limit(tmp_path):
    for cause, message in zip(TOO_MUCH, answers_under_cap(TOO_MUCH.values(), tmp_path), strict=True):
        assert cause in message
        assert "limit of" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"t": (1, 2**29)}}, "is 2,147,483,648, past the limit"),
        ({"streams": {"x": aot.Stream(0, 2**24)}}, "imported at 32 calls .* is 2,147,483,648, .* give fewer FRAMES"),
        ({"dims": {"t": 8}, "streams": {"x": aot.Stream(0, 9)}}, "has 8 frames .* cannot bring 9"),
    ],
)
def test_sizes_that_options_give_have_limits(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(graph("y = Neg(x)", "float[t] x"), **options)


def test_samples_that_do_not_fit_in_memory_are_refused(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**58, 1)})
    with pytest.raises(aot.CompileError, match=r"x\.npy does not fit in memory; split"):
        aot.compile(graph("y = Neg(x)", "float[1] x"), quantize="int8", calibration=tmp_path / "x.npy")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "model.onnx").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(limits.LimitError, match="without external data, the size in bytes is 2,147,483,648"):
        import_model(tmp_path / "model.onnx", Options())


def test_large_activations_cost_the_compiler_no_memory(tmp_path):
    models = [graph("a = Neg(x)  y = MaxPool<kernel_shape = [3, 3]>(a)", "float[1000000,1,14,12] x")]
    assert answers_under_cap(models, tmp_path) == ["compiled"] * len(models)


def test_the_deepest_nesting_is_imported():
    chain = [*(f"y = f.F{k + 1}(x)" for k in range(limits.NESTING - 1)), "y = Neg(x)"]
    assert len(import_model(functions(chain), Options()).graph.nodes) == 1


def test_the_deepest_branches_compile():
    assert aot.compile(nested_branches(limits.NESTING)).report()["steps"]
    with pytest.raises(limits.LimitError, match="is 65, past the limit of 64"):
        aot.compile(nested_branches(limits.NESTING + 1))


@pytest.mark.slow
def test_work_grows_in_step_with_the_graph():
    def calls(layers):
        model = graph("t0 = Neg(x)  s0 = Shape(x)", zero=[0] * 4)
        for k in range(layers):
            model.graph.node.append(helper.make_node("Add", [f"s{k}", "zero"], [f"s{k + 1}"]))
            model.graph.node.append(helper.make_node("Reshape", [f"t{k}", f"s{k + 1}"], [f"r{k}"]))
            model.graph.node.append(helper.make_node("Relu", [f"r{k}"], [f"t{k + 1}" if k + 1 < layers else "y"]))
        with cProfile.Profile() as profile:
            import_model(model, Options())
        return pstats.Stats(profile).total_calls

    assert calls(2000) < 11 * calls(200)
