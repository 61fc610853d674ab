"""What the user allows a plan, and what to say when no plan is within it."""

from aot.errors import CompileError, UsageError
from aot.memory.plan import Plan
from aot.memory.steps import StreamedWeights
from aot.memory.streaming import CACHE_LINE
from aot.options import Options
from aot.targets import Target

_LISTED = 8
_MOST_ON_32_BITS = 2**31 - 1


class NoPlanFits(CompileError):
    def __init__(self, message: str, least: int) -> None:
        super().__init__(message)
        self.least = least
        """The scratch and state of the smallest plan."""


def check_limits(options: Options, target: Target) -> None:
    sizes = {
        "--max-ram": options.max_ram,
        "--stream-weights": options.stream_weights,
        "--max-transfer": options.max_transfer,
        **{f"--memory {memory.name}": memory.size for memory in options.memories},
    }
    for option, size in sizes.items():
        if size is not None and size < 1:
            raise UsageError(f"{option} is {size}, and must be at least 1 byte")
    if options.stream_weights is None:
        if options.max_transfer is not None:
            raise UsageError("--max-transfer is for streamed weights; add --stream-weights SIZE")
    elif not half_size(options, target):
        raise UsageError(
            f"--stream-weights must be at least {2 * max(target.align, CACHE_LINE)} bytes for {target.name}"
        )
    elif options.memories and options.stream_weights > options.memories[0].size:
        fastest = options.memories[0]
        raise UsageError(f"--stream-weights is more than the {fastest.size:,} bytes of memory {fastest.name}")


def half_size(options: Options, target: Target) -> int | None:
    """Of the double buffer for streamed weights."""
    unit = max(target.align, CACHE_LINE)
    return None if options.stream_weights is None else options.stream_weights // 2 // unit * unit


def ram(plan: Plan) -> int:
    return plan.scratch_size + plan.state_size


def most_scratch(options: Options) -> float:
    total = sum(memory.size for memory in options.memories) or float("inf")
    return min(total, options.max_ram or total)


def fits(plan: Plan, options: Options) -> bool:
    return not _shortage(plan, options)


def refusal(least: Plan, options: Options) -> CompileError:
    peak = least.live_bytes.index(max(least.live_bytes))
    origin = ", ".join(least.calls[peak].origin) if least.calls else ""
    live = sorted(least.live[peak], key=lambda buffer: -buffer.size)
    lines = [f"{_shortage(least, options)}. Live at the peak{f', in {origin!r}' * bool(origin)}:"]
    lines += [
        f"  {buffer.size:>11,}  {repr(buffer.name) if buffer.name else 'working space'}" for buffer in live[:_LISTED]
    ]
    if rest := live[_LISTED:]:
        lines.append(f"  {sum(buffer.size for buffer in rest):>11,}  {len(rest)} smaller tensors")
    if least.state_size:
        lines.append(f"  {least.state_size:>11,}  state")
    if any(isinstance(buffer, StreamedWeights) for buffer in least.slots):
        lines.append("A smaller --stream-weights leaves more room for the rest.")
    return NoPlanFits("\n".join(lines), ram(least))


def _shortage(plan: Plan, options: Options) -> str:
    if options.max_ram is not None and ram(plan) > options.max_ram:
        return f"no plan fits --max-ram {options.max_ram:,}; the least possible is {ram(plan):,} bytes"
    for memory, arena in zip(options.memories, plan.arenas, strict=False):
        if arena.size > memory.size:
            return f"no plan fits memory {memory.name}, which has {memory.size:,} bytes and would need {arena.size:,}"
    if plan.program.target.is_microcontroller and ram(plan) > _MOST_ON_32_BITS:
        return f"{plan.program.target.name} cannot address the {ram(plan):,} bytes that the smallest plan needs"
    return ""
