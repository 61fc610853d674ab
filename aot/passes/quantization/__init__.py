"""Turns quantised models into integer primitives. docs/quantization.md gives the rules.

`products` makes each layer an exact integer sum, with a `dequantize` after it. `rounding` then goes back from each
`quantize`: it reads the float maps before it as a `MapChain`, that as an `Affine` sum of integers, and has
`fixed_point` round the sum. A value in steps is one that has been divided by the output's scale.
"""

from functools import partial

from aot.ir import Graph
from aot.passes.eliminate_common_subexpressions import eliminate_common_subexpressions
from aot.passes.quantization.products import integer_product
from aot.passes.quantization.queries import float_nodes, is_quantized
from aot.passes.quantization.rounding import integer_quantize
from aot.passes.quantization.signs import make_signed
from aot.passes.quantization.tables import merge_tables
from aot.passes.quantization.weight_only import narrow_weights
from aot.passes.recognize_normalizations import recognize_normalizations
from aot.passes.rewrite import rewrite

__all__ = ["float_nodes", "is_quantized", "left_in_float", "rewrite_quantization"]


def rewrite_quantization(graph: Graph, *, updatable: bool = False, unpacks_panels: bool = False) -> Graph:
    if is_quantized(graph):
        graph = make_signed(recognize_normalizations(eliminate_common_subexpressions(graph)))
        graph = rewrite(graph, partial(integer_product, updatable=updatable))
        graph = rewrite(graph, partial(integer_quantize, updatable=updatable))
        graph = rewrite(graph, merge_tables)
        graph = rewrite(graph, partial(narrow_weights, unpacks_panels=unpacks_panels))
    return graph


def left_in_float(imported: Graph, optimized: Graph) -> list[str]:
    """`float_nodes`, less the integer layers that were only fused with a float node, such as the last conversion."""
    fused = float_nodes(optimized)
    unfused = set(float_nodes(rewrite_quantization(imported))) if fused else set()
    return [label for label in fused if label in unfused]
