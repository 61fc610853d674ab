"""The list of supported operators, for `aotc ops` and the docs."""

from onnx import defs

from aot.frontend.onnx.registry import OPERATORS
from aot.frontend.onnx.schemas import Schema


def supported_operators() -> list[tuple[str, str, str]]:
    """Each one's domain, name and limits: those with a builder, and those that ONNX defines by a function body."""
    limits = {(schema.domain, schema.name): "" for schema in defs.get_all_schemas() if Schema(schema).has_body}
    limits |= {key: operator.limits for key, operator in OPERATORS.items()}
    return sorted((domain, name, text) for (domain, name), text in limits.items())
