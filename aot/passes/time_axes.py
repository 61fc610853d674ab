"""Follows the steps of a sequence through the nodes that take each step alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from aot import ops
from aot.ir import Node, Value
from aot.ir.strided import Strided
from aot.ir.types import is_narrow
from aot.ops.axes import Along


@dataclass(frozen=True)
class TimeAxis:
    """How the steps lie in a value. Each takes an equal share of the axis, as when it is merged with the batch."""

    axis: int
    backwards: bool = False


@dataclass(frozen=True)
class StepAxes:
    """How they lie in a node's results, and by position in those operands that have steps."""

    operands: Mapping[int, TimeAxis]
    results: Mapping[Value, TimeAxis]

    @staticmethod
    def of_loop(loop: ops.Loop) -> StepAxes:
        scanned = loop.split(range(1, len(loop.inputs)))[1]
        return StepAxes(dict.fromkeys(scanned, TimeAxis(0)), dict.fromkeys(loop.outputs[loop.carried :], TimeAxis(0)))


def stage_making(node: Node, time: TimeAxis, steps: int) -> StepAxes | None:
    """If each step of the node's result needs only the same step of its operands."""
    if not isinstance(node, ops.Primitive) or node.regions or len(node.outputs) != 1 or not node.output.size:
        return None
    size, backwards = node.output.shape[time.axis], time.backwards
    if isinstance(node, ops.View) and node.layout.strides[time.axis] < 0:
        followed, backwards = ops.View(node.inputs, unflipped(node.layout, time.axis)).follows(time.axis), not backwards
    else:
        followed = node.follows(time.axis)
    if not followed or size % steps:
        return None
    for position, along in followed.items():
        x = node.inputs[position]
        if not _keeps_steps(along, x.shape[along.axis], size, steps) or is_narrow(x.dtype):
            return None
        if not along.is_one_to_one and not isinstance(node, ops.View):
            return None
        if (backwards or time.backwards) and not x.shape[along.axis] == size == steps:
            return None
    return StepAxes(
        {position: TimeAxis(along.axis, backwards) for position, along in followed.items()}, {node.output: time}
    )


def stage_reading(node: Node, read: Mapping[int, TimeAxis], steps: int) -> StepAxes | None:
    """If the node can take these operands step by step."""
    if isinstance(node, ops.Loop):
        stages = [StepAxes.of_loop(node) if node.makes_all_trips and node.trips == steps else None]
    else:
        times = (TimeAxis(axis, backwards) for axis in range(node.outputs[0].rank) for backwards in (False, True))
        stages = [stage_making(node, time, steps) for time in times]
    return next((stage for stage in stages if stage and read.items() <= stage.operands.items()), None)


def unflipped(layout: Strided, axis: int) -> Strided:
    return layout.sliced(axis, layout.shape[axis] - 1, layout.shape[axis], -1) if layout.strides[axis] < 0 else layout


def _keeps_steps(along: Along, operand_size: int, result_size: int, steps: int) -> bool:
    if operand_size % steps or along.window.before or along.window.after:
        return False
    taken, made = operand_size // steps, result_size // steps
    first, last = (along.needed(range(k * made, (k + 1) * made), operand_size)[0] for k in (0, steps - 1))
    return first == range(taken) and last == range(operand_size - taken, operand_size)
