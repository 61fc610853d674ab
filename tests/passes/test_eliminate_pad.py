from aot.passes.eliminate_pad import eliminate_pad
from tests.passes.graphs import keeps, rewrites


def test_zeros_join_the_padding_of_a_convolution():
    rewrites(
        eliminate_pad,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,8] = pad(%0, f32[]{0.0}, amounts=((0,0),(0,0),(2,1)))
          %2: f32[1,8,3] = view(%1, layout=[24,1,8])
          %3: f32[1,8,8] = conv(%2, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          return %3
        """,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,5,3] = view(%0, layout=[15,1,5])
          %2: f32[1,8,8] = conv(%1, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p3:2,), groups=1, fill=0)
          return %2
        """,
    )


def test_a_zero_point_becomes_the_fill():
    rewrites(
        eliminate_pad,
        """
        graph(%0: i8[1,5,3])
          %1: i8[1,8,3] = pad(%0, i8[]{-7}, amounts=((0,0),(2,1),(0,0)))
          %2: i32[1,6,8] = conv(%1, i8[8,3,3]{...}, i32[8]{...}, windows=(k3,), groups=1, fill=0)
          return %2
        """,
        """
        graph(%0: i8[1,5,3])
          %1: i32[1,6,8] = conv(%0, i8[8,3,3]{...}, i32[8]{...}, windows=(k3p2:1,), groups=1, fill=-7)
          return %1
        """,
    )


def test_minus_infinity_joins_a_max_pool():
    rewrites(
        eliminate_pad,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,8,3] = pad(%0, f32[]{-inf}, amounts=((0,0),(2,1),(0,0)))
          %2: f32[1,6,3] = pool(%1, kind=max, windows=(k3,))
          return %2
        """,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,6,3] = pool(%0, kind=max, windows=(k3p2:1,))
          return %1
        """,
        exact=True,
    )


def test_zeros_are_not_what_a_max_pool_pads_with():
    keeps(
        eliminate_pad,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,8,3] = pad(%0, f32[]{0.0}, amounts=((0,0),(2,1),(0,0)))
          %2: f32[1,6,3] = pool(%1, kind=max, windows=(k3,))
          return %2
        """,
    )


def test_another_fill_stays():
    keeps(
        eliminate_pad,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,8,3] = pad(%0, f32[]{1.0}, amounts=((0,0),(2,1),(0,0)))
          %2: f32[1,8,8] = conv(%1, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          return %2
        """,
    )


def test_a_convolution_cannot_have_two_fills():
    keeps(
        eliminate_pad,
        """
        graph(%0: i8[1,5,3])
          %1: i8[1,8,3] = pad(%0, i8[]{-7}, amounts=((0,0),(2,1),(0,0)))
          %2: i32[1,8,8] = conv(%1, i8[8,3,3]{...}, i32[8]{...}, windows=(k3p1:1,), groups=1, fill=2)
          return %2
        """,
    )


def test_padded_channels_stay():
    keeps(
        eliminate_pad,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,7,4] = pad(%0, f32[]{0.0}, amounts=((0,0),(1,1),(0,1)))
          %2: f32[1,7,8] = conv(%1, f32[8,3,4]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          return %2
        """,
    )
