"""Which kernel each layer has and why, and how much of a run is on slow ones."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from aot import ops
from aot.ir.types import is_float
from aot.lowering.program import Call
from aot.lowering.unrolling import cost
from aot.targets import Target

_CYCLES_TO_MOVE = 5
"""An element through a loop that is no layer."""


def selection_facts(call: Call) -> dict[str, Any] | None:
    if not (selection := call.selection):
        return None
    faster = {each.reason: each.name for each in reversed(selection.refusals) if each.cycles < selection.chosen.cycles}
    return {
        "name": selection.chosen.name,
        "estimated_cycles": round(selection.chosen.cycles),
        "refused": [{"name": name, "reason": reason} for reason, name in faster.items()],
    }


def slow_facts(runs: Mapping[Call, int], target: Target) -> list[dict[str, Any]]:
    """On a microcontroller, the shares of the estimated cycles that are in float, and on the general kernel."""
    if not target.is_microcontroller:
        return []
    cycles = {call: _estimated_cycles(call) * times for call, times in runs.items()}
    by_kind: dict[str, Counter[Call]] = {"float": Counter(), "fallback": Counter()}
    for call, amount in cycles.items():
        if call.selection and not call.selection.is_tuned and call.macs:
            by_kind["fallback"][call] = amount
        elif _is_in_float(call):
            by_kind["float"][call] = amount
    return [
        {
            "kind": kind,
            "share": calls.total() / sum(cycles.values()),
            "nodes": list(dict.fromkeys(name for call, _ in calls.most_common() for name in call.origin[:1])),
            "reasons": _reasons(calls) if kind == "fallback" else [],
        }
        for kind, calls in by_kind.items()
        if calls.total()
    ]


def _reasons(calls: Counter[Call]) -> list[str]:
    selections = filter(None, (call.selection for call, _ in calls.most_common()))
    return list(dict.fromkeys(refusal.reason for selection in selections for refusal in selection.refusals))


def _is_in_float(call: Call) -> bool:
    """A layer counts by what it multiplies."""
    operands = [call.operands["x"]] if call.selection else call.operands.values()
    return any(is_float(tensor.dtype) for tensor in operands)


def _estimated_cycles(call: Call) -> int:
    if call.selection:
        return round(call.selection.chosen.cycles)
    formulas = (ops.formula_of(value.node) for value in call.values.values() if value.node)
    sizes = (tensor.layout.size for tensor in call.operands.values() if tensor.buffer.kind != "constant")
    return max(max(sizes, default=0) * (_CYCLES_TO_MOVE + sum(cost(e) for e in formulas if e is not None)), call.macs)
