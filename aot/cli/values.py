"""Reads the values of options. Each function raises ValueError for text that it cannot read."""

import json
import math
import re
from typing import Any

from aot.options import CustomOp, Memory, Pixels

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def _named(text: str) -> tuple[str, str]:
    """Splits at the last `=`, as a name can hold any character."""
    name, value = text.rsplit("=", 1)
    return name, value


def _dimensions(text: str) -> tuple[int, ...]:
    text = text.strip("[]() ")
    return tuple(map(natural, re.split("[,x]", text.removesuffix(",")))) if text else ()


def _floats(text: str) -> tuple[float, ...]:
    def number(word: str) -> float:
        numerator, _, denominator = word.partition("/")
        if not math.isfinite(value := float(numerator) / float(denominator or 1)):
            raise ValueError(word)
        return value

    return tuple(map(number, text.split(",")))


def natural(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def positive(text: str) -> int:
    if int(text) < 1:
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


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, value = _named(text)
    return name, _dimensions(value)


def dim(text: str) -> tuple[str, int]:
    name, value = _named(text)
    return name, natural(value)


def const(text: str) -> tuple[str, Any]:
    name, value = _named(text)
    return name, json.loads(value)


def state(text: str) -> tuple[str, str]:
    return _named(text)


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
    room, _, section = value.partition(":")
    return Memory(name, size(room), section or None)
