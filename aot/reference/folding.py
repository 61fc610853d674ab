"""Which values are worth computing at compile time."""

from weakref import WeakKeyDictionary

from aot.ir import Node, Value
from aot.ir.graph import producers

FOLDED_ELEMENTS = 2**26
"""The most elements that are computed on the way to a value. It is far above real models, and keeps a refusal quick."""

_STEP_COST = 1024
_foldable: WeakKeyDictionary[Value, None] = WeakKeyDictionary()


def is_foldable(value: Value) -> bool:
    """Whether a value depends on constants alone, and is cheap enough to compute."""
    if not value.static:
        return False
    nodes = producers([value], _foldable)
    if sum(map(_work, nodes)) > FOLDED_ELEMENTS:
        return False
    _foldable.update((output, None) for node in nodes for output in node.outputs)
    return True


def _work(node: Node) -> int:
    inside = sum(_work(inner) + _STEP_COST for region in node.regions for inner in region.nodes)
    elements = sum(value.size for value in (*node.inputs, *node.outputs))
    return elements + node.trips * (inside + _STEP_COST * bool(node.regions))
