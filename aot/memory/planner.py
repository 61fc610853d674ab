"""Plans a program's memory."""

from aot.lowering.program import Program
from aot.memory.aliasing import blocks_for
from aot.memory.liveness import Liveness
from aot.memory.placement import place
from aot.memory.plan import Arena, Plan, Slot
from aot.options import Options


def plan_memory(program: Program, options: Options) -> Plan:
    liveness = Liveness(program, options.io_in_scratch)
    align = max([program.target.align, *(buffer.align for buffer in [*liveness.lives, *program.states])])
    blocks = blocks_for(liveness, align)
    offsets = place(list(dict.fromkeys(blocks.values())))
    slots = {buffer: Slot(0, offsets[block], *liveness.in_steps(buffer)) for buffer, block in blocks.items()}
    size = max([1, *(slot.offset + buffer.size for buffer, slot in slots.items())])
    return Plan(program, [Arena("scratch", size, options.scratch_section)], align, slots)
