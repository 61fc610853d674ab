from aot.passes.eliminate_unread import eliminate_unread
from tests.passes.graphs import keeps, rewrites


def test_a_cropped_convolution_pads_less():
    rewrites(
        eliminate_unread,
        """
        graph(%0: f32[1,6,3])
          %1: f32[1,8,8] = conv(%0, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p2:2,), groups=1, fill=0)
          %2: f32[1,6,8] = view(%1, layout=[64,8,1])
          return %2
        """,
        """
        graph(%0: f32[1,6,3])
          %1: f32[1,6,8] = conv(%0, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p2:0,), groups=1, fill=0)
          return %1
        """,
    )


def test_only_the_last_step_is_computed():
    rewrites(
        eliminate_unread,
        """
        graph(%0: f32[1,6,3])
          %1: f32[1,6,3] = softmax(%0, axis=2, log=False)
          %2: f32[1,6,8] = conv(%1, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          %3: f32[1,6,8] = map(%2, expr=max($0, 0.0))
          %4: f32[1,6,8] = matmul(%3, f32[1,8,8]{...}, f32[8]{...})
          %5: f32[1,1,8] = view(%4, layout=[48,8,1]+40)
          return %5
        """,
        """
        graph(%0: f32[1,6,3])
          %1: f32[1,2,3] = view(%0, layout=[18,3,1]+12)
          %2: f32[1,2,3] = softmax(%1, axis=2, log=False)
          %3: f32[1,1,8] = conv(%2, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p0:1,), groups=1, fill=0)
          %4: f32[1,1,8] = map(%3, expr=max($0, 0.0))
          %5: f32[1,1,8] = matmul(%4, f32[1,8,8]{...}, f32[8]{...})
          return %5
        """,
    )


def test_unread_columns_and_parts_go():
    rewrites(
        eliminate_unread,
        """
        graph(%0: f32[3,6], %1: f32[3,2])
          %2: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %3: f32[3,2] = map(%1, expr=max($0, 0.0))
          %4: f32[3,10] = concat(%2, %3, axis=1)
          %5: f32[3,5] = view(%4, layout=[10,1]+2)
          return %5
        """,
        """
        graph(%0: f32[3,6], %1: f32[3,2])
          %2: f32[3,5] = matmul(%0, f32[6,5]{...}, f32[5]{...})
          %3: f32[3,5] = concat(%2, axis=1)
          return %3
        """,
    )


def test_an_axis_that_is_normalised_stays_whole():
    rewrites(
        eliminate_unread,
        """
        graph(%0: f32[3,6])
          %1: f32[3,6] = normalize(%0, axes=(1,), epsilon=0.125, center=True)
          %2: f32[1,2] = view(%1, layout=[6,1]+6)
          return %2
        """,
        """
        graph(%0: f32[3,6])
          %1: f32[1,6] = view(%0, layout=[6,1]+6)
          %2: f32[1,6] = normalize(%1, axes=(1,), epsilon=0.125, center=True)
          %3: f32[1,2] = view(%2, layout=[6,1])
          return %3
        """,
    )


def test_two_readers_that_need_all_between_them():
    keeps(
        eliminate_unread,
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[1,8] = view(%1, layout=[8,1])
          %3: f32[1,8] = view(%1, layout=[8,1]+16)
          return %2, %3
        """,
    )


def test_a_window_that_would_hold_padding_alone():
    keeps(
        eliminate_unread,
        """
        graph(%0: f32[1,6,3])
          %1: f32[1,8,8] = conv(%0, f32[8,1,3]{...}, f32[8]{...}, windows=(k1p2:0,), groups=1, fill=0)
          %2: f32[1,2,8] = view(%1, layout=[64,8,1])
          return %2
        """,
    )
