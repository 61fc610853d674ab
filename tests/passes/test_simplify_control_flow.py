# ruff: noqa: E501  (a node is one line of text)
from aot.passes.simplify_control_flow import simplify_control_flow
from tests.passes.graphs import keeps, rewrites


def test_a_branch_that_is_decided_is_inlined():
    rewrites(
        simplify_control_flow,
        """
        graph(%0: f32[2], %1: f32[2])
          %2: f32[2], %3: f32[2] = if(bool[]{True}, %0, %1)
            graph(%4: f32[2], %5: f32[2])
              %6: f32[2] = map(%4, expr=max($0, 0.0))
              %7: f32[2] = map(%5, expr=neg($0))
              return %6, %7
            graph(%8: f32[2], %9: f32[2])
              return %8, %9
          return %2, %3
        """,
        """
        graph(%0: f32[2], %1: f32[2])
          %2: f32[2] = map(%0, expr=max($0, 0.0))
          %3: f32[2] = map(%1, expr=neg($0))
          return %2, %3
        """,
    )


def test_a_branch_drops_what_is_not_read():
    rewrites(
        simplify_control_flow,
        """
        graph(%0: bool[], %1: f32[2], %2: f32[2])
          %3: f32[2], %4: f32[2] = if(%0, %1, %2)
            graph(%5: f32[2], %6: f32[2])
              %7: f32[2] = map(%5, expr=max($0, 0.0))
              %8: f32[2] = map(%6, expr=neg($0))
              return %7, %8
            graph(%9: f32[2], %10: f32[2])
              return %9, %10
          return %3
        """,
        """
        graph(%0: bool[], %1: f32[2], %2: f32[2])
          %3: f32[2] = if(%0, %1)
            graph(%4: f32[2])
              %5: f32[2] = map(%4, expr=max($0, 0.0))
              return %5
            graph(%6: f32[2])
              return %6
          return %3
        """,
    )


def test_one_trip_is_inlined():
    rewrites(
        simplify_control_flow,
        """
        graph(%0: f32[2], %1: f32[1,2])
          %2: f32[2], %3: f32[1,2] = loop(bool[]{True}, %0, %1, trips=1, carried=1, scanned=1, must_stop=False)
            graph(%4: f32[2], %5: f32[2])
              %6: f32[2] = map(%4, %5, expr=add($0, $1))
              return bool[]{True}, %6, %6
          return %2, %3
        """,
        """
        graph(%0: f32[2], %1: f32[1,2])
          %2: f32[2] = view(%1, layout=[1])
          %3: f32[2] = map(%0, %2, expr=add($0, $1))
          %4: f32[1,2] = view(%3, layout=[2,1])
          return %3, %4
        """,
    )


def test_a_loop_that_never_starts_gives_its_start():
    rewrites(
        simplify_control_flow,
        """
        graph(%0: f32[2], %1: f32[2,2])
          %2: f32[2], %3: f32[2,2] = loop(bool[]{False}, %0, %1, trips=2, carried=1, scanned=1, must_stop=False)
            graph(%4: f32[2], %5: f32[2])
              %6: f32[2] = map(%4, %5, expr=add($0, $1))
              return bool[]{True}, %6, %6
          return %2, %3
        """,
        """
        graph(%0: f32[2], %1: f32[2,2])
          %2: f32[2,2] = view(f32[]{0.0}, layout=[0,0])
          return %0, %2
        """,
    )


def test_a_loop_drops_what_is_not_read_and_takes_constants_in():
    rewrites(
        simplify_control_flow,
        """
        graph(%0: f32[2], %1: f32[2])
          %2: f32[2], %3: f32[2], %4: f32[2], %5: f32[3,2] = loop(bool[]{True}, %0, %0, %1, f32[2]{1.0 2.0}, trips=3, carried=3, scanned=0, must_stop=False)
            graph(%6: f32[2], %7: f32[2], %8: f32[2], %9: f32[2])
              %10: f32[2] = map(%6, %8, %9, expr=add(mul($0, $1), $2))
              %11: f32[2] = map(%7, expr=neg($0))
              %12: f32[2] = map(%6, expr=max($0, 0.0))
              return bool[]{True}, %10, %11, %8, %12
          return %2
        """,
        """
        graph(%0: f32[2], %1: f32[2])
          %2: f32[2] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=0, must_stop=False)
            graph(%3: f32[2], %4: f32[2])
              %5: f32[2] = map(%3, %4, f32[2]{1.0 2.0}, expr=add(mul($0, $1), $2))
              return bool[]{True}, %5
          return %2
        """,
    )


def test_a_state_that_only_another_state_reads_stays():
    keeps(
        simplify_control_flow,
        """
        graph(%0: f32[2])
          %1: f32[2], %2: f32[2] = loop(bool[]{True}, %0, %0, trips=3, carried=2, scanned=0, must_stop=False)
            graph(%3: f32[2], %4: f32[2])
              %5: f32[2] = map(%3, %4, expr=add($0, $1))
              return bool[]{True}, %4, %5
          return %1
        """,
    )


def test_one_trip_that_may_not_run_stays():
    keeps(
        simplify_control_flow,
        """
        graph(%0: bool[], %1: f32[2], %2: f32[1,2])
          %3: f32[2], %4: f32[1,2] = loop(%0, %1, %2, trips=1, carried=1, scanned=1, must_stop=False)
            graph(%5: f32[2], %6: f32[2])
              %7: f32[2] = map(%5, %6, expr=add($0, $1))
              return bool[]{True}, %7, %7
          return %3, %4
        """,
    )


def test_one_trip_that_may_want_a_second_stays():
    keeps(
        simplify_control_flow,
        """
        graph(%0: f32[2], %1: f32[1,2])
          %2: f32[2], %3: f32[1,2] = loop(bool[]{True}, %0, %1, trips=1, carried=1, scanned=1, must_stop=True)
            graph(%4: f32[2], %5: f32[2])
              %6: f32[2] = map(%4, %5, expr=add($0, $1))
              return bool[]{True}, %6, %6
          return %2, %3
        """,
    )
