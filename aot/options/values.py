"""The values of options, and the functions that read them from text. Each raises ValueError where it cannot."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

from aot.targets.timings import TYPICAL_FLASH, Flash

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_MOST_WAIT_STATES = 255
_LINE_SIZES = (4, 8, 16, 32, 64, 128, 256)
_LARGEST_CACHE = 1 << 30

Size = int | tuple[int, int]
"""A number, or the least and the most of one that is given at run time."""


@dataclass(frozen=True)
class Memory:
    """One of a chip's RAMs. Memories are listed fastest first."""

    name: str
    size: int
    section: str | None = None


class Budget(NamedTuple):
    """In bytes."""

    ram: int
    flash: int


@dataclass(frozen=True)
class CustomOp:
    """The user's C function for an operator, and the element type and shape of each output."""

    function: str
    outputs: Sequence[tuple[str, Sequence[int]]]


@dataclass(frozen=True)
class Pixels:
    """Makes an input uint8. The network sees (pixel - mean) * scale, with one value or one per channel."""

    mean: Sequence[float] = (0.0,)
    scale: Sequence[float] = (1.0,)


@dataclass(frozen=True)
class Stream:
    """The axis of an input that is time, and the frames that each call brings: by default, as few as can be."""

    axis: int
    frames: int | None = None


@dataclass(frozen=True)
class Signal(Stream):
    """A stream whose axis is open, with the length at which aotc imports it."""

    length: int = 0


def _named(text: str) -> tuple[str, str]:
    """Splits at the last `=`, as a name can hold any character."""
    name, value = text.rsplit("=", 1)
    return name, value


def _listed(text: str) -> list[str]:
    text = text.strip("[]() ")
    return re.split("[,x]", text.removesuffix(",")) if text else []


def _dimensions(text: str) -> tuple[int, ...]:
    return tuple(map(_natural, _listed(text)))


def _floats(text: str) -> tuple[float, ...]:
    def number(word: str) -> float:
        numerator, _, denominator = word.partition("/")
        if not math.isfinite(value := float(numerator) / float(denominator or 1)):
            raise ValueError(word)
        return value

    return tuple(map(number, text.split(",")))


def _natural(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def size(text: str) -> int:
    if text.lower().startswith("0x"):
        return int(text, 16)
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmg])i?)?b?", text.lower())):
        raise ValueError(text)
    return int(float(match[1]) * _UNITS[match[2] or ""])


def budget(text: str) -> Budget:
    ram, flash = text.split(",")
    return Budget(size(ram.strip()), size(flash.strip()))


def _size_or_range(text: str) -> Size:
    low, is_range, high = text.partition("..")
    if is_range and _natural(low) > _natural(high):
        raise ValueError(text)
    return (int(low), int(high)) if is_range else _natural(text)


def shape(text: str) -> tuple[str, tuple[Size, ...]]:
    name, value = _named(text)
    return name, tuple(map(_size_or_range, _listed(value)))


def dim(text: str) -> tuple[str, Size]:
    name, value = _named(text)
    return name, _size_or_range(value)


def const(text: str) -> tuple[str, Any]:
    name, value = _named(text)
    return name, json.loads(value)


def state(text: str) -> tuple[str, str]:
    return _named(text)


def stream(text: str) -> tuple[str, Stream]:
    """Splits at the last `:`, which TensorFlow's names have too."""
    name, value = text.rsplit(":", 1)
    axis, given, frames = value.partition("=")
    if given and int(frames) < 1:
        raise ValueError(text)
    return name, Stream(int(axis), int(frames) if given else None)


def pixels(text: str) -> tuple[str, Pixels]:
    name, value = _named(text)
    mean, scale = value.split(":")
    return name, Pixels(_floats(mean), _floats(scale))


def custom_op(text: str) -> tuple[str, CustomOp]:
    name, value = _named(text)
    function, *outputs = value.split(":")
    if not outputs:
        raise ValueError(text)
    types = (output.split("[") for output in outputs)
    return name, CustomOp(function, tuple((dtype, _dimensions(dimensions)) for dtype, dimensions in types))


def memory(text: str) -> Memory:
    name, value = _named(text)
    capacity, _, section = value.partition(":")
    return Memory(name, size(capacity), section or None)


def flash(text: str) -> Flash:
    """What is left out is as in the typical flash."""
    wait_states, *words = text.split(",")
    typical = astuple(TYPICAL_FLASH)[1:]
    sizes = [*map(size, words), *typical[len(words) :]]
    line, code_cache, data_cache = sizes
    if _natural(wait_states) > _MOST_WAIT_STATES or line not in _LINE_SIZES:
        raise ValueError(text)
    if max(code_cache, data_cache) > _LARGEST_CACHE:
        raise ValueError(text)
    return Flash(int(wait_states), line, code_cache, data_cache)
