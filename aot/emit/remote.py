"""The protocol that `--remote` serves. Both ends take their numbers from here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from aot.emit.blob import CRC_OFFSET
from aot.emit.signature import EntryParameter
from aot.lowering.program import Buffer
from aot.memory import Plan

VERSION = 1
FLAG, ESCAPE = 0x7E, 0x7D
SPECIAL = (FLAG, ESCAPE, 0x0A, 0x0D, 0x11, 0x13)
"""Each is sent as ESCAPE, and then with bit 5 flipped."""
HEADER_SIZE = 11
MOST_WRITTEN, MOST_READ = 256, 1024
SHOWN_AT_ONCE = 64
"""A pause comes with so many bytes of the result, which saves small ones a request."""
BLOB_HEADER_SIZE = CRC_OFFSET + 4


class Command(IntEnum):
    HELLO = 1
    BEGIN = 2
    WRITE = 3
    READ = 4
    RUN = 5
    NEXT = 6
    SELF_TEST = 7


class Reply(IntEnum):
    DONE = 128
    LOST = 129
    """The board does not know the session, as after a reset."""
    REFUSED = 130


class Mode(IntEnum):
    PLAIN = 0
    WATCHED = 1
    TIMED = 2


class Event(IntEnum):
    RETURNED = 0
    PAUSED = 1


class OwnRegion(IntEnum):
    """The regions that are not arguments of the model. Those come after them."""

    SHOWN = 0
    CYCLES = 1


@dataclass(frozen=True)
class Region:
    """An argument of `run_in` that the host may read."""

    number: int
    parameter: EntryParameter
    count: int
    """Of elements, or of a state's bytes."""
    home: Buffer | None
    """Its place in scratch, if it has one."""

    @property
    def is_writable(self) -> bool:
        return self.parameter.role in ("input", "state")


class Remote:
    """What the templates need."""

    version, special = VERSION, SPECIAL
    identity_size = 2 + 8 + BLOB_HEADER_SIZE

    def __init__(self, plan: Plan, parameters: list[EntryParameter]) -> None:
        self.regions = regions_of(plan, parameters)
        kinds = (Command, Reply, Mode, Event, OwnRegion)
        self.constants = {
            "FLAG": FLAG,
            "ESCAPE": ESCAPE,
            "HEADER_SIZE": HEADER_SIZE,
            "MOST_PAYLOAD": 12 + MOST_WRITTEN,
            "MOST_READ": MOST_READ,
            "SHOWN_AT_ONCE": SHOWN_AT_ONCE,
            **{member.name: member.value for kind in kinds for member in kind},
            "REGION_COUNT": len(OwnRegion) + len(self.regions),
        }


def regions_of(plan: Plan, parameters: Sequence[EntryParameter]) -> list[Region]:
    program, regions = plan.program, list[Region]()
    bounded = [port for port in program.model.outputs if port.bounded]
    for parameter in parameters:
        home, index = None, parameter.index
        if parameter.role in ("input", "output"):
            is_input = parameter.role == "input"
            count = math.prod((program.model.inputs if is_input else program.model.outputs)[index].type.shape)
            buffer = (program.inputs if is_input else program.outputs)[index]
            home = buffer if buffer in plan.slots else None
        elif parameter.role == "extent":
            count = len(bounded[index].type.shape)
        elif parameter.role == "state":
            count = plan.state_size
        else:
            continue
        regions.append(Region(len(OwnRegion) + len(regions), parameter, count, home))
    return regions
