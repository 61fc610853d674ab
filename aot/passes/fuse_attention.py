"""Runs attention a head and a few queries at a time, so that its scores stay in the cache and take little RAM."""

from collections.abc import Mapping, Sequence

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.ir.types import is_integer, is_narrow
from aot.options import Options
from aot.passes.chunks import ChunkInputs, chunk_size, in_chunks
from aot.passes.layouts import has_unit_stride, source, transposed
from aot.passes.rewrite import Uses, rewrite
from aot.targets import Target

_Inputs = Mapping[tuple[int, int], Value]
"""What a chain reads from outside, by position in the chain and among that node's inputs."""


def fuse_attention(graph: Graph, options: Options, target: Target) -> Graph:
    # Threads need large steps, which is worth more than the cache.
    if options.threads > 1 or not any(isinstance(node, ops.Softmax | ops.ReduceMap) for node in graph.all_nodes()):
        return graph

    def rule(node: Node, uses: Uses) -> Value | None:
        chain = attention_chain(node, uses)
        rows = _rows(chain[0], options, target) if chain else None
        if rows is None:
            return None
        made = {link.output for link in chain}
        operands = {(k, i): x for k, link in enumerate(chain) for i, x in enumerate(link.inputs) if x not in made}
        with ops.standing_for(*(link.origin for link in chain)):
            keys_first = target.is_microcontroller and _suits_keys_first(chain[0])
            return _in_parts(chain, operands, chain[0].output.shape[:-1], rows, keys_first=keys_first)

    return rewrite(graph, rule)


def _rows(product: Node, options: Options, target: Target) -> int | None:
    """How many queries to take at a time. None if all the scores together are few."""
    scores, saves_ram = product.output, options.optimize == "ram"
    most_bytes = 32 << 10 if target.cache and not saves_ram else 2 << 10
    # Integer kernels pack the keys and values again for each part.
    fewest = 32 if (target.cache or is_integer(product.inputs[0].dtype)) and not saves_ram else 4
    if scores.nbytes <= most_bytes:
        return None
    queries, wanted = scores.shape[-2], max(most_bytes // (scores.shape[-1] * scores.dtype.itemsize), fewest)
    return queries if 2 * queries <= 3 * wanted else chunk_size(queries, max(fewest, wanted // 2), wanted)


def attention_chain(last: Node, uses: Uses) -> list[Node]:
    """A matmul, then a softmax along its rows among any maps, then `last`. Nothing else reads what is between.

    The sums of the rows, which make up for a zero point, may be a further operand of `last`.
    """
    if not isinstance(last, ops.MatMul):
        return []
    weights = last.inputs[0]
    sums = [x.node for x in dict.fromkeys(last.extras) if x.node and _sums_rows(x.node, weights) and uses[x] == 1]
    chain: list[Node] = [*sums, last]
    while len(chain) == len(sums) + 1 or not isinstance(chain[0], ops.MatMul):
        candidates = chain[0].inputs if isinstance(chain[0], ops.Map | ops.ReduceMap) else chain[0].inputs[:1]
        links = [
            x.node
            for x in candidates
            if x.made_by(ops.Map, ops.Softmax, ops.ReduceMap, ops.MatMul)
            and uses[x] == (1 + len(sums) if x is weights else 1)
            and x.shape == weights.shape
        ]
        if len(links) != 1 or links[0] is None or not _keeps_rows_apart(links[0]):
            return []
        chain.insert(0, links[0])
    fits = any(isinstance(link, ops.Softmax | ops.ReduceMap) for link in chain)
    fits = fits and last.output.shape[:-1] == weights.shape[:-1]
    # Kernels read int4 weights only once they are packed, which a loop over them would prevent.
    fits = fits and not any(is_narrow(x.dtype) for link in chain for x in link.inputs)
    return chain if fits and weights not in last.inputs[1:] else []


def _keeps_rows_apart(node: Node) -> bool:
    rows = range(node.output.rank - 1)
    return isinstance(node, ops.Primitive) and all(node.follows(axis) is not None for axis in rows)


def _sums_rows(node: Node, x: Value) -> bool:
    if not isinstance(node, ops.MatMul | ops.Reduce) or node.inputs[0] is not x or x in node.inputs[1:]:
        return False
    return node.output.shape[:-1] == x.shape[:-1] and _keeps_rows_apart(node)


def _suits_keys_first(product: Node) -> bool:
    """Whether float keys would have to be transposed, and nothing but the epilogue is added to the product."""
    _, keys, bias, *_ = product.inputs
    is_transposed = keys.data is None and not has_unit_stride(source(keys)[1])
    return is_transposed and not is_integer(keys.dtype) and bias.data is not None and not bias.data.any()


def _keys_first(product: Node, inputs: Sequence[Value]) -> Value:
    """The same scores, from the keys as they lie and the few queries transposed."""
    queries, keys, bias, *extras = inputs
    order = [*range(queries.rank - 2), queries.rank - 1, queries.rank - 2]
    no_bias = constant(np.zeros(queries.shape[-2], bias.dtype))
    operands = [transposed(keys, order), transposed(queries, order), no_bias, *(transposed(x, order) for x in extras)]
    return transposed(ops.rebuild(product, operands).output, order)


def _in_parts(chain: Sequence[Node], operands: _Inputs, shape: Sequence[int], rows: int, *, keys_first: bool) -> Value:
    """The chain's result, from a loop over each axis of `shape` in turn. The last goes `rows` at a time."""
    last = len(shape) - 1
    axis = next((axis for axis, size in enumerate(shape) if size > (rows if axis == last else 1)), None)
    if axis is None:
        made: dict[Value, Value] = {}
        for k, link in enumerate(chain):
            inputs = [operands.get((k, i)) or made[x] for i, x in enumerate(link.inputs)]
            with ops.standing_for(link.origin):
                swaps = keys_first and k == 0
                made[link.output] = _keys_first(link, inputs) if swaps else ops.rebuild(link, inputs).output
        return made[chain[-1].output]

    cut, captured = {}, {}
    for (k, i), x in operands.items():
        role = ("x", "weights", "bias")[i] if isinstance(chain[k], ops.MatMul) and i < 3 else "x"
        if role != "bias" and x.shape[axis] > 1 and (role == "x" or axis < last):
            cut[k, i] = x
        elif x.data is None:
            # Keys are transposed once, and not for every few queries.
            is_copied = (k, role) == (0, "weights") and not keys_first
            captured[k, i] = ops.compute(lambda element: element, x) if is_copied else x

    def part(chunk: ChunkInputs, count: int) -> ChunkInputs:
        own = zip([*cut, *captured], [*(x for x, _ in chunk.sequences), *chunk.captured], strict=True)
        smaller = (*shape[:axis], count, *shape[axis + 1 :])
        result = _in_parts(chain, {**operands, **dict(own)}, smaller, rows, keys_first=keys_first)
        return ChunkInputs([], [(result, axis)])

    whole = ChunkInputs([], [(x, axis) for x in cut.values()], list(captured.values()))
    ((result, _),) = in_chunks(part, whole, shape[axis], rows if axis == last else 1).sequences
    return result
