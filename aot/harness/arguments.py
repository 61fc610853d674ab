"""The memory that a call of the generated C needs, and what goes in and comes out of it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from aot.compiler import Compilation
from aot.emit import EntryParameter
from aot.errors import CompileError
from aot.ir import Array
from aot.ir.types import I64
from aot.rounding import round_up
from aot.samples.ranges import sizes_of, true_shape

_DIRT = 0xFF
"""Fills what the code must not rely on. As a float it is NaN."""
_GAP = 64


class Arguments:
    """Every argument of `run_in` in one block of bytes, with gaps between them that must stay untouched."""

    def __init__(self, compilation: Compilation, *, misalign: bool = False, size_t: int | None = None) -> None:
        """With `misalign`, inputs and outputs are aligned only as their element type needs. `size_t` is in bytes."""
        self.compilation = compilation
        self._size_t = np.dtype(f"u{size_t or compilation.target.pointer_size}")
        self._blob = compilation.sources.files.get(f"{compilation.stem}.bin", ())
        self.places: dict[tuple[str, int], slice] = {}
        end = 1  # byte 0 is the driver's
        for parameter in compilation.sources.parameters:
            size, natural = self._sizes(parameter)
            start = round_up(end + _GAP, _GAP) + natural * misalign
            self.places[parameter.role, parameter.index] = slice(start, end := start + size)
        block = np.full(end + 2 * _GAP, _DIRT, np.uint8)
        self.image = block[-block.ctypes.data % _GAP :][: end + _GAP]
        if ("weights", 0) in self.places:
            self.bytes_of("weights")[:] = np.frombuffer(b"".join(self._blob), np.uint8)

    def _sizes(self, parameter: EntryParameter) -> tuple[int, int]:
        """The argument's size in bytes, and its element's if it is a tensor."""
        plan, model = self.compilation.plan, self.compilation.model
        match parameter.role:
            case "input" | "output":
                type_ = (model.inputs if parameter.role == "input" else model.outputs)[parameter.index].type
                return math.prod(type_.shape) * type_.dtype.itemsize, type_.dtype.itemsize
            case "extent":
                port = [port for port in model.outputs if port.bounded][parameter.index]
                return len(port.type.shape) * self._size_t.itemsize, 0
            case "size":
                return I64.itemsize, 0
            case "scratch":
                return plan.arenas[parameter.index].size, 0
            case "state":
                return plan.state_size, 0
            case "weights":
                return sum(map(len, self._blob)), 0
        return 0, 0

    def bytes_of(self, role: str, index: int = 0) -> Array:
        return self.image[self.places[role, index]]

    def gaps(self) -> list[tuple[int, int]]:
        """The offset and size of each."""
        ends = [1, *(place.stop for place in self.places.values())]
        starts = [*(place.start for place in self.places.values()), self.image.size]
        return [(end, start - end) for end, start in zip(ends, starts, strict=True)]

    def put_inputs(self, inputs: Mapping[str, Array]) -> None:
        """They are the graph's. Of a ranged input, only the elements that the sizes cover are written."""
        model = self.compilation.model
        sizes = sizes_of(model, list(inputs.values()))
        for index, (port, array) in enumerate(zip(model.inputs, inputs.values(), strict=True)):
            data = array.reshape(-1)[: math.prod(true_shape(port, sizes))].view(np.uint8)
            self.bytes_of("size" if port.dimension else "input", index)[: data.size] = data

    def size(self, index: int) -> int:
        return int(self.bytes_of("size", index).view(I64)[0])

    def _size_in_c(self, index: int) -> str:
        return f"(size_t)*(int64_t *)(image + {self.places['size', index].start})"

    def _unread(self) -> list[tuple[str, str]]:
        """As C, the offset and size of what each input leaves of its buffer."""
        model, found = self.compilation.model, []
        sizes = {port.dimension.name: self._size_in_c(k) for k, port in enumerate(model.inputs) if port.dimension}
        for index, port in enumerate(model.inputs):
            if port.axes:
                factors = (sizes[name] if name else size for name, size in zip(port.axes, port.type.shape, strict=True))
                used, place = " * ".join(map(str, [port.type.dtype.itemsize, *factors])), self.places["input", index]
                found.append((f"{place.start} + {used}", f"{place.stop - place.start} - {used}"))
        return found

    def put_states(self, states: Sequence[Array]) -> None:
        for place, state in zip(self.states(), states, strict=False):
            place[...] = state

    def soil(self) -> None:
        """Makes sure that nothing right is left over from an earlier call."""
        for (role, _), place in self.places.items():
            if role in ("scratch", "output", "extent"):
                self.image[place] = _DIRT

    def check_untouched(self, before: Array) -> None:
        read_only = {f"its {role}": place for (role, _), place in self.places.items() if role in ("input", "weights")}
        gaps = [("memory that is not its own", slice(start, start + size)) for start, size in self.gaps()]
        for what, place in [*gaps, *read_only.items()]:
            if not np.array_equal(self.image[place], before[place]):
                raise CompileError(f"the generated code wrote to {what}; this is a fault in aotc")

    def outputs(self) -> list[Array]:
        arrays, extents = [], 0
        for index, port in enumerate(self.compilation.model.outputs):
            shape = port.type.shape
            if port.bounded:
                shape = tuple(self.bytes_of("extent", extents).view(self._size_t).tolist())
                extents += 1
                if any(size > bound for size, bound in zip(shape, port.type.shape, strict=True)):
                    raise CompileError(f"the code gave {port.name!r} the shape {list(shape)}, which is past its bound")
            elements = self.bytes_of("output", index)[: math.prod(shape) * port.type.dtype.itemsize]
            arrays.append(np.frombuffer(bytearray(elements), port.type.dtype).reshape(shape))
        return arrays

    def states(self) -> list[Array]:
        """They are views, so they can be written too."""
        ports, offsets = self.compilation.model.states, self.compilation.plan.state_offsets
        return [
            np.ndarray(port.type.shape, port.type.dtype, self.bytes_of("state"), offset)
            for port, offset in zip(ports, offsets, strict=True)
        ]

    def binding(
        self, *, io_in_scratch: bool = False, resets: bool = True, grown: Mapping[int, int] = {}, **macros: object
    ) -> str:
        """The header that tells a driver in runtime_c/harness how to call this model.

        Before each call, the states that hold a length are set to `grown`, by their positions.
        """
        name, options = self.compilation.name, self.compilation.options
        pointers = {key: f"(void *)(image + {place.start})" for key, place in self.places.items()}
        if io_in_scratch:
            pointers |= {key: f"(void *)(image + {start})" for key, start in self.homes_in_scratch().items()}
        pointers |= {key: self._size_in_c(key[1]) for key in self.places if key[0] == "size"}
        offsets = self.compilation.plan.state_offsets
        rewind = "".join(
            f"*(int64_t *)(image + {self.places['state', 0].start + offsets[k]}) = {n}, " for k, n in grown.items()
        )
        memories = [pointer for (role, _), pointer in pointers.items() if role not in ("input", "output", "extent")]
        macros |= {
            "IMAGE_SIZE": self.image.size,
            "GAPS": ", ".join(f"{{{start}, {size}}}" for start, size in [*self.gaps(), *self._unread()]),
            "RUN()": f"({rewind}{name}_run_in({', '.join(pointers.values())}))",
            "RESET()": f"{name}_reset_in({pointers['state', 0]})" if resets and ("state", 0) in pointers else "(void)0",
            "SELF_TEST()": f"{name}_self_test_in({', '.join(memories)})" if options.self_test else "0",
        }
        lines = [f'#include "../{self.compilation.stem}.h"', *(f"#define {k} {v}" for k, v in macros.items())]
        return "\n".join([*lines, ""])

    def homes_in_scratch(self) -> dict[tuple[str, int], int]:
        """Where in the image --io-in-scratch keeps each input and output."""
        plan = self.compilation.plan
        buffers = {"input": plan.program.inputs, "output": plan.program.outputs}
        slots = {(role, k): plan.slots[buffer] for role in buffers for k, buffer in enumerate(buffers[role])}
        return {key: self.places["scratch", slot.arena].start + slot.offset for key, slot in slots.items()}
