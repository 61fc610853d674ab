"""What all drivers count in the same way."""

from aot.targets.timings import Flash

CALL_CYCLES = 36
"""To call a routine, which saves most registers."""
TRIP_CYCLES = 7
"""To go round a loop of a routine, and move its pointers."""
CALL_BYTES = 28
"""The code of that, on both sides."""
KERNEL_BYTES = 70
"""Of a kernel's own loops, and of the step that calls it."""


def read_stalls(flash: Flash | None, size: float) -> float:
    """For constants that are not in the flash's cache."""
    return size / flash.line_bytes * flash.wait_states if flash else 0


def fetch_stalls(flash: Flash | None, size: int) -> float:
    """For one trip of a loop of so many bytes. Prefetching hides a cycle for each instruction."""
    if not flash or size <= flash.code_cache_bytes:
        return 0
    return size / flash.line_bytes * max(flash.wait_states + 1 - flash.line_bytes / 4, 0)
