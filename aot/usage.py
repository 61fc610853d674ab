"""Refuses options that are wrong whatever the model."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

from aot.emit import check_options
from aot.errors import CompileError, UsageError
from aot.options import Options
from aot.passes import check_pass_names
from aot.targets import Target, resolve_target

_LEAST = {"threads": 1, "max_iterations": 0, "max_ram": 0, "max_flash": 0, "stream_weights": 0, "max_transfer": 0}


def check_output(path: Path) -> None:
    if path.suffix != ".c":
        raise UsageError(f"the output {str(path)!r} must be a file whose name ends in .c")


def checked_target(options: Options) -> Target:
    _check_types(options)
    check_pass_names(options.disable_passes)
    check_pass_names(name for name in options.dump_after if name not in ("import", "all"))
    try:
        check_options(options)
        return resolve_target(options.target)
    except CompileError as error:
        raise UsageError(str(error)) from None


def _check_types(options: Options) -> None:
    """For the slips that Python allows and the command line does not."""
    if options.optimize not in ("speed", "ram", "flash"):
        raise UsageError(f"optimize is {options.optimize!r}, and must be speed, ram or flash")
    if options.debug_memory not in (None, "poison", "no-reuse"):
        raise UsageError(f"debug_memory is {options.debug_memory!r}, and must be poison or no-reuse")
    for field, least in _LEAST.items():
        value = getattr(options, field)
        if value != getattr(Options, field) and not (isinstance(value, Integral) and int(value) >= least):
            raise UsageError(f"{field} is {value!r}, and must be a whole number, at least {least}")
    for field in ("outputs", "channels_last", "disable_passes", "dump_after"):
        if isinstance(value := getattr(options, field), str):
            raise UsageError(f"{field} must be a list of names, as in [{value!r}]")
    for field in ("shapes", "dims", "consts", "custom_ops", "states", "pixels"):
        if not isinstance(getattr(options, field), Mapping):
            raise UsageError(f"{field} must be a dict, by name")
