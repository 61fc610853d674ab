"""Interval analysis: the least and the most that integers can be, whatever the model's inputs.

It carries shape arithmetic past extents that depend on the data, and shows where sums and casts cannot overflow.
"""

from aot.intervals.expressions import expr_range
from aot.intervals.interval import Interval
from aot.intervals.values import (
    assume,
    channel_sums,
    element_intervals,
    expr_interval,
    largest_partial_sum,
    span,
    sum_interval,
    summand_count,
)

__all__ = [
    "Interval",
    "assume",
    "channel_sums",
    "element_intervals",
    "expr_interval",
    "expr_range",
    "largest_partial_sum",
    "span",
    "sum_interval",
    "summand_count",
]
