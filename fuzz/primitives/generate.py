"""A random graph of primitives for each seed."""

from dataclasses import dataclass

import numpy as np

from aot.ir import Graph, placeholder
from aot.ir.types import F32, I8, I32, I64
from fuzz.builder import Dice
from fuzz.primitives import control, formulas, layers, movement
from fuzz.primitives.scope import Scope, data

FAMILIES = {"formulas": formulas.STEPS, "movement": movement.STEPS, "control": control.STEPS, "layers": layers.STEPS}
_SIZES = (1, 2, 3, 3, 4, 5, 5, 8, 17, 33)


@dataclass
class Case:
    name: str
    graph: Graph
    inputs: list[np.ndarray]
    skips_passes: bool
    """Whether the graph is only prepared for the target, and not optimised."""


def generate(seed, only=()):
    """`only` names some of the families."""
    dice = Dice(np.random.default_rng(seed))
    families = only or [name for name in FAMILIES if dice.chance(0.5)]
    # Each graph favours a few steps, so that those meet each other often.
    steps = {formulas.elementwise: 2} | {
        step: odds for name in families or FAMILIES for step, odds in FAMILIES[name].items()
    }
    steps = {step: odds * dice.choice((1, 1, 1, 8)) for step, odds in steps.items()}
    odds = {step: each / sum(steps.values()) for step, each in steps.items()}

    dtype, shape = _image(dice) if "layers" in families else _table(dice)
    values = [placeholder(dtype, shape) for _ in range(dice.integer(1, 3))]
    scope = Scope(dice.random, odds, values, [placeholder(I64, ()) for _ in range(dice.integer(1, 2))])
    scope.grow(dice.integer(2, 6))
    outputs = [scope.values[-1], *(scope.value() for _ in range(dice.choice((0, 0, 1, 2))))]
    inputs = [data(dice.random, x.type) for x in values]
    inputs += [np.array(dice.integer(0, dice.choice(shape)), I64) for _ in scope.extents]
    graph = Graph(scope.inputs, tuple(outputs[:: dice.choice((1, -1))]))
    return Case(f"primitives{seed}", graph, inputs, skips_passes=dice.chance(0.5))


def _image(dice):
    space = [dice.choice((1, 3, 5, 8, 12)) for _ in range(dice.choice((0, 1, 2, 2, 2)))]
    shape = (dice.choice((1, 1, 1, 2)) if space else dice.choice(_SIZES), *space, dice.choice((1, 3, 4, 8, 8, 16, 17)))
    return dice.choice((I8, I8, I8, F32, F32, *formulas.INTEGERS)), shape


def _table(dice):
    shape = [dice.choice(_SIZES[: -2 if axis else None]) for axis in range(dice.choice((2, 2, 3)))]
    return dice.choice((F32, I32, I32, I8, *formulas.INTEGERS)), tuple(shape[:: dice.choice((1, -1, -1))])
