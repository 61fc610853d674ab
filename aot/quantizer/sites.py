"""The places where a graph rounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from aot import ops
from aot.ir import Array, Graph, TensorType
from aot.ir.expr import Expr
from aot.quantizer.grids import Grid


@dataclass(eq=False)
class Site:
    """Tensors that are rounded to one grid."""

    wide: bool
    """Whether it has 16 bits and not 8."""
    function: Expr | None = None
    """Its only reader, if that is a function. Where the function is flat, the grid need not reach."""
    relevant: Callable[[Array], Array] | None = None
    """Replaces the values that its readers ignore, such as masked scores, so that the grid need not reach them."""
    fixed: Grid | None = None
    """The grid of a gate's argument or result, or of a tensor that the model itself quantises."""
    is_port: bool = False
    """The caller sees the integers, and so there is one scale."""
    is_state: bool = False
    is_symmetric: bool = False
    """Its zero point must be 0."""
    _joined: Site | None = None

    @property
    def root(self) -> Site:
        site = self
        while site._joined:
            site = site._joined
        return site

    def join(self, other: Site) -> None:
        """Gives both one grid, so that integers pass from one to the other as they are."""
        first, second = self.root, other.root
        if first is not second and first.wide == second.wide and not (first.fixed or second.fixed):
            second._joined = first
            first.function = first.relevant = None
            first.is_port |= second.is_port
            first.is_state |= second.is_state
            first.is_symmetric |= second.is_symmetric


@dataclass(frozen=True, eq=False)
class FakeQuantize(ops.Primitive):
    """Marks a float value as one that will be stored in integers. It never leaves this package."""

    op = "fake_quantize"
    pure = False
    marker: Site

    @property
    def site(self) -> Site:
        return self.marker.root

    def shape_rule(self) -> TensorType:
        return self.inputs[0].type


def sites_of(graph: Graph) -> dict[Site, list[FakeQuantize]]:
    found: dict[Site, list[FakeQuantize]] = {}
    for node in graph.all_nodes():
        if isinstance(node, FakeQuantize):
            found.setdefault(node.site, []).append(node)
    return found
