"""Measures cycles with the board's own counter."""

import statistics
from collections.abc import Mapping, Sequence

from aot.compiler import Compilation
from aot.harness.build import Build
from aot.harness.measurement import Measurement, Series, Spread
from aot.harness.remote.board import Board
from aot.harness.remote.link import LinkError
from aot.harness.runners import check_status
from aot.ir import Array

_CALLS = 3
_WRAP = 2**32


def measure_on_board(compilation: Compilation, series: Sequence[Mapping[str, Array]], build: Build) -> Measurement:
    """Each call of a series of several, and then the last again from the state that they leave."""
    with Board(compilation, build) as board:
        states: list[Array] | None = None

        def timed(inputs: Mapping[str, Array], *, by_step: bool = False) -> tuple[list[Array], list[int]]:
            answer, cycles = board.time(inputs, states, by_step=by_step)
            check_status(answer.status)
            return answer.states, cycles

        each_call = []
        for inputs in series if len(series) > 1 else ():
            states, cycles = timed(inputs)
            each_call += cycles
        totals = [timed(series[-1])[1][0] for _ in range(_CALLS)]
        steps = list(map(min, zip(*(timed(series[-1], by_step=True)[1] for _ in range(_CALLS)), strict=True)))
    if not any(totals):
        raise LinkError(f"the counter of {board.machine} does not run; start it before model_serve is called")
    totals = [total + round((sum(steps) - total) / _WRAP) * _WRAP for total in totals]
    return Measurement(
        machine=board.machine,
        unit="cycles",
        total=statistics.median_low(totals),
        fastest=min(totals),
        calls=_CALLS,
        steps=list(steps),
        stack=None,
        footprint=None,
        notes=board.notes,
        series=Series(len(series), Spread.of(each_call), None) if each_call else None,
    )
