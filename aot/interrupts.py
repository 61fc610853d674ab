"""The signals that ask a process to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


def stop_signals() -> list[signal.Signals]:
    """Less those that this process ignores, as under nohup, or handles outside Python."""
    known = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    return [each for each in known if signal.getsignal(each) not in (signal.SIG_IGN, None)]


@contextmanager
def signals_held() -> Iterator[Callable[[], None]]:
    """Holds those signals back until the end, and gives a function that lets them act where it is safe to stop.

    A signal mask would not do: any other thread can take the signal, and Python then runs its handler in this one.
    """
    handlers = {each: signal.getsignal(each) for each in stop_signals()}
    pending: list[signal.Signals] = []

    def may_stop() -> None:
        while pending:
            handler = handlers[pending[0]]
            if not callable(handler):
                raise SystemExit(1)  # unwinds to the end, where the signal's default action ends the process
            handler(pending.pop(0), None)

    def deliver() -> None:
        for each in pending:
            signal.raise_signal(each)

    with ExitStack() as restore:
        restore.callback(deliver)
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for each, handler in handlers.items():
                restore.callback(signal.signal, each, handler)
                signal.signal(each, lambda number, _: pending.append(signal.Signals(number)))
        yield may_stop
