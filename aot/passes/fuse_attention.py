"""Runs attention a head and a few queries at a time, so that its scores stay in the cache and take little RAM."""

from collections.abc import Mapping, Sequence

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.types import is_narrow
from aot.options import Options
from aot.passes.chunks import Operands, chunk_size, in_chunks
from aot.passes.rewrite import Uses, rewrite
from aot.targets import Target

_Inputs = Mapping[tuple[int, int], Value]
"""What a chain reads from outside, by position in the chain and among that node's inputs."""


def fuse_attention(graph: Graph, options: Options, target: Target) -> Graph:
    # Threads need large steps, which is worth more than the cache.
    if options.threads > 1 or not any(isinstance(node, ops.Softmax) for node in graph.all_nodes()):
        return graph
    most_bytes, fewest_rows = (32 << 10, 32) if target.cache and options.optimize != "ram" else (2 << 10, 4)

    def rule(node: Node, uses: Uses) -> Value | None:
        chain = attention_chain(node, uses)
        if not chain or chain[0].output.nbytes <= most_bytes:
            return None
        made = {link.output for link in chain}
        operands = {(k, i): x for k, link in enumerate(chain) for i, x in enumerate(link.inputs) if x not in made}
        scores = chain[0].output
        queries, wanted = scores.shape[-2], max(most_bytes // (scores.shape[-1] * scores.dtype.itemsize), fewest_rows)
        rows = chunk_size(queries, fewest_rows, wanted)
        with ops.standing_for(*(link.origin for link in chain)):
            return _in_parts(chain, operands, scores.shape[:-1], rows)

    return rewrite(graph, rule)


def attention_chain(last: Node, uses: Uses) -> list[Node]:
    """A matmul, then a softmax along its rows among any maps, then `last`. Nothing else reads what is between."""
    if not isinstance(last, ops.MatMul):
        return []
    chain: list[Node] = [last]
    shape = last.inputs[0].shape
    while chain[0] is last or not isinstance(chain[0], ops.MatMul):
        candidates = chain[0].inputs if isinstance(chain[0], ops.Map) else chain[0].inputs[:1]
        links = [
            x.node
            for x in candidates
            if x.made_by(ops.Map, ops.Softmax, ops.MatMul) and uses[x] == 1 and x.shape == shape
        ]
        if len(links) != 1 or links[0] is None:
            return []
        if isinstance(links[0], ops.Softmax) and links[0].axis != len(shape) - 1:
            return []
        chain.insert(0, links[0])
    fits = any(isinstance(link, ops.Softmax) for link in chain) and last.output.shape[:-1] == shape[:-1]
    # Kernels read int4 weights only once they are packed, which a loop over them would prevent.
    fits = fits and not any(is_narrow(x.dtype) for link in chain for x in link.inputs)
    return chain if fits and last.inputs[0] not in last.inputs[1:] else []


def _in_parts(chain: Sequence[Node], operands: _Inputs, shape: Sequence[int], rows: int) -> Value:
    """The chain's result, from a loop over each axis of `shape` in turn. The last goes `rows` at a time."""
    last = len(shape) - 1
    axis = next((axis for axis, size in enumerate(shape) if size > (rows if axis == last else 1)), None)
    if axis is None:
        made: dict[Value, Value] = {}
        for k, link in enumerate(chain):
            inputs = [operands.get((k, i)) or made[x] for i, x in enumerate(link.inputs)]
            with ops.standing_for(link.origin):
                made[link.output] = ops.rebuild(link, inputs).output
        return made[chain[-1].output]

    cut, captured = {}, {}
    for (k, i), x in operands.items():
        role = ("x", "weights", "bias")[i] if isinstance(chain[k], ops.MatMul) and i < 3 else "x"
        if role != "bias" and x.shape[axis] > 1 and (role == "x" or axis < last):
            cut[k, i] = x
        elif x.data is None:
            # Keys are transposed once, and not for every few queries.
            captured[k, i] = ops.compute(lambda element: element, x) if (k, role) == (0, "weights") else x

    def part(chunk: Operands, count: int) -> Operands:
        own = zip([*cut, *captured], [*(x for x, _ in chunk.sequences), *chunk.captured], strict=True)
        result = _in_parts(chain, {**operands, **dict(own)}, (*shape[:axis], count, *shape[axis + 1 :]), rows)
        return Operands([], [(result, axis)])

    whole = Operands([], [(x, axis) for x in cut.values()], list(captured.values()))
    ((result, _),) = in_chunks(part, whole, shape[axis], rows if axis == last else 1).sequences
    return result
