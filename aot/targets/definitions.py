"""The C definitions that runtime_c offers a target.

Each paragraph of a header, and each one-line function, defines one name that starts with `aot_` or `AOT_`.
"""

import re
from dataclasses import dataclass
from functools import cache

from aot.resources import RUNTIME_C
from aot.targets.target import Target

_COMMON = ("vector_math.h", "fourier.h", "scalar.h")
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_BREAK = re.compile(r"\n\n|(?<=})\n(?=AOT_INLINE)")
_NAME = re.compile(r"\b(?:aot|AOT)_\w+")
_DEFINED = re.compile(r"#define (\w+)|typedef [^\n]*\b(aot_\w+);|\b(aot_\w+)[(\[]")


@dataclass(frozen=True)
class Definition:
    text: str
    includes: tuple[str, ...]
    """The system headers that its file includes."""


def names_in(code: str) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(_COMMENT.sub("", code))))


@cache
def _read(header: str) -> dict[str, Definition]:
    text = (RUNTIME_C / header).read_text(encoding="utf-8")
    includes = tuple(re.findall(r"#include (<.*>)", text))
    matches = [(_DEFINED.search(_COMMENT.sub("", paragraph)), paragraph) for paragraph in _BREAK.split(text)]
    return {next(filter(None, m.groups())): Definition(paragraph.strip(), includes) for m, paragraph in matches if m}


@cache
def definitions(target: Target) -> dict[str, Definition]:
    return {name: found for header in reversed((*target.headers, *_COMMON)) for name, found in _read(header).items()}


@cache
def offers(target: Target, name: str) -> bool:
    """Whether the target has a definition, and all that it uses."""
    found = definitions(target).get(name)
    return found is not None and all(offers(target, used) for used in names_in(found.text) if used != name)


def converts_float16(target: Target) -> bool:
    """Whether its vectors are cast from float32 to float16 and back in an instruction."""
    return offers(target, "aot_vf_round_f16")
