"""Compiles a streamed model, and makes its calls in numpy."""

import numpy as np

from aot import reference
from aot.compiler import compile_model
from aot.emit.ports import initial_state
from aot.options import Options, Stream
from aot.report.facts import report_of
from tests.models import parse, random


def convolutions(length, *layers, ending="y = Identity(last)", channels=4, **constants):
    """Each layer is a kernel size and the text of its other attributes."""
    lines = [f"h{k + 1} = Conv{f'<{form}>' if form else ''}(h{k}, w{k})" for k, (_, form) in enumerate(layers)]
    weights = {f"w{k}": random(channels, channels, size, seed=k) / 3 for k, (size, _) in enumerate(layers)}
    body = "\n".join(["h0 = Identity(x)", *lines, f"last = Identity(h{len(layers)})", ending])
    return parse(f"g (float[1,{channels},{length}] x) => (y) {{ {body} }}", **weights, **constants)


def streamed(model, frames=None, axis=2, **options):
    return compile_model(model, Options(streams={"x": Stream(axis, frames)}, **options))


def facts_of(compilation):
    return report_of(compilation)["stream"]


def outputs_of(model, calls):
    """The first output of each call."""
    states, outputs = list(map(initial_state, model.states)), []
    for inputs in calls:
        results = reference.run(model.graph, [*inputs, *states])
        outputs.append(results[0])
        states = results[len(model.outputs) :]
    return outputs


def fed(compilation, recording, *others, axis=2):
    frames = compilation.model.inputs[0].type.shape[axis]
    blocks = np.split(recording, recording.shape[axis] // frames, axis)
    return outputs_of(compilation.model, [[block, *others] for block in blocks])
