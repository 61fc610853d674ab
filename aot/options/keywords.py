"""Makes records from options by keyword, as both Python and the command line give them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from aot.options import Options

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")


def from_keywords(kind: type[Record], keywords: Mapping[str, Any]) -> Record:
    """An instance of a dataclass, from the keywords that are its fields."""
    return kind(**{field.name: keywords[field.name] for field in fields(kind) if field.name in keywords})


def options_of(keywords: Mapping[str, Any]) -> Options:
    """--port implies --remote."""
    options = from_keywords(Options, keywords)
    return replace(options, remote=True) if keywords.get("port") else options
