"""Decides whether outputs that differ from the oracle's are wrong."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from aot.compiler import Progress
from aot.harness.devices import Answer
from aot.harness.verify.answers import agree, agree_but_for_rounding, in_numpy
from aot.harness.verify.diagnosis import Fault, blame_import, blame_pass, differs, first_node_lost
from aot.harness.verify.follower import Follower
from aot.harness.verify.metrics import EXACT, OwnSize
from aot.harness.verify.oracles import Oracle
from aot.harness.verify.runs import Outcome, Runs
from aot.harness.verify.verification import Verification, VerifyRequest
from aot.ir import Array, Model, Value
from aot.passes.quantization import is_quantized
from aot.reference import RunError

_NOT_THE_WHOLE = "every step is right, but the calls do not add up to the whole model"
_ROUNDING = "rounding alone moves them as far"
_HALVES = "the oracle may round to 16 bits after each node, which moves them as far"
_TIES = "a layer may round a tie either way, and later layers magnify that step"


class Judge:
    """It writes what it finds on the way, such as an excuse, into the `result`."""

    def __init__(
        self, oracle: Oracle, request: VerifyRequest, runs: Runs, result: Verification, progress: Progress
    ) -> None:
        self._oracle, self._request, self._runs = oracle, request, runs
        self._result, self._progress = result, progress
        self._compilation = compilation = oracle.compilation
        self._imported = compilation.imported
        self._lowered = replace(compilation.model, graph=compilation.plan.program.graph)
        if compilation.is_restated:
            self._lowered = compilation.optimized
        self._onnxruntime_source = oracle.source if request.against == "onnxruntime" else None
        is_sharp = request.against == "reference" and not request.tolerance.is_given
        self.tolerance = OwnSize() if is_sharp else request.tolerance

    def fault(self, outcomes: Sequence[Outcome], expected: Sequence[Answer]) -> Fault | None:
        request = self._request
        off = [k for k, outcome in enumerate(outcomes) if not agree(outcome.answer, expected[k], self.tolerance)]
        if self._compilation.options.custom_ops:
            return Fault("run", "", "", "the reference cannot follow a custom operator to the node") if off else None
        has_ties = is_quantized(self._imported.graph) and self._oracle.follows_ties
        fault = self._follow_ties(outcomes) if has_ties else None
        if request.against == "stored" and not off:
            return None
        if self._runs.wrong_step:
            self._progress("finding out why a step is wrong")
            return self._runs.blame_wrong_step()
        if fault or not off:
            return fault
        if has_ties and (request.against != "stored" or request.tolerance.atol is None):
            self._result.excuse = self._excuse(with_ties=bool(self._result.quantized_layers))
            if request.against == "stored":
                self._result.notes.append("a quantised model is held to its stored outputs only with --atol")
            return None
        self._progress("finding out why the outputs differ")
        for number in range(len(outcomes)) if self._imported.states else off:
            if not self._is_rounding(outcomes[number]):
                self._result.notes.append(f"the first wrong answer is on sample {number}")
                return self._blame_graph(outcomes[number])
        if request.tolerance.is_given:
            return Fault("run", "", "", f"every step is right, but the tolerance is too tight: {self._excuse()}")
        self._result.excuse = self._excuse()
        return None

    def _excuse(self, *, with_ties: bool = False) -> str:
        reasons = [*self._oracle.shortcuts, _TIES] if with_ties else self._oracle.shortcuts
        return "; ".join(reasons) or (_HALVES if self._oracle.accuracy.storage else _ROUNDING)

    def _in_numpy(self, outcome: Outcome) -> Answer:
        """What the C would give if it rounded as the reference does."""
        if outcome.in_numpy:
            return outcome.in_numpy
        if self._runs.steps.all_equal and not self._runs.wrong_step:
            return outcome.answer
        return in_numpy(self._imported, self._lowered.graph, outcome.arguments)

    def _is_rounding(self, outcome: Outcome) -> bool:
        """The steps are right, so this asks whether their graph is."""
        expected = self._oracle.careful_answer(outcome.sample, outcome.states)
        if agree(outcome.answer, expected, self.tolerance):
            return True
        model, accuracy = self._imported, self._oracle.accuracy
        return agree_but_for_rounding(
            self._in_numpy(outcome), expected, model, _inputs(model, outcome), self.tolerance, accuracy
        )

    def _follow_ties(self, outcomes: Sequence[Outcome]) -> Fault | None:
        """Each layer must be within a step of the oracle on the same inputs, and so must what follows the last."""
        follower = Follower(self._compilation, self._onnxruntime_source, self._oracle.accuracy)
        own = list(map(self._in_numpy, outcomes))
        ends_equal = all(agree(outcome.answer, own[k], EXACT) for k, outcome in enumerate(outcomes))
        self._result.bit_exact = ends_equal and not self._runs.wrong_step
        astray = [
            outcome for k, outcome in enumerate(outcomes) if not self._ends_as_followed(outcome, own[k], follower)
        ]
        self._result.quantized_layers = follower.worst()
        return follower.fault() or (self._blame_graph(astray[0]) if astray else None)

    def _ends_as_followed(self, outcome: Outcome, own: Answer, follower: Follower) -> bool:
        imported, lowered, tolerance = self._imported, self._lowered, self._request.tolerance
        if own.status:
            return own.status == in_numpy(imported, imported.graph, outcome.arguments).status
        try:
            followed = follower.follow(outcome.arguments)
        except RunError:
            return False
        is_same_graph = agree_but_for_rounding(own, followed.ours, lowered, _inputs(lowered, outcome), tolerance)
        return is_same_graph and agree_but_for_rounding(
            followed.ours, followed.theirs, imported, followed.settled, tolerance, self._oracle.accuracy
        )

    def _blame_graph(self, outcome: Outcome) -> Fault:
        compilation, lowered, arguments = self._compilation, self._lowered, outcome.arguments
        if outcome.in_numpy:
            whole = in_numpy(lowered, lowered.graph, arguments)
            if not agree_but_for_rounding(outcome.in_numpy, whole, lowered, _inputs(lowered, outcome), self.tolerance):
                return Fault("pass", "stream" if compilation.clock else "state", "", _NOT_THE_WHOLE)
        is_wrong = partial(differs, self._imported.graph, arguments=arguments, tolerance=self.tolerance)
        if not is_wrong(lowered.graph):
            return blame_import(self._onnxruntime_source, compilation, arguments, self.tolerance)
        node = first_node_lost(compilation, arguments, self.tolerance)
        return blame_pass(compilation, self._imported.graph, is_wrong, node)


def _inputs(model: Model, outcome: Outcome) -> dict[Value, Array]:
    return dict(zip(model.graph.inputs, outcome.arguments, strict=True))
