"""The lists of passes, and the driver that runs them."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from aot.errors import CompileError, UsageError
from aot.ir import Graph
from aot.ops import check_graph
from aot.options import Options
from aot.passes.absorb_transposes import absorb_transposes
from aot.passes.chunk_recurrences import chunk_recurrences
from aot.passes.eliminate_common_subexpressions import eliminate_common_subexpressions
from aot.passes.eliminate_constant_channels import eliminate_constant_channels
from aot.passes.eliminate_convert import eliminate_convert
from aot.passes.eliminate_data_type import eliminate_data_type
from aot.passes.eliminate_identity import eliminate_identity
from aot.passes.eliminate_pad import eliminate_pad
from aot.passes.eliminate_unread import eliminate_unread
from aot.passes.extract_parameters import extract_quantization, extract_scalars
from aot.passes.fold_leaves import fold_leaves
from aot.passes.fold_scales import fold_scales
from aot.passes.fuse_attention import fuse_attention
from aot.passes.fuse_epilogues import fuse_epilogues
from aot.passes.fuse_maps import fuse_maps
from aot.passes.fuse_reductions import fuse_reductions
from aot.passes.fuse_table_epilogues import fuse_table_epilogues
from aot.passes.fuse_tables import fuse_tables
from aot.passes.goal import Goal
from aot.passes.hoist_invariants import hoist_invariants
from aot.passes.hoist_transposes import hoist_transposes
from aot.passes.merge_loops import merge_loops
from aot.passes.merge_siblings import merge_siblings
from aot.passes.merge_trees import merge_trees
from aot.passes.order import check_order
from aot.passes.propagate_constant import propagate_constant
from aot.passes.quantization import rewrite_quantization
from aot.passes.recognize_activations import recognize_activations
from aot.passes.recognize_log_softmax import recognize_log_softmax
from aot.passes.recognize_normalizations import recognize_normalizations
from aot.passes.rewrite_pooling import rewrite_pooling
from aot.passes.simplify_algebra import simplify_algebra
from aot.passes.simplify_concats import simplify_concats
from aot.passes.simplify_control_flow import simplify_control_flow
from aot.passes.simplify_convolutions import simplify_convolutions
from aot.passes.simplify_reshapes import simplify_reshapes
from aot.passes.sink_transposes import sink_transposes
from aot.passes.split_layers import Fits, split_layers
from aot.passes.store_halves import store_halves
from aot.passes.store_padding import store_padding
from aot.passes.tie_embeddings import tie_embeddings
from aot.passes.trim_loops import trim_loops
from aot.passes.unpack_weights import unpack_weights
from aot.passes.unroll_sums import unroll_sums
from aot.passes.widen_integers import widen_integers
from aot.reference import RunError
from aot.targets import Target, resolve_target

Pass = Callable[[Graph], Graph]
Observer = Callable[[str, Graph, float], None]
"""Takes a pass's name, the graph after it and the seconds that it took."""


def pipeline(goal: Goal) -> list[Pass]:
    fold = partial(propagate_constant, goal=goal)
    return [
        # Types.
        partial(rewrite_quantization, updatable=goal.updatable, unpacks_panels=goal.unpacks_panels),
        partial(extract_quantization, goal=goal),
        recognize_log_softmax,
        eliminate_convert,
        partial(eliminate_data_type, target=goal.target),
        # Constants, and what exporters spell out.
        fold,
        simplify_control_flow,
        fold,
        simplify_reshapes,
        eliminate_identity,
        eliminate_common_subexpressions,
        fold_leaves,
        merge_trees,
        recognize_normalizations,
        recognize_activations,
        simplify_algebra,
        hoist_invariants,
        simplify_control_flow,
        # Layouts and layers.
        simplify_concats,
        eliminate_unread,
        trim_loops,
        eliminate_pad,
        rewrite_pooling,
        simplify_convolutions,
        sink_transposes,
        simplify_concats,
        absorb_transposes,
        fold,
        eliminate_identity,
        eliminate_common_subexpressions,
        fold_scales,
        # Fusion.
        unroll_sums,
        fuse_maps,
        simplify_algebra,
        fuse_epilogues,
        simplify_reshapes,
        partial(eliminate_constant_channels, target=goal.target),
        partial(merge_siblings, goal=goal),
        partial(merge_loops, goal=goal),
        simplify_reshapes,
        partial(hoist_transposes, goal=goal),
        simplify_concats,
        eliminate_common_subexpressions,
        partial(extract_scalars, goal=goal),
    ]


def preparation(options: Options, target: Target, fits: Fits | None) -> list[Pass]:
    """What restates the optimised graph for the target's kernels. It runs again for each `optimize` that is tried."""
    goal = Goal.of(options, target)
    return [
        partial(store_halves, goal=goal),
        partial(split_layers, fits=fits),
        store_padding,
        partial(widen_integers, options=options, target=target),
        partial(chunk_recurrences, options=options, target=target),
        partial(tie_embeddings, options=options, target=target),
        partial(unpack_weights, goal=goal, threads=options.threads),
        fuse_tables,
        fuse_reductions,
        partial(fuse_attention, options=options, target=target),
        partial(fuse_table_epilogues, options=options, target=target),
    ]


NEEDED = {
    "eliminate_data_type": "C has no arithmetic on narrow types",
    "store_padding": "kernels make up for padding only in weights that they pack",
}
"""The passes that a right result depends on, and why."""
_BY_VALUE = ("eliminate_constant_channels",)
"""Those whose result has a shape that training decides."""


def name_of(step: Pass) -> str:
    return (step.func if isinstance(step, partial) else step).__name__


_GENERIC = resolve_target("generic")
SEQUENCE = tuple(map(name_of, [*pipeline(Goal(_GENERIC)), *preparation(Options(), _GENERIC, None)]))
PASS_NAMES = tuple(dict.fromkeys(SEQUENCE))
check_order(SEQUENCE)


def check_pass_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in PASS_NAMES:
            raise UsageError(f"there is no pass {name!r}; the passes are {', '.join(PASS_NAMES)}")


def optimize(graph: Graph, options: Options, target: Target, observe: Observer | None = None) -> Graph:
    """A graph that means the same, and is cheaper to run. A pass that runs twice is observed twice."""
    return _run(pipeline(Goal.of(options, target)), graph, options, observe)


def prepare(
    graph: Graph, options: Options, target: Target, fits: Fits | None = None, observe: Observer | None = None
) -> Graph:
    """A graph that means the same, in the form that lowering takes. With `fits`, layers are split until they do."""
    return _run(preparation(options, target, fits), graph, options, observe)


def _run(passes: Iterable[Pass], graph: Graph, options: Options, observe: Observer | None) -> Graph:
    check_pass_names(options.disable_passes)
    for name in options.disable_passes:
        if name in NEEDED:
            raise CompileError(f"{name} cannot be disabled, because {NEEDED[name]}")
    for step in passes:
        if name_of(step) in options.disable_passes or (options.updatable and name_of(step) in _BY_VALUE):
            continue
        start = time.perf_counter()
        try:
            before, graph = graph, step(graph)
        except RunError as error:
            raise CompileError(f"computing a constant failed at {error}") from None
        if graph is not before:
            check_graph(graph)
        if observe:
            observe(name_of(step), graph, time.perf_counter() - start)
    return graph
