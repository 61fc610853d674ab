"""The graph IR: immutable values and nodes, scalar expressions and a text form."""

from aot.ir.graph import Graph, Node, Value, constant, placeholder
from aot.ir.model import Model, Port
from aot.ir.types import Array, DType, Shape, TensorType

__all__ = [
    "Array",
    "DType",
    "Graph",
    "Model",
    "Node",
    "Port",
    "Shape",
    "TensorType",
    "Value",
    "constant",
    "placeholder",
]
