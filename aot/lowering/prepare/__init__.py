"""Restates parts of an optimised graph, with the same meaning, in the form that the target's kernels take best."""

from aot.ir import Graph
from aot.lowering.prepare.attention import fuse_attention
from aot.lowering.prepare.integers import widen_integers
from aot.options import Options
from aot.targets import Target


def prepare(graph: Graph, options: Options, target: Target) -> Graph:
    return fuse_attention(widen_integers(graph, options, target), options, target)
