"""Writes as a loop the statements that differ only in numbers which advance evenly or take turns.

Those are the tiles of a layer, whose weights pass through the two halves of a buffer.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_NUMBER = re.compile(r"\b(\d+)\b")
_LONGEST_PERIOD = 12
_LARGEST_INT = 2**31 - 1


@dataclass(frozen=True)
class Repetition:
    """`trips` times `period` statements from `start` on."""

    start: int
    period: int = 1
    trips: int = 1

    @property
    def stop(self) -> int:
        return self.start + self.period * self.trips


class Repeats:
    def __init__(self, statements: Sequence[str]) -> None:
        pieces = [_NUMBER.split(statement) for statement in statements]
        self._texts = [each[::2] for each in pieces]
        self._numbers = [[int(number) for number in each[1::2]] for each in pieces]

    def runs(self) -> Iterator[Repetition]:
        """They cover all the statements, and each is as long as it can be."""
        start = 0
        while start < len(self._texts):
            loops = (Repetition(start, period, self._trips(start, period)) for period in range(1, _LONGEST_PERIOD + 1))
            run = max((loop for loop in loops if loop.trips > 2), key=lambda loop: loop.stop, default=Repetition(start))
            yield run
            start = run.stop

    def on_each_trip(self, run: Repetition, position: int, counter: str) -> str:
        """One of the statements of the first trip, in terms of the counter."""
        numbers = [_formula(*numbers, counter) for numbers in self._three_trips(position, run.period)]
        return "".join(text + number for text, number in zip(self._texts[position], [*numbers, ""], strict=True))

    def _trips(self, start: int, period: int) -> int:
        stop = start + period
        while stop < len(self._texts) and self._continues(start + (stop - start) % period, stop, period):
            stop += 1
        return (stop - start) // period

    def _continues(self, first: int, position: int, period: int) -> bool:
        """Whether a statement is what the first of its kind would be on a later trip."""
        trip, numbers = (position - first) // period, self._numbers[position]
        if self._texts[position] != self._texts[first] or max(numbers + self._numbers[first], default=0) > _LARGEST_INT:
            return False
        if trip == 1:
            return True
        return numbers == [a + (b - a) * (trip % 2 if c == a else trip) for a, b, c in self._three_trips(first, period)]

    def _three_trips(self, position: int, period: int) -> Iterator[tuple[int, int, int]]:
        first, second, third = self._numbers[position : position + 3 * period : period]
        return zip(first, second, third, strict=True)


def _formula(first: int, second: int, third: int, counter: str) -> str:
    if first == second:
        return str(first)
    times = f"{counter} % 2" if third == first else counter
    return f"({first} {'+' if second > first else '-'} {times} * {abs(second - first)})"
