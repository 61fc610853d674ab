"""An oracle for a quantised model that takes the compiled model's side at each rounding tie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aot import reference
from aot.compiler import Compilation, ModelSource
from aot.harness.devices import Answer
from aot.harness.onnx_runtime import OnnxRuntime
from aot.harness.probes import named_values, node_of, optimized
from aot.harness.verify.answers import answer_of, is_rounding
from aot.harness.verify.diagnosis import Fault, blame_pass
from aot.harness.verify.metrics import Tolerance
from aot.harness.verify.quantized import LayerDifference, follow_layers, made_by, with_layer_outputs
from aot.ir import Array, Graph, Value
from aot.reference.rounding import Accuracy
from aot.samples.ranges import corner


@dataclass(frozen=True)
class Following:
    ours: Answer
    """From the optimised graph that also gives each quantised tensor."""
    theirs: Answer
    settled: dict[Value, Array]
    """The values of the imported graph that both sides started from."""


class Follower:
    def __init__(self, compilation: Compilation, source: ModelSource | None, accuracy: Accuracy) -> None:
        """With a `source`, the oracle is onnxruntime."""
        self._compilation, self._accuracy = compilation, accuracy
        imported = compilation.imported.graph
        self._oracle, self._uncut, self._cut = None, None, {}
        if source is not None:
            self._cut = {name: value for name, value in named_values(imported).items() if made_by(value, "quantize")}
            self._oracle = OnnxRuntime(source, compilation, cut=list(self._cut))
            if compilation.imported.dimensions:  # it tells the true shapes of bounded tensors
                self._uncut = OnnxRuntime(source, compilation, inner=list(self._cut))
        exposed = with_layer_outputs(compilation.imported).graph.outputs
        self._exposed = Graph(imported.inputs, (*exposed, *self._cut.values()))
        self._graph = optimized(compilation, self._exposed)
        self._seen: list[list[LayerDifference]] = []
        self._first_wrong: tuple[Sequence[Array], LayerDifference] | None = None

    def follow(self, arguments: Sequence[Array]) -> Following:
        model = self._compilation.imported
        produced = reference.run(self._graph, arguments)
        made = dict(zip(self._exposed.outputs, produced, strict=True))
        if self._oracle is None:
            followed = follow_layers(model, arguments, produced)
            own, theirs = followed.own, answer_of(model, followed.outputs)
        else:
            fed = {name: made[value] for name, value in self._cut.items()}
            if self._uncut:
                shaped = self._uncut.run(arguments)
                fed = {name: corner(backing, shaped[name].shape) for name, backing in fed.items()}
            results, own = self._oracle.run(arguments, fed), {}
            for name, array in self._oracle.own(results).items():
                if array.size:
                    own[self._cut[name]] = backing = made[self._cut[name]].copy()
                    corner(backing, array.shape)[...] = array
            theirs = self._oracle.answer(results)
        settled = dict(zip(model.graph.inputs, arguments, strict=True)) | {value: made[value] for value in own}
        self._seen.append([LayerDifference.between(node_of(value), made[value], own[value]) for value in own])
        for value, layer in zip(own, self._seen[-1], strict=True):
            if layer.steps > 1 and not self._first_wrong and not self._is_rounding(value, own[value], settled):
                self._first_wrong = arguments, layer
        return Following(answer_of(model, [made[value] for value in model.graph.outputs]), theirs, settled)

    def _is_rounding(self, value: Value, theirs: Array, settled: dict[Value, Array]) -> bool:
        """A tie before a layer cannot be followed if it is in a loop, or inside one node of the oracle's."""
        given = {other: array for other, array in settled.items() if other is not value}
        return is_rounding([settled[value]], [theirs], [value], given, Tolerance(atol=1), self._accuracy)

    def worst(self) -> list[LayerDifference]:
        return [
            LayerDifference(runs[0].node, max(run.steps for run in runs), float(np.mean([run.share for run in runs])))
            for runs in zip(*self._seen, strict=True)
        ]

    def fault(self) -> Fault | None:
        if not self._first_wrong:
            return None
        arguments, layer = self._first_wrong
        detail = f"it is {layer.steps} steps from the oracle's result, and 1 is allowed"

        def is_wrong(graph: Graph) -> bool:
            return bool(follow_layers(self._compilation.imported, arguments, reference.run(graph, arguments)).faults)

        if not is_wrong(self._graph):
            return Fault("import", "", layer.node, f"{detail}; it agrees with aotc's own reading of the model")
        fault = blame_pass(self._compilation, self._exposed, is_wrong, layer.node)
        return replace(fault, detail=f"{detail}\n{fault.detail}")
