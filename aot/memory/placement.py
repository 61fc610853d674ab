"""Gives offsets to blocks, so that no two are in the same place at the same time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Block:
    size: int
    first: int
    last: int
    leads: dict[Block, int] = field(default_factory=dict)
    """Blocks that this one may overlap, if it starts at least this much lower."""


def place(blocks: Sequence[Block]) -> dict[Block, int]:
    offsets: dict[Block, int] = {}
    for block in sorted(blocks, key=lambda block: -block.size):
        offset = 0
        near = [other for other in offsets if other.first <= block.last and block.first <= other.last]
        for other in sorted(near, key=offsets.__getitem__):
            if offset + block.size > offsets[other]:
                offset = max(offset, offsets[other] + other.size)
        offsets[block] = offset
    return offsets
