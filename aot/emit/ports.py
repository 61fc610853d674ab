"""What the code says about each input, output and state."""

import math
from dataclasses import replace

import numpy as np

from aot.emit.constants import numbers
from aot.emit.expressions import c_literal, c_type
from aot.emit.names import string_literal
from aot.ir import Port
from aot.ir.model import initial_state
from aot.ir.types import F32
from aot.lowering.program import Buffer
from aot.memory import Plan
from aot.rounding import round_up

_BYTES_OF_A_FILL = 64
"""Several times what a call to memset takes, so that the calls stay few."""


def port_macros(plan: Plan, *, updatable: bool) -> dict[str, tuple[Port, dict[str, str]]]:
    """By the middle of their names, as in INPUT_0: the port, and each macro's ending and value."""
    program, model = plan.program, plan.program.model
    sides = {"INPUT": (model.input_tensors, program.inputs), "OUTPUT": (model.outputs, program.outputs)}
    found = {
        f"{side}_{k}": (port, _macros(replace(port, scale=None, zero_point=None) if updatable else port, buffer, plan))
        for side, (ports, buffers) in sides.items()
        for k, (port, buffer) in enumerate(zip(ports, buffers, strict=False))
    }
    for k, delay in enumerate((model.streaming and model.streaming.delays) or ()):
        found[f"OUTPUT_{k}"][1]["DELAY"] = str(delay)
    return found


def _macros(port: Port, buffer: Buffer, plan: Plan) -> dict[str, str]:
    shape = port.type.shape
    macros = {
        "NAME": string_literal(port.name),
        "TYPE": c_type(port.type.dtype),
        "RANK": str(len(shape)),
        "SHAPE": f"{{{', '.join(map(str, shape or (1,)))}}}",
        "COUNT": str(math.prod(shape)),
    }
    if port.scale is not None:
        macros["SCALE"] = c_literal(F32.type(port.scale), F32)
    if port.zero_point is not None:
        macros["ZERO_POINT"] = str(port.zero_point) if port.zero_point >= 0 else f"({port.zero_point})"
    if port.classes:
        macros["CLASS_COUNT"] = str(len(port.classes))
        macros["CLASS_NAMES"] = f"{{{', '.join(map(string_literal, port.classes))}}}"
    if slot := plan.slots.get(buffer):
        macros["OFFSET"] = str(slot.offset)
        if len(plan.arenas) > 1:
            macros["MEMORY"] = str(slot.arena)
    return macros


def first_state(plan: Plan) -> str:
    """The state that a stream starts with, as a list of 64-bit numbers. Empty if it is all zeros."""
    data = np.frombuffer(first_state_bytes(plan), np.uint64)
    return numbers(data) if data.any() and not plan.marks_start else ""


def first_state_runs(plan: Plan) -> list[tuple[int, int, int]]:
    """The offset, byte and length of each stretch of one byte, if filling those takes less flash than a copy does."""
    data = np.frombuffer(first_state_bytes(plan), np.uint8)[: plan.state_size]
    starts = np.flatnonzero(np.diff(data, prepend=-1))
    if len(starts) * _BYTES_OF_A_FILL > data.size:
        return []
    return list(zip(starts.tolist(), data[starts].tolist(), np.diff(starts, append=data.size).tolist(), strict=True))


def first_state_bytes(plan: Plan) -> bytes:
    data = np.zeros(round_up(plan.state_size, 8), np.uint8)
    if plan.marks_start:
        data[plan.state_size - 1] = 1
    for port, offset in zip(plan.program.model.states, plan.state_offsets, strict=True):
        initial = initial_state(port).reshape(-1).view(np.uint8)
        data[offset : offset + initial.size] = initial
    return data.tobytes()
