"""A random well-formed .tflite model for each seed."""

from dataclasses import dataclass

import numpy as np

from fuzz.tflite import families  # noqa: F401  (they register their steps)
from fuzz.tflite.builder import FLOAT, INT8, INT16, LITERT, MICRO, STEPS, UINT8, Builder
from fuzz.tflite.writer import Subgraph, serialized

_KINDS = {
    (MICRO, INT8): 9,
    (MICRO, INT16): 4,
    (MICRO, FLOAT): 2,
    (LITERT, FLOAT): 2,
    (LITERT, UINT8): 2,
    (LITERT, INT8): 1,
}
"""How many in twenty graphs are for each interpreter and type."""
_CALLS = 3


@dataclass
class Case:
    name: str
    interpreter: str
    subgraphs: list
    calls: list
    """The inputs of each call in turn."""
    allowed: list
    """For each output, how far it may be from the interpreter's, as a share of its range."""

    @property
    def flatbuffer(self):
        return serialized(*self.subgraphs)


def generate(seed, only=(), most_steps=None):
    """`only` names some of the steps. With `most_steps`, the graph is the start of the one that the seed gives."""
    random = np.random.default_rng(seed)
    chosen = [step for step in STEPS if not only or step.grow.__name__ in only]
    kinds = [
        kind for kind, count in _KINDS.items() for _ in range(count) if any(kind[1] in s.types[kind[0]] for s in chosen)
    ]
    builder = Builder(random, *kinds[random.integers(len(kinds))])
    steps = [step for step in chosen if builder.type in step.types[builder.interpreter]]
    odds = np.array([step.weight for step in steps], float)
    outputs = []
    for _ in range(builder.choice((1, 2, 3, 4, 6, 8)))[:most_steps]:
        made = steps[random.choice(len(steps), p=odds / odds.sum())].grow(builder)
        # What a later step reads is mostly no output, so that the two can be fused.
        read = builder.operators[-1].inputs
        outputs = [y for y in outputs if y not in read or builder.chance(0.2)] + (
            made if isinstance(made, list) else [made]
        )
    graph = Subgraph(builder.inputs, outputs, builder.operators)
    calls = [[builder.numbers(x) for x in graph.inputs] for _ in range(_CALLS)]
    allowed = [builder.allowed.get(y, 0) for y in outputs]
    return Case(f"seed{seed}", builder.interpreter, [graph, *builder.subgraphs], calls, allowed)
