"""Makes a failing case small."""

import onnx
from onnx import helper

from aot import reference
from aot.frontend import import_model
from aot.options import Options
from fuzz.builder import Tensor, needed
from fuzz.generate import Case


def shrink(case, fails):
    """Ends the graph as early, and then starts it as late, as `fails(case)` allows."""
    values = _all_values(case)
    names = [name for node in case.model.graph.node for name in node.output if name in values]
    ends = [x.name for x in case.model.graph.output]
    ends = next(([name] for name in names if fails(_part(case, values, [], [name]))), ends)
    for name in list(ends):
        fewer = [other for other in ends if other != name]
        if fewer and fails(_part(case, values, [], fewer)):
            ends = fewer
    starts, smallest = [], _part(case, values, [], ends)
    for name in reversed(names):
        if name not in ends and any(name in node.output for node in smallest.model.graph.node):
            smaller = _part(case, values, [*starts, name], ends)
            if len(smaller.model.graph.node) < len(smallest.model.graph.node) and fails(smaller):
                starts, smallest = [*starts, name], smaller
    return smallest


def _all_values(case):
    """Of the tensors that can be computed alone, and whose shapes are known."""
    values = dict(case.inputs)
    for name in (name for node in case.model.graph.node for name in node.output):
        try:
            model = import_model(case.model, Options(outputs=[name]))
            if not model.outputs[0].bounded:
                (values[name],) = reference.run(model.graph, [case.inputs[port.name] for port in model.inputs])
        except Exception:  # that may be the very fault
            continue
    return values


def _part(case, values, starts, ends):
    """The case from the tensors `starts`, which become inputs, to the tensors `ends`."""
    whole = case.model.graph
    declared = {x.name: x for x in whole.output}

    def info(name):
        return Tensor(name, values[name].dtype, values[name].shape).info if name in values else declared[name]

    nodes, read = needed([node for node in whole.node if not set(node.output) <= set(starts)], ends)
    inputs = {name: values[name].copy() for name in (*case.inputs, *starts) if name in read}
    constants = [tensor for tensor in whole.initializer if tensor.name in read]
    model = onnx.ModelProto(ir_version=case.model.ir_version, opset_import=case.model.opset_import)
    model.graph.CopyFrom(helper.make_graph(nodes, case.name, map(info, inputs), map(info, ends), constants))
    return Case(case.name, model, inputs)
