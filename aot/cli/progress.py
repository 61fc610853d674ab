"""Says on stderr what a long command is doing. A short one prints nothing."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LOG_LINES = 10.0
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Gives a function to call with the name of each stage as it starts."""
    stages, done, start = ["starting"], threading.Event(), time.monotonic()
    on_terminal = sys.stderr.isatty()

    def show() -> None:
        pause = _QUIET_SECONDS if on_terminal else _SECONDS_BETWEEN_LOG_LINES
        while not done.wait(pause):
            line = f"aotc: {stages[-1]} ({time.monotonic() - start:.0f} s)"
            print(_CLEAR_LINE + line if on_terminal else line + "\n", end="", file=sys.stderr, flush=True)
            pause = 0.5 if on_terminal else pause

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield stages.append
    finally:
        done.set()
        thread.join()
        if on_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
