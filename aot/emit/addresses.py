"""C expressions for where tensors are."""

from collections.abc import Mapping

from aot.emit.constants import Constants
from aot.emit.expressions import c_type
from aot.emit.signature import scratch_names
from aot.lowering.program import Buffer, Counter, Tensor
from aot.memory import Plan


class Addresses:
    def __init__(self, plan: Plan, constants: Constants) -> None:
        self._plan, self._constants = plan, constants
        self._arenas = scratch_names(plan)

    def in_arena(self, arena: int, offset: int) -> str:
        return f"AOT_AT({self._arenas[arena]}, {offset})"

    def of_buffer(self, buffer: Buffer, skip: int = 0) -> tuple[str, str]:
        """The address of a buffer, and the type that it points to. Only scratch and state can `skip` bytes."""
        model = self._plan.program.model
        if slot := self._plan.slots.get(buffer):
            return self.in_arena(slot.arena, slot.offset + skip), "void"
        if buffer.kind == "state":
            return f"AOT_AT(state, {self._plan.state_offsets[buffer.position] + skip})", "void"
        if buffer.kind == "constant":
            return self._constants.address(buffer)
        port = (model.inputs if buffer.kind == "input" else model.outputs)[buffer.position]
        return f"{buffer.kind}_{buffer.position}", c_type(port.type.dtype)

    def of_tensor(self, tensor: Tensor, counters: Mapping[Counter, str]) -> str:
        """The address of element 0, as something that converts to a pointer to its type."""
        buffer, wanted = tensor.buffer, c_type(tensor.dtype)
        offset = tensor.layout.offset if tensor.layout.size else 0
        terms = [f"{'-' if step < 0 else '+'} {counters[counter]} * {abs(step)}" for counter, step in tensor.moves]
        if buffer in self._plan.slots or buffer.kind == "state":
            base, pointee = self.of_buffer(buffer, offset * tensor.dtype.itemsize)
        else:
            base, pointee = self.of_buffer(buffer)
            terms = [f"+ {offset}"] * bool(offset) + terms
        if pointee != wanted and (terms or pointee != "void"):
            read_only = buffer.kind == "constant" or (buffer.kind == "input" and buffer not in self._plan.slots)
            base = f"({'const ' * read_only}{wanted} *){base}"
        return " ".join([base, *terms])
