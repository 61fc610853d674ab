"""What the compiler knows of a CPU."""

from dataclasses import dataclass
from typing import Literal

from aot.targets.guards import Guard
from aot.targets.timings import CORTEX_M3, Flash, Timings


@dataclass(frozen=True, kw_only=True)
class DotProduct:
    """How a large core sums integer products. By default inputs are int16, and a lane sums two products at a time."""

    quads: Literal["int8", "uint8"] | None = None
    """The type of input for which a lane sums four products with int8 weights, as with sdot and VNNI."""
    suits_depthwise: bool = False
    """Whether a pair, with one weight zero, is faster than a multiplication of int32."""
    planar: bool = False
    """Whether a vector of pairs holds the first of each lane's two weights, and then the second of each."""


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    family: Literal["any", "x86-64", "aarch64", "armv7", "rv64", "wasm", "cortex-m", "rv32", "mcu"]
    flags: tuple[str, ...] = ()
    """What gcc needs to build for this CPU."""
    guards: tuple[Guard, ...] = ()
    cpu_features: tuple[str, ...] = ()
    """What /proc/cpuinfo lists on a host that can run the code."""
    headers: tuple[str, ...] = ()
    """Files of runtime_c with this CPU's operations. An earlier file's definition wins."""
    lanes: int = 1
    """32-bit values in a vector."""
    float_lanes: int = 1
    registers: int = 12
    """Vector registers, or usable integer registers where there are no vectors."""
    float_registers: int = 12
    unrolled: int = 32
    """About how many multiply-adds of vectors a loop should have. With more, some compilers run out of registers."""
    loads_first: bool = False
    """Whether its compiler does all the loads of a loop's body before any arithmetic, so that each takes a register."""
    sums_in_flight: int = 8
    """How many independent vectors keep the multipliers busy, as with two units and a latency of four."""
    dot: DotProduct | None = None
    """None where layers use no vectors of a large core."""
    align: int = 16
    cache: int | None = None
    """Bytes of level 2 cache to plan for. None on a microcontroller."""
    libraries: tuple[str, ...] = ()
    """The kernels for layers that are written for it. `aot.lowering.libraries` has them by name."""
    timings: Timings | None = None
    """None where the core's cycles are not modelled."""
    tuning: Timings = CORTEX_M3
    """What microkernels are scheduled and priced by: its own timings, or those of a core like it."""
    flash: Flash | None = None
    """The flash that most chips with this core have, unless caches or tightly coupled memory hide it."""

    @property
    def has_plain_vectors(self) -> bool:
        """Whether a vector is an array and an operation on it a loop, which the C compiler may vectorise."""
        return self.family == "any"

    @property
    def may_have_helium(self) -> bool:
        """Whether its C may be built for a core that has it."""
        return self.family in ("any", "cortex-m", "mcu")

    @property
    def has_board(self) -> bool:
        """Whether the harness runs its code on an emulated 32-bit board."""
        return self.family in ("cortex-m", "rv32")

    @property
    def pointer_size(self) -> int:
        """In bytes, where the harness runs its code."""
        return 4 if self.has_board or self.family in ("armv7", "wasm") else 8

    @property
    def is_microcontroller(self) -> bool:
        return self.cache is None
