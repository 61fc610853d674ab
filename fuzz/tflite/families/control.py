"""IF, WHILE and resource variables."""

from dataclasses import replace

import numpy as np
from flatbuffers import flexbuffers

from fuzz.tflite.builder import FLOAT, INT8, INT16, step
from fuzz.tflite.writer import Tensor

EVERY = (FLOAT, INT8, INT16)
_PLAIN = {"fused_activation_function": 0}


def _changed(b, x):
    """Another tensor of the same type."""
    return b.add(b.choice(("ADD", "SUB")), [x, b.filled(b.tensor(x.shape[-1:], b.reach(x) / 4))], b.like(x), _PLAIN)


def _handle(b, name):
    return b.add("VAR_HANDLE", [], Tensor("resource", ()), {"shared_name": name, "container": ""})


def _variable(b, like):
    """The name of a new variable, which the model's one CALL_ONCE sets."""
    if not b.operators or b.operators[0].name != "CALL_ONCE":
        b.add("CALL_ONCE", [], [], {"init_subgraph_index": b.subgraph([], list)})
        b.operators.insert(0, b.operators.pop())
    setup = b.subgraphs[b.operators[0].options["init_subgraph_index"] - 1]
    name, outside, b.operators = f"v{len(setup.operators)}", b.operators, setup.operators
    b.add("ASSIGN_VARIABLE", [_handle(b, name), b.filled(b.like(like))], [])
    b.operators = outside
    return name


def _accumulated(b, name, x):
    """Adds `x` to a variable, and gives what that held."""
    handle = _handle(b, name)
    old = b.add("READ_VARIABLE", [handle], b.like(x))
    b.add("ASSIGN_VARIABLE", [handle, b.add("ADD", [old, x], b.like(x), _PLAIN)], [])
    return old


@step(EVERY, (FLOAT, INT8), weight=2)
def history(b):
    """The last few inputs, as streaming models keep them."""
    x = b.take()
    rows, rank = x.shape[0], len(x.shape)
    kept = b.like(x, (b.between(1, 3), *x.shape[1:]))
    handle = _handle(b, _variable(b, kept))
    old = b.add("READ_VARIABLE", [handle], kept)
    joined = b.add("CONCATENATION", [old, x], b.like(x, (kept.shape[0] + rows, *x.shape[1:])), {"axis": 0})
    newest = b.add("SLICE", [joined, b.constant([rows] + [0] * (rank - 1)), b.constant(kept.shape)], b.like(kept))
    b.add("ASSIGN_VARIABLE", [handle, newest], [])
    return joined


@step(EVERY, (FLOAT, INT8))
def branch(b):
    x = b.take()
    name = _variable(b, x) if b.chance() else None
    first, second = b.like(x), b.like(x)
    options = {
        "then_subgraph_index": b.subgraph(
            [first], lambda: [_accumulated(b, name, first) if name else _changed(b, first)]
        ),
        "else_subgraph_index": b.subgraph([second], lambda: [_changed(b, second)]),
    }
    return b.add("IF", [b.given(Tensor("bool", (1,))), x], b.like(x), options)


@step(EVERY, (FLOAT, INT8))
def loop(b):
    """Its limit is a constant or an input."""
    x = b.take()
    name = _variable(b, x) if b.chance(0.3) else None
    limit = b.constant([b.between(0, 4)]) if b.chance() else b.given(Tensor("int32", (1,)), (0, 4))

    def carried():
        return [Tensor("int32", (1,)), Tensor("int32", (1,)), b.like(x)]

    def body():
        trip, end, value = taken
        following = b.add("ADD", [trip, b.constant([1])], b.like(trip), _PLAIN)
        return [following, end, _changed(b, _accumulated(b, name, value) if name else value)]

    tested, taken = carried(), carried()
    options = {
        "cond_subgraph_index": b.subgraph(tested, lambda: [b.add("LESS", tested[:2], Tensor("bool", (1,)))]),
        "body_subgraph_index": b.subgraph(taken, body),
    }
    return b.add("WHILE", [b.constant([0]), limit, x], carried(), options)


@step(litert=(FLOAT,), weight=0.5)
def composite(b):
    x = b.take()
    inner = b.like(x)
    options = {"name": "acme.shift", "decomposition_subgraph_index": b.subgraph([inner], lambda: [_changed(b, inner)])}
    options["composite_attributes"] = np.frombuffer(flexbuffers.Dumps({}), np.uint8)
    return b.add("STABLEHLO_COMPOSITE", [x], b.like(x), options)


@step(litert=(FLOAT, INT8))
def sequence_loop(b):
    """Each trip replaces a row of a sequence, as converters write it for a recurrent layer."""
    x = b.take(2)
    steps, size = x.shape

    def rows(whole, start, count):
        def pair(first, second):
            return b.add("CONCATENATION", [first, b.constant([second])], Tensor("int32", (2,)), {"axis": 0})

        part = replace(b.like(x, (1, size)), signature=(-1, size))
        return b.add("SLICE", [whole, pair(start, 0), pair(count, -1)], part)

    def body():
        trip, whole = taken
        following = b.add("ADD", [trip, b.constant([1])], b.like(trip), _PLAIN)
        row = _changed(b, b.add("GATHER", [whole, trip], b.like(x, (1, size)), {"axis": 0}))
        parts = [rows(whole, b.constant([0]), trip), row, rows(whole, following, b.constant([-1]))]
        return [following, b.add("CONCATENATION", parts, b.like(x), {"axis": 0})]

    tested, taken, results = ([Tensor("int32", (1,)), b.like(x)] for _ in range(3))
    more = Tensor("bool", (1,))
    options = {
        "cond_subgraph_index": b.subgraph(tested, lambda: [b.add("LESS", [tested[0], b.constant([steps])], more)]),
        "body_subgraph_index": b.subgraph(taken, body),
    }
    made = b.add("WHILE", [b.constant([0]), x], results, options)
    return made[1]
