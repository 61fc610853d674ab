from aot.passes.simplify_algebra import simplify_algebra
from tests.passes.graphs import keeps, rewrites


def test_neutral_operands_go():
    rewrites(
        simplify_algebra,
        """
        graph(%0: f32[32])
          %1: f32[32] = map(%0, expr=mul(max(neg(neg(add(div(sub(mul($0, 1.0), 0.0), 1.0), -0.0))), -inf), $0))
          return %1
        """,
        """
        graph(%0: f32[32])
          %1: f32[32] = map(%0, expr=mul($0, $0))
          return %1
        """,
        exact=True,
    )


def test_adding_zero_goes_for_integers():
    rewrites(
        simplify_algebra,
        """
        graph(%0: i32[8])
          %1: i32[8] = map(%0, expr=mul(add($0, 0), 3))
          return %1
        """,
        """
        graph(%0: i32[8])
          %1: i32[8] = map(%0, expr=mul($0, 3))
          return %1
        """,
    )


def test_adding_zero_changes_negative_zero():
    keeps(
        simplify_algebra,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=add($0, 0.0))
          return %1
        """,
    )


def test_a_product_with_zero_may_be_nan():
    keeps(
        simplify_algebra,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=add(mul($0, 0.0), sub($0, $0)))
          return %1
        """,
    )


def test_division_by_a_power_of_two_is_always_a_product():
    rewrites(
        simplify_algebra,
        """
        graph(%0: f32[32])
          %1: f32[32] = map(%0, expr=div($0, 4.0))
          return %1
        """,
        """
        graph(%0: f32[32])
          %1: f32[32] = map(%0, expr=mul($0, 0.25))
          return %1
        """,
        exact=True,
    )


def test_constants_gather_ahead_of_an_operation_that_rounds_anyway():
    rewrites(
        simplify_algebra,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=tanh(add(add(mul(div($0, 5.0), 3.0), 1.0), 2.0)))
          return %1
        """,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=tanh(add(mul($0, 0.6), 3.0)))
          return %1
        """,
    )


def test_division_stays_where_it_reaches_an_output():
    keeps(
        simplify_algebra,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=div($0, 3.0))
          return %1
        """,
    )


def test_division_stays_ahead_of_a_floor_in_another_node():
    keeps(
        simplify_algebra,
        """
        graph(%0: f32[2,4])
          %1: f32[2,4] = map(%0, expr=div($0, 49.0))
          %2: f32[4,2] = view(%1, layout=[1,4])
          %3: f32[4,2] = map(%2, expr=floor($0))
          %4: f32[4,2] = softmax(%3, axis=1, log=False)
          return %4
        """,
    )


def test_a_sum_that_rounds_on_purpose_stays():
    keeps(
        simplify_algebra,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=exp(add(add($0, 4096.0), -4096.0)))
          return %1
        """,
    )


def test_a_reciprocal_that_would_overflow_is_not_taken():
    keeps(
        simplify_algebra,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=tanh(div($0, 1e-39)))
          return %1
        """,
    )


def test_a_requantisation_keeps_its_shape():
    keeps(
        simplify_algebra,
        """
        graph(%0: i32[8])
          %1: i32[8] = map(%0, expr=shr(add(mul($0, 1), 0), 3))
          return %1
        """,
    )
