"""The kinds of value that options take: how each is read from the command line, and checked in Python."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from aot.errors import UsageError
from aot.options import values
from aot.options.values import Pixels, Stream

Reader = Callable[[str], Any]


class Kind:
    empty: Any = None
    """The default of an option that states none."""

    def __init__(self, read: Reader = str) -> None:
        self.read = read

    def normalized(self, value: Any) -> Any:
        """What Python gave, in the form that the command line gives."""
        return value

    def check(self, keyword: str, value: Any) -> None:
        """Refuses the slips that Python allows and the command line does not."""


class Switch(Kind):
    empty = False


class Text(Kind):
    def check(self, keyword: str, value: Any) -> None:
        if not isinstance(value, str):
            raise UsageError(f"{keyword} is {value!r}, and must be text")


class Choice(Kind):
    def __init__(self, *choices: str) -> None:
        super().__init__()
        self.choices = choices

    def check(self, keyword: str, value: Any) -> None:
        if value not in self.choices:
            *others, last = self.choices
            raise UsageError(f"{keyword} is {value!r}, and must be {', '.join(others)} or {last}")


class Whole(Kind):
    def __init__(self, least: int, read: Reader = int) -> None:
        super().__init__(self._read_in_range)
        self.least = least
        self._read_any = read

    def _read_in_range(self, text: str) -> Any:
        if (number := self._read_any(text)) < self.least:
            raise ValueError(text)
        return number

    def check(self, keyword: str, value: Any) -> None:
        if not (isinstance(value, Integral) and int(value) >= self.least):
            raise UsageError(f"{keyword} is {value!r}, and must be a whole number, at least {self.least}")


class NonNegative(Kind):
    def __init__(self) -> None:
        super().__init__(values.tolerance)

    def check(self, keyword: str, value: Any) -> None:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise UsageError(f"{keyword} is {value!r}, and must be finite and at least 0")


class RamAndFlash(Kind):
    def __init__(self) -> None:
        super().__init__(values.budget)

    def normalized(self, value: Any) -> Any:
        return values.Budget(*map(int, value))

    def check(self, keyword: str, value: Any) -> None:
        pair = isinstance(value, Sequence) and len(value) == 2
        if not (pair and all(isinstance(size, Integral) and int(size) >= 0 for size in value)):
            raise UsageError(
                f"{keyword} is {value!r}, and must be the bytes of RAM and of flash, as in (49152, 163840)"
            )


class Repeated(Kind):
    """The flag may be given again. Python and CMake take a list."""

    empty: Any = ()


class Names(Repeated):
    def __init__(self, noun: str = "names") -> None:
        super().__init__()
        self.noun = noun

    def check(self, keyword: str, value: Any) -> None:
        if isinstance(value, str | PathLike):
            raise UsageError(f"{keyword} must be a list of {self.noun}, as in [{str(value)!r}]")


class Records(Repeated):
    def __init__(self, read: Reader, record: type) -> None:
        super().__init__(read)
        self.record = record

    def check(self, keyword: str, value: Any) -> None:
        if not isinstance(value, Iterable) or not all(isinstance(each, self.record) for each in value):
            raise UsageError(f"{keyword} must be a list of aot.{self.record.__name__}")


class Samples(Repeated):
    """One flag takes several paths, as a shell's wildcard gives them. Python may give arrays, and needs no list."""

    def __init__(self) -> None:
        super().__init__(Path)

    def normalized(self, value: Any) -> Any:
        if isinstance(value, str | PathLike | Mapping):
            return [value]
        return () if value is None else list(value)

    def check(self, keyword: str, value: Any) -> None:
        if hasattr(value, "dtype") or not isinstance(value, Iterable | PathLike | None):
            raise UsageError(f"{keyword} must be a path, a dict of arrays by name, or a list of either")


class ByName(Repeated):
    """NAME=VALUE, which `read` gives as a pair. Python takes a dict."""

    empty: Mapping[str, Any] = {}

    def __init__(self, read: Reader, value_type: type, noun: str) -> None:
        super().__init__(read)
        self.value_type = value_type
        self.noun = noun

    def check(self, keyword: str, value: Any) -> None:
        if not isinstance(value, Mapping) or not all(isinstance(each, self.value_type) for each in value.values()):
            raise UsageError(f"{keyword} must be a dict of {self.noun}, by name")


class PixelsByName(ByName):
    def __init__(self) -> None:
        super().__init__(values.pixels, Pixels, "aot.Pixels")

    def check(self, keyword: str, value: Any) -> None:
        super().check(keyword, value)
        if not all(isinstance(each.mean, Sized) and isinstance(each.scale, Sized) for each in value.values()):
            raise UsageError("a mean and a scale are lists, as in aot.Pixels([127.5], [1 / 127.5])")


class StreamsByName(ByName):
    def __init__(self) -> None:
        super().__init__(values.stream, Stream, "aot.Stream")

    def check(self, keyword: str, value: Any) -> None:
        super().check(keyword, value)
        for name, stream in value.items():
            if not isinstance(stream.axis, Integral):
                raise UsageError(f"the axis of the stream {name!r} is {stream.axis!r}, and must be a whole number")
            if stream.frames is not None:
                Whole(1).check(f"the number of frames of the stream {name!r}", stream.frames)
