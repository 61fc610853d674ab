"""Moves a tensor back up its memory, where a long run of overlapping layers would otherwise slide out of the bottom.

A result that overwrites its operand starts a little lower, and these distances add up. One `memmove` is much cheaper
than the layers around it, and starts the count afresh.
"""

from collections.abc import Mapping
from dataclasses import replace

from aot.ir.strided import Strided
from aot.ir.types import U8
from aot.lowering.program import Buffer, Program, Step, Tensor
from aot.memory.aliasing import blocks_for, overlap_distances
from aot.memory.liveness import Liveness
from aot.memory.placement import MemoryBlock, live_sizes
from aot.memory.steps import Move, Rolling, with_tensors


def lifted(program: Program, liveness: Liveness, limit: int) -> tuple[Program, int]:
    """The program with the moves that it seems to need to stay within `limit`, and the bytes that they move."""
    blocks = blocks_for(liveness)
    unshared = live_sizes([replace(block, overlap_distances={}) for block in dict.fromkeys(blocks.values())])
    slid: dict[MemoryBlock, int] = {}
    """How far below its highest possible place a block is."""
    renamed: dict[Buffer, Buffer] = {}
    steps: list[Step] = []
    for step in program.steps:
        ticks = liveness.ticks[step]
        excess = max(unshared[ticks.first : ticks.last + 1], default=0) - limit
        for result, operand in overlap_distances(step) if excess > 0 else ():
            y, x = blocks.get(result), blocks.get(operand)
            if not y or not x or x not in y.overlap_distances:
                continue
            slack = y.size - excess  # what the limit leaves beside the operand
            if slid.get(x, 0) + y.overlap_distances[x] > slack >= y.overlap_distances[x] and operand not in renamed:
                renamed[operand], slid[x] = replace(operand, kind="scratch"), 0
                steps.append(_move(operand, renamed[operand], step.origin))
            slid[y] = max(0, slid.get(x, 0) + y.overlap_distances[x] + x.size - y.size)
        steps.append(_renamed(step, renamed))
    return replace(program, steps=steps), sum(buffer.size for buffer in renamed)


def _move(source: Buffer, destination: Buffer, origin: tuple[str, ...]) -> Move:
    x, y = (Tensor(buffer, U8, Strided.dense([buffer.size])) for buffer in (source, destination))
    return Move(None, {"x": x, "y": y}, overlap_distances={"x": -source.size}, label="move", origin=origin)


def _renamed(step: Step, names: Mapping[Buffer, Buffer]) -> Step:
    step = with_tensors(step, lambda tensor: replace(tensor, buffer=names.get(tensor.buffer, tensor.buffer)))
    if isinstance(step, Rolling):
        step.overlap_distances = {(y, names.get(x, x)): distance for (y, x), distance in step.overlap_distances.items()}
    return step
