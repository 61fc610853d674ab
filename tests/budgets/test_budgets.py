"""A figure that falls fails too, so that the budgets stay tight enough to notice an optimisation that is lost."""

import pytest

from tests.budgets.budgets import Cost, budgets, measured

MARGIN = 0.01


@pytest.mark.slow
@pytest.mark.parametrize("case", budgets(), ids="-".join)
def test_the_cost_is_its_budget(case):
    budget = pytest.approx(Cost(*budgets()[case])._asdict(), rel=MARGIN)
    assert measured(case)._asdict() == budget, "if the change is meant, run: python -m tests.budgets.budgets"
