from aot.passes.simplify_reshapes import simplify_reshapes
from tests.passes.graphs import keeps, rewrites


def test_views_compose():
    rewrites(
        simplify_reshapes,
        """
        graph(%0: f32[24])
          %1: f32[2,3,4] = view(%0, layout=[12,4,1])
          %2: f32[4,2,3] = view(%1, layout=[1,12,4])
          %3: f32[2,2,3] = view(%2, layout=[-12,3,1]+18)
          return %3
        """,
        """
        graph(%0: f32[24])
          %1: f32[2,2,3] = view(%0, layout=[-2,12,4]+3)
          return %1
        """,
        exact=True,
    )


def test_transposes_that_cancel_go():
    rewrites(
        simplify_reshapes,
        """
        graph(%0: f32[2,3,4])
          %1: f32[3,4,2] = view(%0, layout=[4,1,12])
          %2: f32[2,3,4] = view(%1, layout=[1,8,2])
          %3: f32[2,3,4] = map(%2, expr=max($0, 0.0))
          return %3
        """,
        """
        graph(%0: f32[2,3,4])
          %1: f32[2,3,4] = map(%0, expr=max($0, 0.0))
          return %1
        """,
        exact=True,
    )


def test_a_copy_is_made_in_the_order_that_is_wanted_last():
    rewrites(
        simplify_reshapes,
        """
        graph(%0: f32[2,3,4])
          %1: f32[3,2,4] = view(%0, layout=[4,12,1])
          %2: f32[6,4] = view(%1, layout=[4,1])
          %3: f32[4,6] = view(%2, layout=[1,4])
          return %3
        """,
        """
        graph(%0: f32[2,3,4])
          %1: f32[4,3,2] = view(%0, layout=[1,4,12])
          %2: f32[4,6] = view(%1, layout=[6,1])
          return %2
        """,
        exact=True,
    )


def test_flattening_a_transpose_stays_a_copy():
    keeps(
        simplify_reshapes,
        """
        graph(%0: f32[2,3])
          %1: f32[3,2] = view(%0, layout=[1,3])
          %2: f32[6] = view(%1, layout=[1])
          return %2
        """,
    )
