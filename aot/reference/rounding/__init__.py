"""How far rounding may move a result: for one node as a bound, and for a graph by running it with noise."""

from aot.reference.rounding.estimates import Accuracy, Bounds, distance, magnitude
from aot.reference.rounding.nodes import bounds, is_exact
from aot.reference.rounding.noise import History, noisy_histories, noisy_runs

__all__ = [
    "Accuracy",
    "Bounds",
    "History",
    "bounds",
    "distance",
    "is_exact",
    "magnitude",
    "noisy_histories",
    "noisy_runs",
]
