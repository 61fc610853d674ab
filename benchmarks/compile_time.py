"""Shows that compile time grows in step with the graph: each stage's CPU time, on graphs of two lengths.

python benchmarks/compile_time.py [--blocks N]
"""

import argparse
import time

import numpy as np
import onnx.parser
from onnx import numpy_helper

from aot.emit import emit
from aot.frontend import import_model
from aot.ir import Model
from aot.lowering import lower
from aot.memory import plan_memory
from aot.options import Options
from aot.passes import optimize, prepare
from aot.targets import resolve_target

# A convolution with batch normalisation, a gated product, and a spelled-out layer normalisation.
BLOCK = """
    padded# = Pad(x#, pads)
    summed# = Conv(padded#, filters#)
    scaled# = BatchNormalization(summed#, ones, ones, ones, ones)
    active# = Relu(scaled#)
    rows# = Transpose<perm = [0, 2, 1]>(active#)
    mixed# = MatMul(rows#, weights#)
    signal#, gate# = Split<axis = 2>(mixed#)
    share# = Sigmoid(gate#)
    gated# = Mul(signal#, share#)
    mean# = ReduceMean<axes = [2]>(gated#)
    centered# = Sub(gated#, mean#)
    squares# = Mul(centered#, centered#)
    variance# = ReduceMean<axes = [2]>(squares#)
    safe# = Add(variance#, epsilon)
    deviation# = Sqrt(safe#)
    normal# = Div(centered#, deviation#)
    columns# = Transpose<perm = [0, 2, 1]>(normal#)
    shape# = Shape(x#)
    change# = Reshape(columns#, shape#)
    x@ = Add(x#, change#)
"""


def network(blocks):
    body = "".join(BLOCK.replace("#", str(k)).replace("@", str(k + 1)) for k in range(blocks))
    header = '<ir_version: 8, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} g (float[1,16,32] x0) => (x{blocks}) {{{body}}}")
    random = np.random.default_rng(0)
    constants = {"pads": np.array([0, 0, 1] * 2), "ones": np.ones(16, np.float32), "epsilon": np.float32(1e-5)}
    for k in range(blocks):
        constants[f"filters{k}"] = random.standard_normal((16, 16, 3), np.float32)
        constants[f"weights{k}"] = random.standard_normal((16, 32), np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in constants.items())
    return model


def stage_times(source, options):
    target, times = resolve_target(options.target), {}

    def timed(name, stage, *arguments):
        start = time.process_time()
        result = stage(*arguments)
        times[name] = time.process_time() - start
        return result

    model: Model = timed("import", import_model, source, options)
    graph = timed("passes", optimize, model.graph, options, target)
    graph = timed("prepare", prepare, graph, options, target)
    program = timed("lower", lower, Model(graph, model.inputs, model.outputs), options, target)
    plan = timed("plan", plan_memory, program, options)
    timed("emit", lambda: [list(chunks) for chunks in emit(plan, options, "model", "model").files.values()])
    return times | {"all": sum(times.values())}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--blocks", type=int, default=90, help="of 20 nodes each, in the shorter graph")
    parser.add_argument("--target", default="x86-64-v3")
    arguments = parser.parse_args()
    options, models = Options(target=arguments.target), [network(arguments.blocks * k) for k in (1, 10)]
    stage_times(network(1), options)  # so that loading templates is not counted
    short, long = (stage_times(model, options) for model in models)
    print(f"{'nodes':8}" + "".join(f"{len(model.graph.node):>10,}" for model in models) + "     ratio")
    for name in short:
        print(f"{name:8}{short[name]:>8.2f} s{long[name]:>8.2f} s{long[name] / short[name]:>10.1f}")


if __name__ == "__main__":
    main()
