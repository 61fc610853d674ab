"""Decides when each step runs and where each buffer lives."""

from aot.memory.plan import Arena, Plan, Slot
from aot.memory.planner import finished, plan_memory, plan_to_fit, weight_size

__all__ = ["Arena", "Plan", "Slot", "finished", "plan_memory", "plan_to_fit", "weight_size"]
