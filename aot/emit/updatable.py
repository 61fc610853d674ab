"""What --updatable keeps in the blob that is otherwise in the header or in the code."""

from dataclasses import dataclass

import numpy as np

from aot.emit.ports import first_state_bytes
from aot.ir import Port
from aot.lowering.program import Buffer
from aot.memory import Plan


@dataclass(frozen=True)
class Updatable:
    grids: dict[str, Buffer]
    """For "input" and "output": each tensor's scale as a float, and its zero point as an int32."""
    first_state: Buffer | None

    @staticmethod
    def of(plan: Plan) -> "Updatable":
        model = plan.program.model
        grids = {
            side: _constant(b"".join(map(_grid, ports)), f"the {side}s' scales and zero points")
            for side, ports in (("input", model.input_tensors), ("output", model.outputs))
            if ports
        }
        first_state = _constant(first_state_bytes(plan)[: plan.state_size], "the first state")
        return Updatable(grids, first_state if plan.marks_start else None)

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.grids.values(), *([self.first_state] if self.first_state else [])]


def _grid(port: Port) -> bytes:
    """A tensor that is not quantised stands for itself."""
    return np.float32(1 if port.scale is None else port.scale).tobytes() + np.int32(port.zero_point or 0).tobytes()


def _constant(data: bytes, name: str) -> Buffer:
    return Buffer(len(data), "constant", 4, data=np.frombuffer(data, np.uint8), name=name)
