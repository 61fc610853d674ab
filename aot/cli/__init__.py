"""The `aotc` command."""

import atexit
import gc
import io
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from aot.cli.parser import parse
from aot.errors import CompileError, UsageError
from aot.interrupts import stop_signals
from aot.text import printable


def main(words: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = parse(sys.argv[1:] if words is None else words)
    for stop in stop_signals():
        signal.signal(stop, signal.default_int_handler)  # so that temporary files are removed
    gc.set_threshold(50_000)  # most of what a compile allocates stays alive, so frequent collections are wasted
    atexit.register(gc.freeze)  # and so is the last one
    try:
        command = _command(arguments.verb)
        gc.freeze()  # what was imported is never garbage
        status = command(arguments)
        sys.stdout.flush()
        return status
    except CompileError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if getattr(arguments, "traceback", False):
            raise
        if isinstance(error, MemoryError):
            return _fail(f"out of memory. {error}".removesuffix(". "), 1)
        if isinstance(error, OSError):
            return _fail(str(error), 1)
        advice = "This is a fault in aotc. Please report it, with the model and the output of --traceback."
        return _fail(f"internal error: {type(error).__name__}: {error}\n{advice}", 1)


def _command(verb: str) -> Callable[[Namespace], int]:
    """Imports only what the verb needs."""
    if verb in ("compile", "ops"):
        from aot.cli.commands import compile_command, ops_command

        return {"compile": compile_command, "ops": ops_command}[verb]
    from aot.cli.harness_commands import bench_command, report_command, verify_command

    return {"verify": verify_command, "bench": bench_command, "report": report_command}[verb]


def _fail(message: str, status: int) -> int:
    print("aotc: error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status
