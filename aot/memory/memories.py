"""Shares a program's buffers out among the memories, with the busiest in the fastest."""

from collections import Counter
from collections.abc import Mapping, Sequence

from aot.lowering.program import Branch, Buffer, Call, Program, Step
from aot.memory.aliasing import blocks_for, separate_blocks
from aot.memory.liveness import Liveness
from aot.memory.placement import MemoryBlock, live_sizes, place, place_in_order
from aot.memory.plan import Arena, Plan, Slot
from aot.memory.steps import Rolling, StreamedWeights
from aot.options import Options


def laid_out(program: Program, options: Options, effort: float = 1) -> Plan:
    """The last memory takes whatever is left, even if it is too small for that."""
    liveness = Liveness(program, options.io_in_scratch)
    if options.debug_memory == "no-reuse":
        blocks = separate_blocks(liveness)
        for block in blocks.values():
            block.first = block.last = 0
    else:
        blocks = blocks_for(liveness)

    places = _places(program, blocks, [memory.size for memory in options.memories], effort)
    slots = {buffer: Slot(*places[block] + liveness.in_steps(buffer)) for buffer, block in blocks.items()}
    memories = [(memory.name, memory.section) for memory in options.memories] or [("scratch", None)]
    arenas = []
    for index, (name, section) in enumerate(memories):
        ends = [slot.offset + buffer.size for buffer, slot in slots.items() if slot.arena == index]
        arenas.append(Arena(name, max([1, *ends]), section or options.scratch_section))
    learned = [port for port in program.model.states if port.zero_point is not None or port.initial is not None]
    return Plan(program, arenas, liveness.align, slots, marks_start=options.updatable and bool(learned))


def _places(
    program: Program, blocks: Mapping[Buffer, MemoryBlock], sizes: Sequence[int], effort: float
) -> dict[MemoryBlock, tuple[int, int]]:
    distinct = list(dict.fromkeys(blocks.values()))
    if len(sizes) < 2:
        return {block: (0, offset) for block, offset in place(distinct, effort).items()}
    traffic: Counter[MemoryBlock] = Counter()
    for buffer, amount in _traffic(program.steps).items():
        if buffer in blocks:
            traffic[blocks[buffer]] += amount
    staging = {block for buffer, block in blocks.items() if isinstance(buffer, StreamedWeights)}

    busiest = _share(sorted(distinct, key=lambda b: (b not in staging, -traffic[b] / max(1, b.size))), sizes, effort)
    if all(offset + block.size <= sizes[arena] for block, (arena, offset) in busiest.items()):
        return busiest
    return _share(sorted(distinct, key=lambda b: (b not in staging, -b.size)), sizes, effort)


def _share(blocks: Sequence[MemoryBlock], sizes: Sequence[int], effort: float) -> dict[MemoryBlock, tuple[int, int]]:
    """Earlier blocks have the first claim on faster memories."""
    places: dict[MemoryBlock, tuple[int, int]] = {}
    for arena, size in enumerate(sizes):
        left, is_last = [block for block in blocks if block not in places], arena == len(sizes) - 1
        offsets = place(left, effort) if is_last or max(live_sizes(left)) <= size else {}
        if not is_last and (not offsets or any(offset + block.size > size for block, offset in offsets.items())):
            offsets = place_in_order(left, size)
        places |= {block: (arena, offset) for block, offset in offsets.items()}
    return places


def _traffic(steps: Sequence[Step], times: int = 1) -> Counter[Buffer]:
    """About how many elements of each buffer a run loads and stores. A product loads its `x` again and again."""
    traffic: Counter[Buffer] = Counter()
    for step in steps:
        if isinstance(step, Call):
            for name, tensor in step.operands.items():
                is_reused = name == "x" or name in step.temporaries
                traffic[tensor.buffer] += times * max(tensor.layout.size, step.macs // 4 * is_reused)
        elif isinstance(step, Branch):
            traffic.update(_traffic([*step.then, *step.otherwise], times))
        else:
            traffic.update(_traffic(step.body, times if isinstance(step, Rolling) else times * step.trips))
    return traffic
