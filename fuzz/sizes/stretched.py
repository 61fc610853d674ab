"""Gives a range to one size in a graph of the general fuzzer, and holds it to the imports for single sizes."""

from dataclasses import replace

import numpy as np

from aot.compiler import compile_model
from aot.errors import CompileError
from aot.frontend import import_model
from aot.harness.verify import VerifyRequest, verify
from aot.harness.verify.answers import in_numpy
from aot.reference import RunError
from aot.samples.ranges import as_arguments
from fuzz.checks import FindError
from fuzz.generate import generate as any_graph
from fuzz.sizes.graphs import Case
from fuzz.tolerance import Tolerance


def generate(seed):
    """Every axis of the inputs that has the chosen size becomes `n`."""
    given, random = any_graph(seed), np.random.default_rng(seed)
    axes = [dim for info in given.model.graph.input for dim in info.type.tensor_type.shape.dim if dim.dim_value > 1]
    size = int(random.choice([dim.dim_value for dim in axes] or [2]))
    for dim in axes:
        if dim.dim_value == size:
            dim.dim_param = "n"
    for info in given.model.graph.output:
        info.type.tensor_type.ClearField("shape")
    return Case(given.name, given.model, {"n": (1, size + int(random.integers(4)))}, inputs=given.inputs)


def _call(case, model, size):
    """The case's own elements, repeated or cut."""
    call = {}
    for port in model.input_tensors:
        call[port.name] = case.inputs[port.name]
        for axis in (axis for axis, name in enumerate(port.axes) if name):
            call[port.name] = call[port.name].take(range(size), axis, mode="wrap")
    return call


def _at_one_size(case, options, size, call):
    """None where the model cannot take that size or these values."""
    try:
        model = import_model(case.model, replace(options, dims={"n": size}))
        inputs = [call[port.name] for port in model.inputs]
        tolerance = Tolerance(model.graph, inputs)
    except (CompileError, RunError):
        return None
    is_plain = tolerance.is_tame and not any(port.bounded for port in model.outputs)
    return tolerance if is_plain else None


@np.errstate(all="ignore")
def check(case, setting, tally, *, code=True):
    options = replace(setting.options, dims=case.dims, io_in_scratch=False)
    try:
        model = import_model(case.model, options)
    except CompileError:
        tally["that take no range"] += 1
        return
    most, calls = case.dims["n"][1], []
    for size in sorted({1, 2, most // 2 + 1, *range(max(most - 3, 1), most + 1)}):
        call = _call(case, model, size)
        answer = in_numpy(model, model.graph, list(as_arguments(model.inputs, call).values()))
        expected = _at_one_size(case, options, size, call)
        if not expected:
            continue
        if answer.status:  # a ranged size of 1 does not broadcast, for one
            tally["refused calls"] += 1
            continue
        calls.append(call)
        tally["calls against one size"] += 1
        for k, (got, wanted) in enumerate(zip(answer.outputs, expected.outputs, strict=True)):
            if difference := expected.difference(k, got, wanted):
                raise FindError("a range differs from one size", f"output {k} at {size}: {difference}")
    if code and calls:
        result = verify(
            case.model, compile_model(case.model, options), VerifyRequest(inputs=calls, build=setting.build)
        )
        if not result:
            raise FindError("C differs", result.fault)
        tally[f"on {options.target}"] += 1
        tally["sanitized"] += setting.build.sanitize
