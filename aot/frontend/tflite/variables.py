"""Resource variables and variable tensors, as dataflow: each write makes a new value."""

from __future__ import annotations

from dataclasses import dataclass, field

from aot import ops
from aot.frontend.tflite.items import Handle
from aot.frontend.tflite.operands import DeclaredTensor
from aot.ir import Array, Shape, TensorType, Value, placeholder


@dataclass
class Variables:
    """Those that one call of the model, or one region of it, uses."""

    outer: Variables | None = None
    entries: dict[Handle, Value] = field(default_factory=dict)
    """What each holds at the start."""
    current: dict[Handle, Value] = field(default_factory=dict)
    declared: dict[Handle, DeclaredTensor] = field(default_factory=dict)
    initial: dict[Handle, Array] = field(default_factory=dict)
    """What CALL_ONCE sets before the first call."""

    def read(self, handle: Handle, like: DeclaredTensor, shape: Shape) -> Value:
        """Its first use gives a variable its type."""
        if handle not in self.entries:
            found = self.outer.read(handle, like, shape).type if self.outer else TensorType(like.dtype, shape)
            self.entries[handle] = self.current[handle] = placeholder(found.dtype, found.shape, handle.name)
            self.declared[handle] = like
        return self.current[handle]

    def write(self, handle: Handle, like: DeclaredTensor, value: Value) -> None:
        old = self.read(handle, like, value.shape)
        fits = (old.dtype, old.size) == (value.dtype, value.size)
        ops.require(fits, f"the variable {handle.name!r} is {old.type}, and cannot take {value.type}")
        self.current[handle] = ops.reshape(value, old.shape)

    @property
    def written(self) -> list[Handle]:
        return [handle for handle, entry in self.entries.items() if self.current[handle] is not entry]
