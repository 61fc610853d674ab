from aot.passes.absorb_transposes import absorb_transposes
from tests.passes.graphs import keeps, rewrites


def test_weights_follow_an_image_that_is_flattened_channels_first():
    rewrites(
        absorb_transposes,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,3,5] = view(%0, layout=[15,1,3])
          %2: f32[1,15] = view(%1, layout=[15,1])
          %3: f32[1,8] = matmul(%2, f32[15,8]{...}, f32[8]{...})
          return %3
        """,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,15] = view(%0, layout=[15,1])
          %2: f32[1,8] = matmul(%1, f32[15,8]{...}, f32[8]{...})
          return %2
        """,
    )


def test_weights_follow_shuffled_channels():
    rewrites(
        absorb_transposes,
        """
        graph(%0: f32[1,5,6])
          %1: f32[1,5,3,2] = view(%0, layout=[30,6,1,3])
          %2: f32[1,5,6] = view(%1, layout=[30,6,1])
          %3: f32[1,5,8] = conv(%2, f32[8,1,6]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3
        """,
        """
        graph(%0: f32[1,5,6])
          %1: f32[1,5,8] = conv(%0, f32[8,1,6]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %1
        """,
    )


def test_constants_go_to_the_right():
    rewrites(
        absorb_transposes,
        """
        graph(%0: f32[2,5])
          %1: f32[5,2] = view(%0, layout=[1,5])
          %2: f32[3,2] = matmul(f32[3,5]{...}, %1, f32[2]{0.0 0.0})
          return %2
        """,
        """
        graph(%0: f32[2,5])
          %1: f32[2,3] = matmul(%0, f32[5,3]{...}, f32[3]{0.0 0.0 0.0})
          %2: f32[3,2] = view(%1, layout=[1,3])
          return %2
        """,
    )


def test_groups_keep_their_channels():
    keeps(
        absorb_transposes,
        """
        graph(%0: f32[1,5,6])
          %1: f32[1,5,3,2] = view(%0, layout=[30,6,1,3])
          %2: f32[1,5,6] = view(%1, layout=[30,6,1])
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=2, fill=0)
          return %3
        """,
    )


def test_constants_stay_on_the_left_if_the_swap_needs_a_copy():
    keeps(
        absorb_transposes,
        """
        graph(%0: f32[5,2])
          %1: f32[3,2] = matmul(f32[3,5]{...}, %0, f32[2]{0.0 0.0})
          return %1
        """,
    )
