"""How large a model may be. Each limit is far above real models, and keeps a refusal quick."""

from aot.errors import CompileError
from aot.ir import Graph, TensorType

FILE_BYTES = 2**31 - 1
"""Protobuf's own limit."""
BRACKETS = 200
"""Open at once, in a text format."""
TENSOR_BYTES = 2**31 - 1
"""Also bounds each axis, so that kernels can count in `int`."""
RANK = 24
NODES = 200_000
"""Counted with functions inlined and loops unrolled."""
RECORDS = 4 * NODES
"""The tensors, buffers and operators in a TensorFlow Lite file."""
NESTING = 64
"""Subgraphs and function calls inside one another."""
TABLE_ELEMENTS = 2**26
"""Entries in a table of indices or weights that an operator builds."""
TRIPS = 2**31 - 1
UNROLLED_TRIPS = 4096
UNROLLED_NODES = 20_000
"""In all the trips of one loop."""
SEQUENCE_LENGTH = 65_536
"""Tensors in a sequence, and integers in a list of sizes."""


class LimitError(CompileError):
    """A model that is past one of these limits."""


def check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise LimitError(f"{what} is {amount:,}, past the limit of {limit:,}")


def check_type(tensor: TensorType, where: str) -> None:
    check(len(tensor.shape), RANK, f"{where}: the rank")
    check_size(tensor, where)


def check_size(tensor: TensorType, where: str) -> None:
    size = tensor.dtype.itemsize
    for extent in tensor.shape:
        size *= max(extent, 1)
    if size > TENSOR_BYTES:
        check(size, TENSOR_BYTES, f"{where}: the size in bytes of {tensor}")


def check_graph(graph: Graph) -> None:
    """An operator's builder may make tensors far larger than its result."""
    for node in graph.all_nodes():
        for value in node.outputs:
            check_size(value.type, ", ".join(node.origin))
