from aot.passes.simplify_concats import simplify_concats
from tests.passes.graphs import keeps, rewrites


def test_nested_concats_merge():
    rewrites(
        simplify_concats,
        """
        graph(%0: f32[2,3], %1: f32[2,4])
          %2: f32[2,7] = concat(%0, %1, axis=1)
          %3: f32[2,10] = concat(%2, %0, axis=1)
          return %3
        """,
        """
        graph(%0: f32[2,3], %1: f32[2,4])
          %2: f32[2,10] = concat(%0, %1, %0, axis=1)
          return %2
        """,
        exact=True,
    )


def test_a_slice_comes_from_its_part():
    rewrites(
        simplify_concats,
        """
        graph(%0: f32[2,3], %1: f32[2,4])
          %2: f32[2,7] = concat(%0, %1, axis=1)
          %3: f32[2,2] = view(%2, layout=[7,-2]+6)
          return %3
        """,
        """
        graph(%0: f32[2,3], %1: f32[2,4])
          %2: f32[2,2] = view(%1, layout=[4,-2]+3)
          return %2
        """,
        exact=True,
    )


def test_neighbouring_slices_join():
    rewrites(
        simplify_concats,
        """
        graph(%0: f32[2,8])
          %1: f32[2,2] = view(%0, layout=[8,1]+1)
          %2: f32[2,3] = view(%0, layout=[8,1]+3)
          %3: f32[2,5] = concat(%1, %2, axis=1)
          return %3
        """,
        """
        graph(%0: f32[2,8])
          %1: f32[2,5] = view(%0, layout=[8,1]+1)
          return %1
        """,
        exact=True,
    )


def test_a_constant_border_is_a_pad():
    rewrites(
        simplify_concats,
        """
        graph(%0: f32[2,3])
          %1: f32[2,4] = concat(f32[2,1]{0.0 0.0}, %0, axis=1)
          return %1
        """,
        """
        graph(%0: f32[2,3])
          %1: f32[2,4] = pad(%0, f32[]{0.0}, amounts=((0,0),(1,0)))
          return %1
        """,
        exact=True,
    )


def test_concats_along_other_axes_stay():
    keeps(
        simplify_concats,
        """
        graph(%0: f32[2,3])
          %1: f32[2,3] = map(%0, expr=max($0, 0.0))
          %2: f32[2,6] = concat(%0, %1, axis=1)
          %3: f32[3,6] = concat(%2, f32[1,6]{...}, axis=0)
          return %3
        """,
    )


def test_slices_with_a_gap_stay():
    keeps(
        simplify_concats,
        """
        graph(%0: f32[2,8])
          %1: f32[2,2] = view(%0, layout=[8,1])
          %2: f32[2,3] = view(%0, layout=[8,1]+3)
          %3: f32[2,5] = concat(%1, %2, axis=1)
          return %3
        """,
    )
