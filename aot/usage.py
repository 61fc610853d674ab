"""Refuses options that are wrong whatever the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aot.emit import check_options
from aot.errors import CompileError, UsageError
from aot.options import Budget, Options
from aot.options.option import Option
from aot.passes import check_pass_names
from aot.targets import Target, resolve_target


def check_output(path: Path) -> None:
    if path.suffix != ".c":
        raise UsageError(f"the output {str(path)!r} must be a file whose name ends in .c")


def check_compiler_is_used(fit: Budget | None, cc: str | None, cflags: str) -> None:
    if (cc or cflags) and not fit:
        raise UsageError("writing C needs no C compiler; --cc and --cflags are for --fit")


def checked_keywords(given: Mapping[str, Any], options: Sequence[Option]) -> dict[str, Any]:
    """A value for each of the options: the one that Python gave, or the default."""
    keywords = [option.keyword for option in options]
    for name in given.keys() - keywords:
        raise UsageError(f"there is no option {name!r}; the options are {', '.join(keywords)}")
    return {option.keyword: option.checked(given.get(option.keyword, option.default)) for option in options}


def _check_quantizing(options: Options) -> None:
    if options.quantize and not options.calibration:
        raise UsageError("--quantize needs about a hundred typical inputs; give them as in --calibration samples.npz")
    if not options.quantize and (options.calibration or options.max_noise is not None):
        flag = "--calibration" if options.calibration else "--max-noise"
        raise UsageError(f"{flag} is for quantising; add --quantize int8, or drop it")


def _check_ranges(options: Options) -> None:
    need_one_size = {
        "--quantize": options.quantize,
        "--stream": options.streams,
        "--self-test": options.self_test,
        "--remote": options.remote,
        "--io-in-scratch": options.io_in_scratch,
    }
    for flag, is_given in need_one_size.items():
        if is_given and options.has_ranges:
            raise UsageError(f"{flag} needs fixed sizes; drop it, or give one size in place of each range")


def checked_target(options: Options) -> Target:
    _check_ranges(options)
    _check_quantizing(options)
    check_pass_names(options.disable_passes)
    check_pass_names(name for name in options.dump_after if name not in ("import", "quantize", "state", "all"))
    if options.fit and (options.optimize != "speed" or options.max_ram is not None or options.max_flash is not None):
        raise UsageError(
            "--fit chooses what to favour and sets the limits; leave out --optimize, --max-ram and --max-flash"
        )
    if options.updatable and options.max_noise is not None:
        raise UsageError(
            "--max-noise chooses types by the weights' values, so the code cannot be --updatable; drop one"
        )
    if options.updatable and not options.weights_blob:
        raise UsageError("--updatable keeps what retraining changes in a separate file; add --weights-blob")
    try:
        check_options(options)
        return resolve_target(options.target)
    except CompileError as error:
        raise UsageError(str(error)) from None
