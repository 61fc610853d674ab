"""Feeds a case's calls, in numpy and in C, and compares what they give with the model compiled whole."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aot import reference
from aot.compiler import compile_graph
from aot.emit.ports import initial_state
from aot.frontend import import_model
from aot.harness.runners import load_watched
from aot.ir import Graph, Model
from aot.passes import optimize
from aot.state import restate
from aot.streams import calls_of, import_whole
from aot.targets import resolve_target
from fuzz.checks import FindError
from fuzz.streams.graphs import TIME, Case
from fuzz.tolerance import Tolerance, is_exact

_CALLS_AFTER_WARMUP = 12
_WORKING_CALLS = 50
"""Of a model with a state of its own: enough for its longest ring to wrap."""


@dataclass
class Trial:
    case: Case
    whole: Model
    call: Model
    feeds: list[list[np.ndarray]]
    """The inputs of each call."""
    recording: list[np.ndarray]

    def check(self, stage, given):
        """`given` has the outputs of each call."""
        for where, arguments, outputs in getattr(self, f"_{self.case.kind}")(given):
            tolerance = Tolerance(self.whole.graph, arguments)
            for k, actual in enumerate(outputs(tolerance.outputs)):
                exact = is_exact(self.whole.graph.outputs[k])
                if problem := tolerance.difference(k, actual, tolerance.outputs[k], exact=exact):
                    raise FindError(f"{stage} differs", f"output {k}, {where}: {problem}")

    def in_numpy(self):
        states, given = list(map(initial_state, self.call.states)), []
        for inputs in self.feeds:
            results = reference.run(self.call.graph, [*inputs, *states])
            given.append(results[: len(self.call.outputs)])
            states = results[len(self.call.outputs) :]
        return given

    def _window(self, given):
        for number in range(self.call.streaming.warmup_calls, len(self.feeds)):
            window = list(self.recording)
            for k in self.call.streaming.input_axes:
                stop = (number + 1) * self.call.inputs[k].type.shape[TIME]
                window[k] = window[k][:, :, stop - self.whole.inputs[k].type.shape[TIME] : stop]
            yield f"call {number}", window, lambda _, number=number: given[number]

    def _signal(self, given):
        def outputs(expected):
            for k, axis in self.call.streaming.output_axes.items():
                frames = np.concatenate([np.moveaxis(each[k], axis, 0) for each in given])
                settled = max(expected[k].shape[axis] - self.call.streaming.tails[k] - 1, 0)
                frames = frames[self.call.streaming.delays[k] :][:settled]
                yield np.moveaxis(np.concatenate([frames, np.moveaxis(expected[k], axis, 0)[len(frames) :]]), 0, axis)

        yield "the signal", self.recording, outputs

    def _state(self, given):
        states = list(map(initial_state, self.whole.states))
        for number, inputs in enumerate(self.feeds):
            yield f"call {number}", [*inputs, *states], lambda _, number=number: given[number]
            states = reference.run(self.whole.graph, [*inputs, *states])[len(self.whole.outputs) :]


def prepared(case, options, seed):
    """A window keeps all that it can, or else a random choice of it."""
    random, target = np.random.default_rng([seed, 3]), resolve_target(options.target)

    def optimized(model):
        return replace(model, graph=optimize(model.graph, options, target))

    imported, clock, _ = import_whole(partial(import_model, case.model), replace(options, **case.options))
    choices = calls_of(whole := optimized(imported), clock)
    call = next(choices)
    if random.random() < 0.3:
        call = [call, *choices][-1 if random.random() < 0.1 else 0 :]
        call = call[random.integers(len(call))]
    call = restate(call, options)
    if case.kind == "signal":
        whole = optimized(import_model(case.model, replace(options, shapes=case.shapes)))
    return Trial(case, whole, call, *_feeds(case, whole, call, random))


def _feeds(case, whole, call, random):
    def drawn(shape):
        return random.standard_normal(shape).astype(np.float32)

    if case.kind == "state":
        return [[drawn(port.type.shape) for port in call.inputs] for _ in range(_WORKING_CALLS)], []
    recording, frames = [drawn(port.type.shape) for port in whole.inputs], call.inputs[0].type.shape[TIME]
    count = whole.inputs[0].type.shape[TIME] // frames
    if case.kind == "window":
        count = call.streaming.warmup_calls + _CALLS_AFTER_WARMUP
        for k in call.streaming.input_axes:
            shape = whole.inputs[k].type.shape
            recording[k] = drawn((*shape[:TIME], count * frames, *shape[TIME + 1 :]))
    feeds = [
        [x[:, :, n * frames :][:, :, :frames] if k in call.streaming.input_axes else x for k, x in enumerate(recording)]
        for n in range(count)
    ]
    return feeds, recording


def check_code(trials, setting):
    """Side by side in one program, which shares the cost of building it."""
    calls = [trial.call for trial in trials]
    inputs = [x for call in calls for x in call.graph.inputs[: len(call.inputs)]]
    inputs += [x for call in calls for x in call.graph.inputs[len(call.inputs) :]]
    outputs = [y for call in calls for y in call.graph.outputs[: len(call.outputs)]]
    outputs += [y for call in calls for y in call.graph.outputs[len(call.outputs) :]]
    ports = (
        tuple(replace(port, name=f"{n}.{port.name}") for n, call in enumerate(calls) for port in getattr(call, side))
        for side in ("inputs", "outputs", "states")
    )
    model = Model(Graph(tuple(inputs), tuple(outputs)), *ports)
    run = load_watched(compile_graph(model, setting.options, resolve_target(setting.options.target)), setting.build)
    given = [[] for _ in trials]
    for number in range(max(len(trial.feeds) for trial in trials)):
        arrays = (x for trial in trials for x in trial.feeds[number % len(trial.feeds)])
        results = iter(run.listed({port.name: x for port, x in zip(model.inputs, arrays, strict=True)}))
        for own, call in zip(given, calls, strict=True):
            own.append([next(results) for _ in call.outputs])
    for trial, own in zip(trials, given, strict=True):
        trial.check(f"the C of {trial.case.name}", own[: len(trial.feeds)])
