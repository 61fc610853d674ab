"""Recurrent layers over a bounded number of steps, or of sequences."""

from typing import Any

from aot import ops
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, backing, extents_of, with_extents
from aot.frontend.onnx.extent_rules import refusal, rule
from aot.frontend.onnx.extents.agreement import agreeing
from aot.frontend.onnx.operators.recurrent import recurrent
from aot.frontend.onnx.registry import OnnxNode

_LENGTHS, _FIRST_STATE, _LAST_STATE = 4, 5, 6
"""Positions among the inputs."""


@rule("RNN", "GRU", "LSTM")
def _recurrent(node: OnnxNode, *given: AnyTensor | None) -> list[AnyTensor]:
    time, batch = (1, 0) if node.get("layout") else (0, 1)
    batch_axes = {0: batch, _LENGTHS: 0, _FIRST_STATE: batch, _LAST_STATE: batch}
    operands = {position: x for position, x in enumerate(given) if x}
    ops.require(operands[0].rank == 3, "X must have three axes")
    aligned = agreeing(list(operands.values()), [batch_axes.get(position, -1) for position in operands])
    operands = dict(zip(operands, aligned, strict=True))
    for position, x in operands.items():
        free = [time, batch] if position == 0 else [batch_axes.get(position)]
        if any(extent for axis, extent in enumerate(extents_of(x)) if axis not in free):
            raise refusal(node, [x])
    steps, sequences = (extents_of(operands[0])[axis] for axis in (time, batch))
    tensors: list[Any] = [
        backing(operands[position]) if position in operands else None for position in range(len(given))
    ]
    y, *states = recurrent(node, *tensors, extent=steps)
    symbols().trusts_declared_shapes = True
    of_y = [sequences, steps, None, None] if node.get("layout") else [steps, None, sequences, None]
    of_state = [sequences if axis == batch else None for axis in range(3)]
    return [with_extents(y, of_y), *(with_extents(state, of_state) for state in states)]
