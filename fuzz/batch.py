"""Puts graphs side by side into one program, which shares the cost of building it."""

import numpy as np

from aot.harness.build import Workspace
from aot.harness.runners import ProcessRunner
from aot.ir import Graph, Model, Port


def _pairs(graph):
    """Inputs, each with the position of an output that could be its next value."""
    free = dict(enumerate(graph.outputs))
    for x in graph.inputs:
        position = next((k for k, y in free.items() if y.type == x.type and x.size), None)
        if position is not None:
            del free[position]
            yield x, position


class Batch:
    def __init__(self, graphs, *, with_states):
        """`with_states` passes an input and an output of one type through a state, as --state does."""
        self.graph = Graph(*(tuple(x for g in graphs for x in getattr(g, side)) for side in ("inputs", "outputs")))
        inputs, outputs, self._states, first = self.graph.inputs, self.graph.outputs, {}, 0
        for graph in graphs * with_states:
            self._states |= {inputs.index(x): first + position for x, position in _pairs(graph)}
            first += len(graph.outputs)
        self._inputs = [k for k in range(len(inputs)) if k not in self._states]
        self._outputs = [k for k in range(len(outputs)) if k not in self._states.values()]
        self.model = Model(
            Graph(
                tuple(inputs[k] for k in (*self._inputs, *self._states)),
                tuple(outputs[k] for k in (*self._outputs, *self._states.values())),
            ),
            tuple(Port(f"x{k}", inputs[k].type) for k in self._inputs),
            tuple(Port(f"y{k}", outputs[k].type) for k in self._outputs),
            tuple(Port(f"s{k}", inputs[k].type) for k in self._states),
        )

    def load(self, compilation, build):
        """A function from all the inputs of `self.graph` to all its outputs."""
        program = _OpenProgram(Workspace(compilation, build))

        def run(feeds):
            for k, state in zip(self._states, program.states(), strict=True):
                state[...] = feeds[k]
            results = dict(zip(self._outputs, program.listed({f"x{k}": feeds[k] for k in self._inputs}), strict=True))
            results.update(zip(self._states.values(), map(np.copy, program.states()), strict=True))
            return [results[k] for k in sorted(results)]

        run.self_test = program.self_test
        return run


class _OpenProgram(ProcessRunner):
    """One whose states are set and read from outside."""

    def states(self):
        return self._arguments.states()

    def _run(self, reset):
        return super()._run(reset=False)
