"""Warns where --max-ram or --max-flash is met, and what they leave out may not be."""

from aot.compiler import Compilation
from aot.memory import limits

# Generous, as only the C compiler knows.
_STACK = 1024
_CODE_PER_KERNEL = 2048
_LIBRARY_CODE = 8192
_WAY_OUT = "--fit RAM,FLASH counts everything"


def limit_warnings(compilation: Compilation) -> list[str]:
    options, sources = compilation.options, compilation.sources
    warnings = []
    if options.max_ram is not None and not options.fit:
        spare = options.max_ram - limits.ram(compilation.plan)
        if compilation.io_size > spare:
            total = limits.ram(compilation.plan) + compilation.io_size
            problem = f"with inputs and outputs the model needs {total:,} bytes, and then the stack"
            warnings.append(f"--max-ram counts only scratch and state: {problem}; {_WAY_OUT}")
        elif compilation.io_size + _STACK > spare:
            problem = f"{spare - compilation.io_size:,} bytes are left for the stack"
            warnings.append(f"--max-ram counts only scratch and state: {problem}; {_WAY_OUT}")
    if options.max_flash is not None:
        spare = options.max_flash - sources.weights_size
        if _LIBRARY_CODE + _CODE_PER_KERNEL * len(set(sources.kernels)) > spare:
            warnings.append(f"--max-flash counts only the weights: {spare:,} bytes are left for the code; {_WAY_OUT}")
    return warnings
