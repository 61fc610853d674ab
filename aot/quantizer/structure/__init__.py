"""Decides what runs in integers, and where the graph rounds."""

from dataclasses import replace

from aot.ir import Model
from aot.quantizer.batches import Arrays
from aot.quantizer.structure.cells import split_sums_of_gates
from aot.quantizer.structure.counts import narrow_counts
from aot.quantizer.structure.floats import survey
from aot.quantizer.structure.formulas import split_formulas
from aot.quantizer.structure.marking import mark
from aot.quantizer.structure.masks import clamp_masks
from aot.quantizer.structure.unfusing import unfuse


def with_sites(model: Model, batch: Arrays, *, wide: bool, integer_ports: bool) -> Model:
    """The same model, of nodes that each have an integer form or stay in float, with `FakeQuantize` between."""
    graph = split_formulas(clamp_masks(unfuse(model.graph)))
    model = replace(model, graph=narrow_counts(split_sums_of_gates(graph), batch))
    return mark(model, survey(model, batch), wide=wide, integer_ports=integer_ports)
