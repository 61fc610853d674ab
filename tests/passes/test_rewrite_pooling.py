from aot.passes.rewrite_pooling import rewrite_pooling
from tests.passes.graphs import keeps, rewrites


def test_a_whole_image_is_a_reduction():
    rewrites(
        rewrite_pooling,
        """
        graph(%0: f32[1,4,5,3])
          %1: f32[1,1,1,3] = pool(%0, kind=add, windows=(k4s4,k5s5))
          return %1
        """,
        """
        graph(%0: f32[1,4,5,3])
          %1: f32[1,1,1,3] = reduce(%0, kind=add, axes=(1,2))
          return %1
        """,
    )


def test_so_is_one_whole_axis():
    rewrites(
        rewrite_pooling,
        """
        graph(%0: f32[1,4,5,3])
          %1: f32[1,4,1,3] = pool(%0, kind=max, windows=(k1,k6s2p1:0))
          return %1
        """,
        """
        graph(%0: f32[1,4,5,3])
          %1: f32[1,4,1,3] = reduce(%0, kind=max, axes=(2,))
          return %1
        """,
    )


def test_a_window_that_misses_a_row_stays():
    keeps(
        rewrite_pooling,
        """
        graph(%0: f32[1,4,3])
          %1: f32[1,1,3] = pool(%0, kind=add, windows=(k3s3,))
          return %1
        """,
    )


def test_a_dilated_window_stays():
    keeps(
        rewrite_pooling,
        """
        graph(%0: f32[1,3,3])
          %1: f32[1,1,3] = pool(%0, kind=add, windows=(k3d2p0:2,))
          return %1
        """,
    )
