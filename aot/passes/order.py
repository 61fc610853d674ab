"""What each pass needs of those ahead of it. In a wrong order, most would find nothing to do, and say nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.errors import CompileError


@dataclass(frozen=True)
class Order:
    why: str
    after: tuple[str, ...] = ()
    """Each of these must have run before the pass does."""
    before: tuple[str, ...] = ()
    """None of these may have run before the pass does."""


_FUSION = ("fuse_maps", "fuse_epilogues")
_SPELLED_OUT = Order(
    "it matches single float32 operations, whose constants are literals and whose equal operands are one value",
    after=("eliminate_data_type", "propagate_constant", "eliminate_identity", "eliminate_common_subexpressions"),
    before=("simplify_algebra", *_FUSION),
)

ORDERS = {
    "rewrite_quantization": Order(
        "it reads each quantize and dequantize as the frontend left it, and the layers would stay in float",
        before=("propagate_constant", "eliminate_data_type", "absorb_transposes", "fold_scales", *_FUSION),
    ),
    "extract_quantization": Order(
        "a zero point of 0 or a shift by 0 must be out of sight before anything drops it",
        after=("rewrite_quantization",),
        before=("eliminate_identity", "simplify_algebra", "eliminate_pad"),
    ),
    "extract_scalars": Order(
        "formulas are recognised and simplified by their literals", after=("recognize_activations", *_FUSION)
    ),
    "recognize_log_softmax": Order("it matches single operations", before=_FUSION),
    "eliminate_convert": Order("it matches maps that are one cast", before=("eliminate_data_type", *_FUSION)),
    "simplify_control_flow": Order("it decides on constant conditions", after=("propagate_constant",)),
    "fold_leaves": Order(
        "it needs constant tables, and single operations", after=("propagate_constant",), before=_FUSION
    ),
    "merge_trees": Order(
        "it matches one addition of trees whose leaves are final", after=("fold_leaves",), before=_FUSION
    ),
    "recognize_normalizations": _SPELLED_OUT,
    "recognize_activations": _SPELLED_OUT,
    "eliminate_pad": Order(
        "it needs a constant fill, and would take back the padding that kernels need stored",
        after=("propagate_constant",),
        before=("store_padding", "widen_integers"),
    ),
    "sink_transposes": Order("it moves no transpose past an epilogue", before=("fuse_epilogues",)),
    "absorb_transposes": Order(
        "it reorders constant weights, once the transposes have reached them",
        after=("propagate_constant", "sink_transposes"),
    ),
    "fold_scales": Order(
        "it takes a map that only scales and shifts, next to a layer with constant weights and no epilogue",
        after=("propagate_constant", "eliminate_identity", "eliminate_unread", "absorb_transposes"),
        before=_FUSION,
    ),
    "fuse_epilogues": Order("it needs the one map that reads a layer, as in x * sigmoid(x)", after=("fuse_maps",)),
    "merge_siblings": Order(
        "it merges layers with one input and equal epilogues, and would join those that were split",
        after=("eliminate_common_subexpressions", "fuse_epilogues"),
        before=("split_layers",),
    ),
    "hoist_transposes": Order("it is for the transposes that did not cancel", after=("sink_transposes",)),
    "split_layers": Order(
        "it measures whole layers, with their epilogues, and prepares each part itself",
        after=("propagate_constant", "fuse_epilogues"),
        before=("widen_integers", "fuse_attention"),
    ),
    "widen_integers": Order(
        "it needs constant weights, which a loop over heads hides, and converts in the epilogue of the layer before",
        after=("rewrite_quantization", "propagate_constant", "fuse_epilogues"),
        before=("fuse_attention",),
    ),
    "store_halves": Order("the size of a layer's weights decides how it is split", before=("split_layers",)),
    "tie_embeddings": Order("its loop hides the weights", after=("store_halves", "chunk_recurrences")),
    "unpack_weights": Order(
        "its loop takes the epilogue along, and is no recurrence", after=("fuse_epilogues", "chunk_recurrences")
    ),
    "trim_loops": Order("it needs the one view that takes a step", after=("simplify_reshapes", "eliminate_unread")),
    "chunk_recurrences": Order(
        "it needs whole layers that give only what is read, and would take a loop over heads for a recurrence",
        after=("trim_loops", "fuse_epilogues"),
        before=("fuse_attention",),
    ),
    "fuse_tables": Order("most lookups are slower in a layer's epilogue", after=("fuse_epilogues", "widen_integers")),
    "fuse_table_epilogues": Order(
        "it takes lookups, which no other pass expects in a layer", after=("fuse_tables", "fuse_attention")
    ),
    "fuse_reductions": Order("it takes maps, and no gathers", after=("fuse_tables",)),
    "fuse_attention": Order(
        "it looks for a softmax between two products, with no view between",
        after=("simplify_reshapes", "recognize_normalizations"),
    ),
}


def check_order(names: Sequence[str]) -> None:
    """Refuses a list of passes that is against `ORDERS`."""
    for name, order in ORDERS.items():
        for other in (name, *order.after, *order.before):
            if other not in names:
                raise CompileError(f"the order of {name} names {other}, which is not among the passes")
    for position, name in enumerate(names):
        if name in ORDERS:
            _check_place(name, ORDERS[name], names[:position])


def _check_place(name: str, order: Order, earlier: Sequence[str]) -> None:
    for other in order.after:
        if other not in earlier:
            raise CompileError(f"{name} must run after {other}: {order.why}")
    for other in order.before:
        if other in earlier:
            raise CompileError(f"{name} must run before {other}: {order.why}")
