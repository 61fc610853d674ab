"""The report as plain data. This is its JSON form, and the other forms are made from it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from aot.compiler import Compilation
from aot.ir import Model, Port
from aot.lowering.program import Branch, Call, Step
from aot.memory.steps import call_counts, repetitions
from aot.passes.quantization import float_nodes, is_quantized, left_in_float
from aot.report.kernels import selection_facts, slow_facts
from aot.report.limits import limit_warnings

if TYPE_CHECKING:
    from aot.harness.measurement import Measurement
    from aot.harness.stack import StackBound
    from aot.harness.verify.verification import Verification

Facts = dict[str, Any]
VERSION = 1
"""Rises when a key goes or changes its meaning, not when one is added."""


def as_json(facts: Facts) -> str:
    return json.dumps(facts, indent=1) + "\n"


def verification_facts(verification: Verification) -> Facts:
    return {"version": VERSION, "passed": verification.passed, **asdict(verification)}


def report_of(
    compilation: Compilation, measurement: Measurement | None = None, stack: StackBound | None = None
) -> Facts:
    plan, model = compilation.plan, compilation.model
    steps = _steps(compilation)
    return {
        "version": VERSION,
        "name": compilation.name,
        "target": compilation.target.name,
        "flags": list(compilation.sources.flags),
        "optimize": compilation.options.optimize,
        "inputs": list(map(_port, model.input_tensors)),
        "outputs": list(map(_port, model.outputs)),
        "states": list(map(_port, model.states)),
        "dimensions": list(map(asdict, model.dimensions.values())),
        "stream": _stream(model),
        "scratch_bytes": plan.scratch_size,
        "state_bytes": plan.state_size,
        "io_bytes": compilation.io_size,
        "weight_bytes": compilation.sources.weights_size,
        "macs": _most_macs(plan.program.steps),
        "peak_step": max(range(len(steps)), key=plan.live_bytes.__getitem__, default=None),
        "memories": [{"name": arena.name, "bytes": arena.size, "section": arena.section} for arena in plan.arenas],
        "steps": steps,
        "buffers": [
            {"name": buffer.name, "memory": slot.arena, "offset": slot.offset, "bytes": buffer.size}
            | {"first_step": slot.first, "last_step": slot.last}
            for buffer, slot in plan.slots.items()
            if buffer.size
        ],
        "passes": _passes(compilation),
        "float_nodes": _in_float(compilation),
        "slow": slow_facts(dict(call_counts(plan.program.steps)), compilation.target),
        "quantization": _quantization(compilation),
        "notes": [
            *model.notes,
            *plan.notes,
            *(measurement.notes if measurement else ()),
            *_over_flash(compilation, measurement),
        ],
        "warnings": limit_warnings(compilation),
        "fit": _fit(compilation),
        "measured": measurement and asdict(measurement),
        "stack": stack and asdict(stack),
    }


def _in_float(compilation: Compilation) -> list[str] | None:
    imported, optimized = compilation.imported.graph, compilation.model.graph
    if not is_quantized(imported):
        return None
    if "rewrite_quantization" in compilation.options.disable_passes:
        return float_nodes(optimized)
    if compilation.quantization:
        return list(compilation.quantization.floats)
    return left_in_float(imported, optimized)


def _fit(compilation: Compilation) -> Facts | None:
    budget, totals = compilation.options.fit, compilation.totals
    if not (budget and totals):
        return None
    return {"budget": budget._asdict(), "ram": totals.ram, "flash": totals.flash, "parts": asdict(totals)}


def _quantization(compilation: Compilation) -> Facts | None:
    if not (result := compilation.quantization):
        return None
    return {
        "mode": compilation.options.quantize,
        "samples": result.samples,
        "noise": dict(result.noise),
        "widened": list(result.widened),
        "layers": list(map(asdict, result.layers)),
    }


def _over_flash(compilation: Compilation, measurement: Measurement | None) -> list[str]:
    limit, footprint = compilation.options.max_flash, measurement and measurement.footprint
    if limit is None or not footprint or footprint.flash <= limit:
        return []
    return [f"with its code, the model is {footprint.flash - limit:,} bytes over --max-flash; try --optimize flash"]


def _port(port: Port) -> Facts:
    facts = {"name": port.name, "type": port.type.dtype.name, "shape": list(port.type.shape), "bounded": port.bounded}
    return facts | {"scale": port.scale, "zero_point": port.zero_point, "dimensions": list(port.axes)}


def _stream(model: Model) -> Facts | None:
    if not (streaming := model.streaming):
        return None
    inputs = [(model.inputs[position], axis) for position, axis in streaming.input_axes.items()]
    return {
        "kind": "window" if streaming.delays is None else "signal",
        "inputs": [{"name": port.name, "axis": axis, "frames": port.type.shape[axis]} for port, axis in inputs],
        "warmup_calls": streaming.warmup_calls,
        "delays": streaming.delays and list(streaming.delays),
        "share": streaming.share,
        "recomputed": [{"node": node, "reason": reason} for node, reason in streaming.recomputed],
    }


def _most_macs(steps: Sequence[Step]) -> int:
    def macs(step: Step) -> int:
        if isinstance(step, Branch):
            return max(_most_macs(step.then), _most_macs(step.otherwise))
        return step.macs if isinstance(step, Call) else repetitions(step) * _most_macs(step.body)

    return sum(map(macs, steps))


def _steps(compilation: Compilation) -> list[Facts]:
    plan = compilation.plan
    times = dict(call_counts(plan.program.steps))

    def weights(call: Call) -> int:
        buffers = {tensor.buffer for tensor in call.operands.values()}
        return sum(buffer.size for buffer in buffers if buffer.kind == "constant")

    return [
        {
            "kernel": kernel,
            "nodes": list(call.origin),
            "macs": call.macs * times[call],
            "weight_bytes": weights(call),
            "live_bytes": live,
            "by_rows": call in plan.rolled,
            "selection": selection_facts(call),
        }
        for call, kernel, live in zip(plan.calls, compilation.sources.kernels, plan.live_bytes, strict=False)
    ]


def _passes(compilation: Compilation) -> list[Facts]:
    counts = [("", Counter[str]()), *((s.name, s.operations) for s in compilation.stages if s.operations is not None)]
    return [
        {
            "name": name,
            "nodes": after.total(),
            "change": {op: after[op] - before[op] for op in sorted(before | after) if after[op] != before[op]},
        }
        for (_, before), (name, after) in pairwise(counts)
    ]
