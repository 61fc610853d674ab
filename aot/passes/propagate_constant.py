"""Computes what depends on constants alone, unless that would make the weights much larger."""

from collections.abc import Sequence
from contextlib import suppress

from aot.ir import Graph, Node, Value, constant
from aot.passes.goal import Goal
from aot.passes.rewrite import Uses, in_every_region, sweep
from aot.reference import RunError, known

_SMALL = 1024
"""Elements that are always worth storing."""
_ROOMY = 2**18
"""Elements that are worth storing where memory is plentiful."""
_GROWTH = 4
"""A larger result may have this many times the elements of the constants that it comes from."""
_MOST_WORK = 2**27
_TRIP_WORK = 1024


def propagate_constant(graph: Graph, goal: Goal) -> Graph:
    return in_every_region(graph, lambda region: _fold(region, _ROOMY if goal.spends_memory else _SMALL))


def _fold(graph: Graph, allowance: int) -> Graph:
    weights = {value for node in graph.nodes if node.op in ("conv", "matmul") for value in node.inputs[1:3]}
    stored: dict[Value, int] = {}  # for what is left to compute, the elements of the constants behind it
    quantized: set[Value] = set()
    too_costly: set[Value] = set()

    def visit(old: Node, node: Node, uses: Uses) -> Sequence[Value] | None:
        if not all(value.static for value in node.outputs):
            return None
        size = sum(value.size for value in node.outputs)
        behind = min(sum(stored.get(value, value.size) for value in set(node.inputs)), _MOST_WORK)
        if not too_costly.isdisjoint(node.inputs) or (
            (_work(node) > _MOST_WORK and size > behind) or (node.regions and _work(node) > _MOST_WORK)
        ):
            too_costly.update(node.outputs)
        elif size > _SMALL and (_widens_quantized(node) or not quantized.isdisjoint(node.inputs)):
            quantized.update(node.outputs)
        elif size <= max(_SMALL, behind) or _is_worth_growing(node, size, behind, allowance, old.outputs[0] in weights):
            with suppress(RunError):  # it is for the run to report, if it ever gets there
                return [
                    constant(known(value), name=was.name) for value, was in zip(node.outputs, old.outputs, strict=True)
                ]  # type: ignore[arg-type]
            too_costly.update(node.outputs)
        stored.update(dict.fromkeys(node.outputs, behind))
        return None

    return sweep(graph, visit)


def _is_worth_growing(node: Node, size: int, behind: int, allowance: int, is_weight: bool) -> bool:
    """A broadcast is free to read as it is, except by kernels that pack their weights."""
    return is_weight or (node.op != "view" and size <= max(allowance, _GROWTH * behind))


def _widens_quantized(node: Node) -> bool:
    terms = node["expr"].terms() if node.op == "map" else []
    return any(term.op == "dequantize" and term.args[0].dtype.itemsize < term.dtype.itemsize for term in terms)


def _work(node: Node) -> int:
    inside = sum(_work(inner) for region in node.regions for inner in region.nodes)
    trips: int = node.attrs.get("trips", 1)
    return sum(value.size for value in node.outputs) + trips * (inside + _TRIP_WORK)
