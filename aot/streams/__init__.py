"""Turns a model of a whole window or signal into one that takes a few frames at each call.

`timelines` follows time through the graph, `schedule` decides which frames a call computes and which it finds kept, and
`calls` builds the graph of one call. What is kept is an ordinary state, which `aot.state` then updates in place.
"""

from collections.abc import Iterator

from aot.frontend.common.signals import OpenAxisError
from aot.ir import Model
from aot.options import Options
from aot.streams.clock import Clock, clock_of
from aot.streams.signals import Importer, import_signal, signal_call, with_lengths
from aot.streams.windows import window_calls

__all__ = ["Clock", "calls_of", "import_whole", "with_lengths"]


def import_whole(load: Importer, options: Options) -> tuple[Model, Clock | None, Options]:
    """The model, how time enters it, and options that import it again."""
    try:
        model = load(options)
    except OpenAxisError:
        return import_signal(load, options)
    return model, clock_of(model, options) if options.streams else None, options


def calls_of(model: Model, clock: Clock | None) -> Iterator[Model]:
    """Models of one call, from the fastest to those that keep least."""
    if clock is None:
        return iter([model])
    return iter([signal_call(model, clock)]) if clock.is_signal else window_calls(model, clock)
