import numpy as np
import pytest

from aot.passes.simplify_convolutions import simplify_convolutions
from tests.models import check, random, run_compiled, single
from tests.passes.graphs import keeps, rewrites


def test_taps_that_only_see_padding_go():
    rewrites(
        simplify_convolutions,
        """
        graph(%0: f32[1,1,6,3])
          %1: f32[1,1,4,8] = conv(%0, f32[8,3,3,3]{...}, f32[8]{...}, windows=(k3p1:1,k3), groups=1, fill=0)
          return %1
        """,
        """
        graph(%0: f32[1,1,6,3])
          %1: f32[1,1,4,8] = conv(%0, f32[8,1,3,3]{...}, f32[8]{...}, windows=(k1,k3), groups=1, fill=0)
          return %1
        """,
    )


def test_what_they_added_of_the_fill_joins_the_bias():
    rewrites(
        simplify_convolutions,
        """
        graph(%0: i8[1,1,6,3])
          %1: i32[1,1,4,8] = conv(%0, i8[8,3,3,3]{...}, i32[8]{...}, windows=(k3p1:1,k3), groups=1, fill=5)
          return %1
        """,
        """
        graph(%0: i8[1,1,6,3])
          %1: i32[1,1,4,8] = conv(%0, i8[8,1,3,3]{...}, i32[8]{...}, windows=(k1,k3), groups=1, fill=5)
          return %1
        """,
    )


def test_an_infinite_weight_on_padding_is_nan():
    keeps(
        simplify_convolutions,
        """
        graph(%0: f32[1,1,1])
          %1: f32[1,1,1] = conv(%0, f32[1,3,1]{inf 1.0 1.0}, f32[1]{0.0}, windows=(k3p1:1,), groups=1, fill=0)
          return %1
        """,
    )


def test_a_window_over_the_whole_input_is_a_product():
    rewrites(
        simplify_convolutions,
        """
        graph(%0: f32[1,2,3,4])
          %1: f32[1,1,1,8] = conv(%0, f32[8,2,3,4]{...}, f32[8]{...}, windows=(k2,k3), groups=1, fill=0)
          return %1
        """,
        """
        graph(%0: f32[1,2,3,4])
          %1: f32[1,1,1,24] = view(%0, layout=[24,24,24,1])
          %2: f32[1,1,1,8] = matmul(%1, f32[1,1,24,8]{...}, f32[8]{...})
          return %2
        """,
    )


def test_a_dilated_window_with_one_position_reads_a_slice():
    rewrites(
        simplify_convolutions,
        """
        graph(%0: f32[1,5,6,4])
          %1: f32[1,1,4,8] = conv(%0, f32[8,3,3,4]{...}, f32[8]{...}, windows=(k3d2,k3), groups=1, fill=0)
          return %1
        """,
        """
        graph(%0: f32[1,5,6,4])
          %1: f32[1,3,6,4] = view(%0, layout=[120,48,4,1])
          %2: f32[1,1,4,8] = conv(%1, f32[8,3,3,4]{...}, f32[8]{...}, windows=(k3,k3), groups=1, fill=0)
          return %2
        """,
    )


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_a_nan_stays_in_its_group(op_type):
    x = random(1, 4, 5)
    x[0, 0, 2] = np.nan
    check(single(op_type, {"x": x}, {"w": random(4, 2, 2)}, group=2), {"x": x}, run_compiled, target="native")
