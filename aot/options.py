"""Everything that a user can ask of one compilation. Fields mirror the command line's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Memory:
    """One of a chip's RAMs. Memories are listed fastest first."""

    name: str
    size: int
    section: str | None = None


@dataclass(frozen=True)
class CustomOp:
    """The user's C function for an operator, and the element type and shape of each output."""

    function: str
    outputs: Sequence[tuple[str, Sequence[int]]]


@dataclass(frozen=True)
class Pixels:
    """Makes an input uint8. The network sees (pixel - mean) * scale, with one value or one per channel."""

    mean: Sequence[float] = (0.0,)
    scale: Sequence[float] = (1.0,)


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str | None = None
    target: str = "generic"
    optimize: Literal["speed", "ram", "flash"] = "speed"
    threads: int = 1

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    consts: Mapping[str, Any] = field(default_factory=dict)
    max_iterations: int | None = None
    custom_ops: Mapping[str, CustomOp] = field(default_factory=dict)

    outputs: Sequence[str] = ()
    states: Mapping[str, str] = field(default_factory=dict)  # output name to input name
    quantized_io: bool = False
    channels_last: Sequence[str] = ()
    pixels: Mapping[str, Pixels] = field(default_factory=dict)

    io_in_scratch: bool = False
    max_ram: int | None = None
    max_flash: int | None = None
    memories: Sequence[Memory] = ()
    stream_weights: int | None = None  # bytes of the fastest memory that weights pass through
    max_transfer: int | None = None
    weights_section: str | None = None
    scratch_section: str | None = None
    weights_blob: bool = False

    self_test: bool = False
    debug_memory: Literal["poison", "no-reuse"] | None = None
    disable_passes: Sequence[str] = ()
    dump_after: Sequence[str] = ()
