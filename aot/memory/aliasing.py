"""Which buffers may share bytes while both are in use: results made in place, and results that chase an operand."""

from collections.abc import Iterator

from aot.lowering.program import Buffer, Call, Step, Tensor
from aot.memory.liveness import Liveness
from aot.memory.placement import MemoryBlock, live_sizes
from aot.memory.steps import Rolling, StreamedWeights, start
from aot.rounding import round_up


def separate_blocks(liveness: Liveness) -> dict[Buffer, MemoryBlock]:
    """A block for each buffer, except that streamed weights take turns in two."""
    blocks = {
        b: MemoryBlock(round_up(b.size, liveness.align), life.first, life.last) for b, life in liveness.lives.items()
    }
    halves: dict[int, MemoryBlock] = {}
    for buffer, block in blocks.items():
        if isinstance(buffer, StreamedWeights):
            half = blocks[buffer] = halves.setdefault(buffer.half, block)
            half.size, half.last = max(half.size, block.size), max(half.last, block.last)
    return blocks


def blocks_for(liveness: Liveness) -> dict[Buffer, MemoryBlock]:
    """A result that is made in place shares the block of its operand."""
    lives, blocks = liveness.lives, separate_blocks(liveness)

    def hands_over(step: Step, result: Buffer, operand: Buffer) -> bool:
        if isinstance(operand, StreamedWeights) or result not in lives or operand not in lives:
            return False
        return lives[result].first == liveness.ticks[step].first and lives[operand].last == liveness.ticks[step].last

    for step in liveness.ticks:
        pair = next((pair for pair in in_place_pairs(step) if hands_over(step, *pair)), None)
        if pair:
            result, operand = pair
            blocks[result] = blocks[operand]
            blocks[result].last = lives[result].last
            continue
        for (result, operand), distance in overlap_distances(step).items():
            if hands_over(step, result, operand):
                block = blocks[result]
                block.overlap_distances[blocks[operand]] = min(round_up(distance, liveness.align), block.size)
    return blocks


def bound(liveness: Liveness) -> int:
    """The most bytes that are live at once, with those that buffers may share counted once."""
    return max(live_sizes(list(dict.fromkeys(blocks_for(liveness).values()))))


def in_place_pairs(step: Step) -> Iterator[tuple[Buffer, Buffer]]:
    """The result, with each operand of the same size whose place it could take."""
    for y, buffer, uses in _operand_buffers(step):
        assert isinstance(step, Call)
        if buffer.size == y.buffer.size and all(name in step.in_place and start(x) == start(y) for name, x in uses):
            yield y.buffer, buffer


def overlap_distances(step: Step) -> dict[tuple[Buffer, Buffer], int]:
    """For a result and an operand, how many bytes lower the result's buffer must start for them to overlap."""
    if not isinstance(step, Call):
        return step.overlap_distances if isinstance(step, Rolling) else {}
    return {
        (y.buffer, buffer): max(step.overlap_distances[name] + start(y) - start(x) for name, x in uses)
        for y, buffer, uses in _operand_buffers(step)
        if all(name in step.overlap_distances for name, _ in uses)
    }


def _operand_buffers(step: Step) -> Iterator[tuple[Tensor, Buffer, list[tuple[str, Tensor]]]]:
    """The result, a buffer, and the operands in that buffer, all of which must agree to an overlap."""
    if not isinstance(step, Call) or not (step.in_place or step.overlap_distances):
        return
    y = step.operands["y"]
    uses: dict[Buffer, list[tuple[str, Tensor]]] = {}
    for name, tensor in step.operands.items():
        uses.setdefault(tensor.buffer, []).append((name, tensor))
    if len(uses.pop(y.buffer)) == 1 and not y.moves:
        yield from ((y, buffer, named) for buffer, named in uses.items() if not any(x.moves for _, x in named))
