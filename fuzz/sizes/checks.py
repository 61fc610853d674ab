"""Holds a model to onnxruntime at several sizes, and each step of its C to the reference."""

from dataclasses import replace

import numpy as np

from aot.compiler import compile_model
from aot.errors import CompileError
from aot.frontend import import_model
from aot.harness.samples import first_states
from aot.harness.verify import VerifyRequest, verify
from aot.harness.verify.answers import in_numpy
from aot.samples.ranges import as_arguments, true_arrays, true_shape
from fuzz.checks import FindError, run_onnxruntime

_SHARES = (0, None, None, None, 1)
"""Of each range: both ends, and anywhere between them."""
_LARGEST = 2**18
"""Elements in a tensor. A chain that grows past it is only slow."""


def draw_calls(model, random):
    def call(share):
        sizes = {
            name: each.low + round((random.random() if share is None else share) * (each.high - each.low))
            for name, each in model.dimensions.items()
        }
        shapes = {port: true_shape(port, sizes) for port in model.input_tensors}
        return {
            port.name: random.uniform(-1, 1 if port.name == "x" else 9, shape).astype(port.type.dtype)
            for port, shape in shapes.items()
        }

    return list(map(call, _SHARES))


def _check_import(case, model, calls, tally):
    """onnxruntime gives empty tensors where a window does not fit, and knows nothing of a full state."""
    states = first_states(model)
    for call in calls:
        arguments = [*as_arguments(model.inputs, call).values(), *states]
        answer = in_numpy(model, model.graph, arguments)
        feeds = {port.name: array for port, array in true_arrays(model, arguments)}
        is_full = case.states and feeds["cache"].shape[2] + feeds["x"].shape[2] > case.dims["past"][1]
        if is_full and answer.status != 5:
            raise FindError("a full state is not refused", answer.status)
        states = first_states(model) if answer.status else answer.states
        if answer.status:
            tally["refused calls"] += 1
            if not is_full and _windows_fit(case.model, feeds):
                raise FindError("sizes are refused that onnxruntime takes", call["x"].shape)
        elif (expected := run_onnxruntime(case.model, feeds)) is not None:
            tally["calls against onnxruntime"] += 1
            (got,), wanted = answer.outputs, expected[0]
            if got.shape != wanted.shape or not np.allclose(got, wanted, rtol=1e-3, atol=1e-3, equal_nan=True):
                raise FindError(
                    "import differs from onnxruntime", f"{got.shape} and {wanted.shape}, for {call['x'].shape}"
                )


def _windows_fit(model, feeds):
    """Whether no tensor on the way is empty, and no window is longer than its padded axis."""
    if not all(array.size for name, array in feeds.items() if name != "cache"):
        return False
    probe, arrays = type(model)(), dict(feeds)
    probe.CopyFrom(model)
    del probe.graph.node[:]
    for node in model.graph.node:  # one at a time, as onnxruntime can crash after a window that does not fit
        given = {attribute.name: np.array(attribute.ints) for attribute in node.attribute}
        if {"kernel_shape", "pads"} <= given.keys():
            padded = arrays[node.input[0]].shape[2:] + given["pads"].reshape(2, -1).sum(0)
            if (padded < (given["kernel_shape"] - 1) * given.get("dilations", 1) + 1).any():
                return False
        probe.graph.node.append(node)
        del probe.graph.output[:]
        probe.graph.output.add(name=node.output[0])
        results = run_onnxruntime(probe, feeds)
        if results is None or not results[0].size:
            return False
        arrays[node.output[0]] = results[0]
    return True


@np.errstate(all="ignore")
def check(case, setting, tally, *, code=True):
    options = replace(setting.options, dims=case.dims, states=case.states, io_in_scratch=False)
    try:
        model = import_model(case.model, options)
    except CompileError as error:
        if not any(reason in str(error) for reason in ("does not fit a padded axis", "never fits", "past the limit")):
            raise
        tally["that fit no size"] += 1
        return
    if max(value.size for node in model.graph.nodes for value in node.outputs) > _LARGEST:
        tally["too large"] += 1
        return
    calls = draw_calls(model, np.random.default_rng(len(case.model.graph.node)))
    _check_import(case, model, calls, tally)
    if code:
        result = verify(
            case.model, compile_model(case.model, options), VerifyRequest(inputs=calls, build=setting.build)
        )
        if not result:
            raise FindError("C differs", result.fault)
        tally[f"on {options.target}"] += 1
        tally["sanitized"] += setting.build.sanitize
